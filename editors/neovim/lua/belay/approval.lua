-- Shows a call in Neovim's diff mode, or as text, and sends the user's decision on an approval.
local config = require("belay.config")
local messages = require("belay.messages")
local server = require("belay.server")
local session = require("belay.session")
local text = require("belay.text")
local transcript = require("belay.transcript")

local M = {}

---@class belay.Shown
---@field session string
---@field asked? belay.Event
---@field bufs integer[]
---@field origin integer The window to go back to.

---@type belay.Shown?
local shown

local function close()
  local was = shown
  shown = nil
  if not was then
    return
  end
  local inside = vim.list_contains(was.bufs, vim.api.nvim_get_current_buf())
  for _, buf in ipairs(was.bufs) do
    pcall(vim.api.nvim_buf_delete, buf, { force = true })
  end
  if inside and vim.api.nvim_win_is_valid(was.origin) then
    vim.api.nvim_set_current_win(was.origin)
  end
end

---In a diff view, only the approval that it shows can be decided, even if another waits by now.
---@param job fun(asked: belay.Event, decide: fun(decision: string, message?: string))
local function with_approval(job)
  local id, asked = session.id, transcript.approval(session.transcript)
  if shown and vim.list_contains(shown.bufs, vim.api.nvim_get_current_buf()) then
    id, asked = shown.session, shown.asked
  end
  if not asked then
    return messages.flash("no approval is waiting")
  end
  job(asked, function(decision, message)
    if shown and shown.asked and shown.asked.seq == asked.seq then
      close()
    end
    message = message ~= "" and message or nil
    server.request("agent/decide", { sessionId = id, id = asked.seq, decision = decision, message = message })
  end)
end

---Offers a question's choices, and last an answer in the user's own words.
---@param asked table
---@param decide fun(decision: string, message?: string)
local function answer(asked, decide)
  local function type_in()
    vim.ui.input({ prompt = "Answer: " }, function(typed)
      if typed and vim.trim(typed) ~= "" then
        decide("once", typed)
      end
    end)
  end
  if #asked.choices == 0 then
    return type_in()
  end
  local items = vim.list_extend(vim.tbl_map(text.one_line, asked.choices), { "Another answer…" })
  vim.ui.select(items, { prompt = text.one_line(asked.title) }, function(_, index)
    if index == #items then
      type_in()
    elseif index then
      decide("once", asked.choices[index])
    end
  end)
end

---To approve a question is to answer it.
---@param decision string
---@param message? string
function M.decide(decision, message)
  with_approval(function(asked, decide)
    if asked.data.choices and decision ~= "reject" then
      return answer(asked.data, decide)
    end
    decide(decision, message)
  end)
end

---The keys for approvals, in the chat and in a diff view.
M.keys = {
  approve = function()
    M.decide("once")
  end,
  always = function()
    with_approval(function(asked, decide)
      if asked.data.choices then
        return answer(asked.data, decide)
      end
      local rules = text.one_line(table.concat(asked.data.rules or {}, ", "))
      local labels = { once = "Once", session = "For this session: " .. rules, always = "Always: " .. rules }
      vim.ui.select(rules ~= "" and { "once", "session", "always" } or { "once" }, {
        prompt = "Allow",
        format_item = function(decision)
          return labels[decision]
        end,
      }, function(decision)
        if decision then
          decide(decision)
        end
      end)
    end)
  end,
  reject = function()
    with_approval(function(_, decide)
      vim.ui.input({ prompt = "Reject, and tell the model (optional): " }, function(message)
        if message then
          decide("reject", message)
        end
      end)
    end)
  end,
}

---@param view belay.Shown
---@param name string
---@param content string
---@return integer
local function buffer(view, name, content)
  local buf = text.scratch(text.one_line(name))
  -- Carriage returns stay, so that a change of line ends shows.
  text.set_lines(buf, 0, -1, vim.split((content:gsub("\n$", "")), "\n", { plain = true }))
  vim.bo[buf].bufhidden = "wipe"
  config.bind(
    buf,
    "n",
    vim.tbl_extend("error", { close = close, cancel = session.cancel }, view.asked and M.keys or {})
  )
  table.insert(view.bufs, buf)
  return buf
