-- The chat's two windows and their keys. Only a command of the user's opens or focuses them.
local approval = require("belay.approval")
local config = require("belay.config")
local messages = require("belay.messages")
local places = require("belay.places")
local prompt = require("belay.prompt")
local review = require("belay.review")
local server = require("belay.server")
local session = require("belay.session")
local status = require("belay.status")
local text = require("belay.text")
local transcript = require("belay.transcript")
local view = require("belay.view")
require("belay.highlights")

local M = {}

---However fast events come, the chat is drawn once in this time.
local FRAME_MS = 33
local PROMPT_LINES = 4
local group = vim.api.nvim_create_augroup("belay.chat", {})

---@param buf? integer
---@return integer? win In the current tab.
local function window(buf)
  local win = buf and vim.fn.bufwinid(buf) or -1
  return win ~= -1 and win or nil
end

---@param buf? integer
---@return integer[]
local function windows(buf)
  return buf and vim.fn.win_findbuf(buf) or {}
end

---@return string
local function prompt_bar()
  local asked = (transcript.approval(session.transcript) or {}).data or {}
  local reply = asked.choices and "answer" or asked.plan and "ask for changes"
  local keys = reply and config.hints({ "send", reply }, { "cancel", "cancel" })
    or session.transcript.running and config.hints(
      { "steer", "steer" },
      { "send", "follow up" },
      { "cancel", "cancel" }
    )
    or config.hints({ "send", "send" }, { "help", "help" })
  local hunks = review.count()
  return " " .. text.bar(keys) .. "%=%<" .. text.bar({ { hunks > 0 and hunks .. " to review " or "", "BelayOk" } })
end

local last_line = ""

---@param follow? boolean
local function draw(follow)
  if #windows(view.buf) > 0 then
    view.draw(follow)
  end
  for _, bar in ipairs({ { view.buf, status.winbar() }, { prompt.buf, prompt_bar() } }) do
    for _, win in ipairs(windows(bar[1])) do
      if vim.wo[win].winbar ~= bar[2] then
        vim.wo[win][0].winbar = bar[2]
      end
    end
  end
  if last_line ~= status.line() then
    last_line = status.line()
    vim.api.nvim_exec_autocmds("User", { pattern = "BelayStatus", modeline = false })
    vim.cmd("redrawstatus!")
  end
end

local due, last_frame = false, 0

local function changed()
  if not due then
    due = true
    vim.defer_fn(function()
      due, last_frame = false, vim.uv.now()
      draw()
    end, math.max(last_frame + FRAME_MS - vim.uv.now(), 0))
  end
end

local function shown()
  changed()
  return window(view.buf) ~= nil
end

session.changed, messages.shown = changed, shown

---@param id integer
local function edit_queued(id)
  local params = { sessionId = session.id, id = id }
  vim.ui.input({ prompt = "Message: ", default = (session.transcript.queue[id] or {}).text }, function(edited)
    if edited then
      params.text = edited ~= "" and edited or nil
      server.request("agent/editQueued", params, nil, function(message)
        messages.warn(message)
        prompt.restore(edited)
      end)
    end
  end)
end

---@return belay.Row
---@return belay.Block?
local function under_cursor()
  local row, section = view.at(vim.fn.line(".") - 1)
  return row or { text = "" }, section.block
end

local transcript_keys = {}

function transcript_keys.fold()
  local _, section = view.at(vim.fn.line(".") - 1)
  if section.block and section.block.kind ~= "text" and section.block.kind ~= "user" then
    vim.fn.cursor(section.start + (section.rows[1].text == "" and 2 or 1), 1)
    view.toggle(section.block)
  end
end

function transcript_keys.open()
  local row = under_cursor()
  local path = row.location and places.existing(row.location.path)
  if row.queued then
    edit_queued(row.queued)
  elseif path then
    places.open(path, row.location.line)
  elseif not places.open_under_cursor() then
    transcript_keys.fold()
  end
end

function transcript_keys.drop()
  local row = under_cursor()
  if row.queued then
    server.request("agent/editQueued", { sessionId = session.id, id = row.queued })
  elseif row.attachment then
    table.remove(prompt.attachments, row.attachment)
    draw()
  end
end

---What to send, with the message's `seq`, and how to call it.
local WAYS_BACK = {
  { "/fork %d", "Fork" },
  { "/rewind %d:files", "Rewind the files" },
  { "/rewind %d:both", "Rewind the conversation and the files" },
}

function transcript_keys.back()
  local _, block = under_cursor()
  if not block or block.kind ~= "user" then
    return messages.flash("put the cursor on one of your messages")
  end
  vim.ui.select(WAYS_BACK, {
    prompt = "Go back to before this message",
    format_item = function(way)
      return way[2]
    end,
  }, function(way)
    if way then
      session.send("agent/followUp", way[1]:format(block.seq))
    end
  end)
end

function transcript_keys.diff()
  local _, block = under_cursor()
  if block and block.kind == "call" then
    approval.show(block.asked and block.asked.seq or block.seq, block.asked)
  else
    approval.show_waiting()
  end
end

