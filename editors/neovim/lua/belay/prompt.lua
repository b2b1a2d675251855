-- The draft: its buffer, its attachments, and completion of `@` and `/`.
local server = require("belay.server")
local session = require("belay.session")
local text = require("belay.text")

local M = {}

---What the next message will carry.
---@type table[]
M.attachments = {}
---@type integer?
M.buf = nil

---@return string
function M.draft()
  local loaded = M.buf and vim.api.nvim_buf_is_loaded(M.buf)
  return loaded and table.concat(vim.api.nvim_buf_get_lines(assert(M.buf), 0, -1, false), "\n") or ""
end

---Puts text that could not be sent into the draft, after whatever has been typed since.
---@param message string
function M.restore(message)
  if M.buf and vim.api.nvim_buf_is_loaded(M.buf) then
    vim.api.nvim_buf_set_lines(M.buf, M.draft() == "" and 0 or -1, -1, false, text.lines(message))
  end
end

---Sends `message`, or if that is empty the draft.
---@param method "agent/followUp"|"agent/steer"
---@param message? string
function M.send(method, message)
  if not message or message == "" then
    message = M.draft()
    if not message:find("%S") then
      return
    end
    vim.api.nvim_buf_set_lines(assert(M.buf), 0, -1, false, {})
  end
  local attachments, name = {}, message:match("^%s*/(%S+)")
  -- A slash command would discard them.
  if not session.command(name) then
    attachments, M.attachments = M.attachments, {}
  end
  session.send(method, message, attachments, function()
    M.restore(message)
    vim.list_extend(M.attachments, attachments)
    session.changed()
  end)
end

---@return string
local function before_cursor()
  return vim.api.nvim_get_current_line():sub(1, vim.api.nvim_win_get_cursor(0)[2])
end

---Nothing is selected in the menu, so typing goes on as if it were not there.
local function complete()
  if vim.fn.complete_info({ "selected" }).selected >= 0 then
    return
  end
  local typed = before_cursor()
  local function offer(word, items)
    if vim.api.nvim_get_current_buf() == M.buf and vim.fn.mode() == "i" and before_cursor() == typed then
      vim.fn.complete(#typed - #word + 1, items)
    end
  end
  local mention = (" " .. typed):match("[%s(](@%S*)$")
  local name, argument = typed:match("^/(%S+) (%S*)$")
  if mention then
    server.request("agent/findFiles", { sessionId = session.id, query = mention:sub(2) }, function(found)
      offer(
        mention,
        vim.tbl_map(function(file)
          return { word = file.mention, abbr = text.one_line(file.path), equal = 1 }
        end, found.files)
      )
    end, function() end)
  elseif vim.fn.line(".") == 1 and (name or typed:match("^/%S*$")) then
    session.list_commands(function(commands)
      local items = {}
      local function add(word, detail)
        if vim.startswith(word, argument or typed) then
          table.insert(items, { word = word, menu = text.one_line(detail, 50) })
        end
      end
      for _, command in ipairs(commands) do
        if not name then
          add("/" .. command.name, command.description)
        end
        for _, choice in ipairs(command.name == name and command.choices or {}) do
          add(choice.value, choice.detail)
        end
      end
      offer(argument or typed, items)
    end)
  end
end

---@return integer
function M.create()
  M.buf = text.scratch("prompt")
  vim.bo[M.buf].completeopt = "menuone,noselect"
  -- Only typing opens the menu, or it would come back each time that it is closed.
  local last
  vim.api.nvim_create_autocmd({ "TextChangedI", "TextChangedP" }, {
    buffer = M.buf,
    callback = function()
      if last ~= before_cursor() then
        last = before_cursor()
        complete()
      end
    end,
  })
  return M.buf
end

return M