end

---@param view belay.Shown
---@param title string
---@return string
local function bar(view, title)
  local keys = view.asked and config.hints({ "approve", "allow" }, { "reject", "reject" }, { "close", "close" })
    or config.hints({ "close", "close" })
  return "%<" .. text.bar({ { " " .. title .. "  ", "BelayTool" } }) .. "%=" .. text.bar(keys)
end

---A tab for each file, as a tab holds one diff.
---@param view belay.Shown
---@param files table[]
local function show_files(view, files)
  local first
  for index, file in ipairs(files) do
    local name = vim.fn.fnamemodify(text.one_line(file.path), ":~:.")
    local before, after =
      buffer(view, "before/" .. name, file.before or ""), buffer(view, "after/" .. name, file.after or "")
    vim.cmd("tab sbuffer " .. before)
    local left = vim.api.nvim_get_current_win()
    local right = vim.api.nvim_open_win(after, true, { split = vim.o.columns < 100 and "below" or "right" })
    for win, buf in pairs({ [left] = before, [right] = after }) do
      vim.bo[buf].filetype = vim.filetype.match({ filename = name }) or ""
      vim.api.nvim_win_call(win, vim.cmd.diffthis)
    end
    local count = #files > 1 and (" (%d of %d; gt for the next)"):format(index, #files) or ""
    vim.wo[left][0].winbar = text.bar({ { file.before and " before" or " no file before", "BelayDim" } })
    vim.wo[right][0].winbar = bar(view, name .. (file.after and "" or " is deleted") .. count)
    first = first or right
  end
  vim.api.nvim_set_current_win(first)
end

---The text is copied, since a file that is edited has its modelines read.
---@param view belay.Shown
---@param name string
---@param title string
---@param uri string
local function show_text(view, name, title, uri)
  local file = assert(io.open(vim.uri_to_fname(uri), "rb"))
  local content = file:read("*a")
  file:close()
  vim.cmd("tab sbuffer " .. buffer(view, name, content))
  vim.wo[0][0].winbar = bar(view, title)
end

-- Neovim's own handler would use the current window, which in the chat keeps its buffer.
server.handlers["window/showDocument"] = function(params)
  close()
  vim.cmd.stopinsert()
  local name = vim.fs.basename(vim.uri_to_fname(params.uri))
  shown = { session = session.id or "", bufs = {}, origin = vim.api.nvim_get_current_win() }
  show_text(shown, name, name, params.uri)
  vim.bo.filetype = vim.filetype.match({ filename = name }) or ""
  return { success = true }
end

---Shows a call in full: its diff, or else its output or command.
---@param seq integer Of a call or an approval.
---@param asked? belay.Event
function M.show(seq, asked)
  local call = { sessionId = assert(session.id), id = seq }
  local origin = vim.api.nvim_get_current_win()
  ---@param fill fun(view: belay.Shown)
  local function open(fill)
    -- The user may have gone on to something else while the server answered.
    if vim.api.nvim_get_current_win() == origin and vim.fn.mode() == "n" then
      close()
      shown = { session = call.sessionId, asked = asked, bufs = {}, origin = origin }
      fill(shown)
    end
  end
  server.request("agent/diff", call, function(diff)
    if #diff.files > 0 then
      return open(function(view)
        show_files(view, diff.files)
      end)
    end
    server.request("agent/document", call, function(document)
      open(function(view)
        show_text(view, "call/" .. seq, asked and asked.data.tool or "output", document.uri)
      end)
    end)
  end)
end

function M.show_waiting()
  with_approval(function(asked)
    M.show(asked.seq, asked)
  end)
end

return M