---@param buf integer
---@param filetype string
local function bind_shared(buf, filetype)
  config.bind(buf, "n", approval.keys)
  config.bind(buf, "n", {
    cancel = session.cancel,
    close = M.close,
    help = function()
      vim.cmd.help("belay-keys")
    end,
  })
  vim.bo[buf].filetype = filetype
end

local function create_transcript()
  local buf = view.create()
  config.bind(buf, "n", transcript_keys)
  vim.keymap.set("n", "<2-LeftMouse>", transcript_keys.open, { buffer = buf })
  for _, key in ipairs({ "i", "a", "o", "A", "I" }) do
    vim.keymap.set("n", key, M.focus, { buffer = buf })
  end
  bind_shared(buf, "belay")
end

local function create_prompt()
  local buf = prompt.create()
  local function send()
    M.send("agent/followUp")
  end
  config.bind(buf, { "n", "i" }, {
    send = send,
    steer = function()
      M.send("agent/steer")
    end,
  })
  config.bind(buf, "n", { open = send, diff = approval.show_waiting })
  config.bind(buf, "i", {
    cancel = function()
      if session.transcript.running then
        session.cancel()
      else
        vim.cmd.stopinsert()
      end
    end,
  })
  bind_shared(buf, "belay-prompt")
end

local WINDOW = {
  number = false,
  relativenumber = false,
  signcolumn = "no",
  foldcolumn = "0",
  statuscolumn = " ",
  colorcolumn = "",
  cursorline = false,
  foldenable = false,
  list = false,
  spell = false,
  wrap = true,
  linebreak = true,
  breakindent = true,
  smoothscroll = true,
  scrolloff = 0,
  winfixbuf = true,
  winfixwidth = true,
  fillchars = "eob: ",
  winhighlight = "WinBar:Normal,WinBarNC:Normal",
}

---@param buf integer
---@param place vim.api.keyset.win_config
---@param own table<string, any>
---@return integer
local function split(buf, place, own)
  local win = vim.api.nvim_open_win(buf, false, place)
  for name, value in pairs(vim.tbl_extend("force", WINDOW, own)) do
    vim.wo[win][0][name] = value
  end
  return win
end

---Shows the chat, and leaves the focus where it is.
function M.open()
  if not (view.buf and vim.api.nvim_buf_is_loaded(view.buf)) then
    create_transcript()
  end
  if not (prompt.buf and vim.api.nvim_buf_is_loaded(prompt.buf)) then
    create_prompt()
  end
  local width = config.options.width
  local place = vim.o.columns < 100 and { win = -1, split = "below", height = math.floor(vim.o.lines * 0.6) }
    or { win = -1, split = config.options.side, width = math.floor(width < 1 and width * vim.o.columns or width) }
  -- A wrapped line hangs under the text of its card, note or list item.
  vim.bo[view.buf].formatlistpat = [[^\s*\([-*│▌✓✗●?!·↳]\|\d\+\.\)\s]]
  local options = { conceallevel = 2, concealcursor = "nc", breakindentopt = "list:-1" }
  if vim.o.laststatus ~= 3 then
    -- The transcript's status line becomes a rule above the draft.
    options.statusline, options.fillchars = "%=", "eob: ,stl:─,stlnc:─"
    options.winhighlight = WINDOW.winhighlight .. ",StatusLine:BelayBorder,StatusLineNC:BelayBorder"
  end
  local top = window(view.buf) or split(assert(view.buf), place, options)
  if not window(prompt.buf) then
    split(assert(prompt.buf), { win = top, split = "below", height = PROMPT_LINES }, { winfixheight = true })
  end
  draw(true)
end

function M.focus()
  M.open()
  session.with(function() end)
  vim.api.nvim_set_current_win(assert(window(prompt.buf)))
  vim.cmd("startinsert!")
end

function M.close()
  for _, buf in ipairs({ prompt.buf, view.buf }) do
    local win = window(buf)
    if win and not pcall(vim.api.nvim_win_close, win, true) then
      -- The last window cannot close.
      vim.cmd("new")
      vim.api.nvim_win_close(win, true)
    end
  end
end

function M.toggle()
  if window(view.buf) then
    M.close()
  else
    M.focus()
  end
end

---@param method "agent/followUp"|"agent/steer"
---@param message? string By default the draft.
function M.send(method, message)
  M.open()
  prompt.send(method, message)
end

-- `:q` in one of the two windows closes both, and in the last file's window it leaves Neovim.
vim.api.nvim_create_autocmd("QuitPre", {
  group = group,
  callback = function()
    local here, ours = vim.api.nvim_get_current_win(), { window(prompt.buf) }
    table.insert(ours, window(view.buf))
    local others = vim.tbl_filter(function(win)
      return not vim.list_contains(ours, win) and vim.fn.win_gettype(win) ~= "popup"
    end, vim.api.nvim_tabpage_list_wins(0))
    if vim.list_contains(ours, here) or vim.deep_equal(others, { here }) then
      for _, win in ipairs(ours) do
        if win ~= here then
          vim.api.nvim_win_close(win, true)
        end
      end
    end
  end,
})

vim.api.nvim_create_autocmd("WinScrolled", {
  group = group,
  callback = function()
    local win = window(view.buf)
    if win and vim.fn.line("w0", win) == 1 then
      session.load_earlier()
    end
  end,
})

return M
