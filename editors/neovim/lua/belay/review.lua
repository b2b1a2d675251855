-- Marks the server's hunks in buffers, moves between them, and sends keep or revert.
local buffers = require("belay.buffers")
local disk = require("belay.disk")
local messages = require("belay.messages")
local places = require("belay.places")
local server = require("belay.server")
local session = require("belay.session")
local text = require("belay.text")

local M = {}

local MAX_OLD_LINES = 30
local namespace = vim.api.nvim_create_namespace("belay.review")

---The last `agent/review` of each file that has hunks, by its path with links resolved.
---@type table<string, { uri: string, hunks: table[] }>
local files = {}

---@param buf integer
---@return string
local function key(buf)
  return vim.fn.resolve(vim.api.nvim_buf_get_name(buf))
end

---@param buf integer
---@param hunk table
---@return [string, string][][]
local function old_lines(buf, hunk)
  local lines, shown = hunk.oldText ~= "" and text.lines(hunk.oldText) or {}, {}
  for index = 1, math.min(#lines, MAX_OLD_LINES + 1) do
    local line = index <= MAX_OLD_LINES and lines[index] or "… " .. text.counted(#lines - MAX_OLD_LINES, "more line")
    line = line:gsub("\t", (" "):rep(vim.bo[buf].tabstop)):gsub("%z", "^@")
    shown[index] = { { line .. (" "):rep(vim.o.columns), "BelayRemoved" } }
  end
  return shown
end

---A hunk's first extmark has its index as id, and follows typing until the server's next word.
---@param buf integer
local function draw(buf)
  vim.api.nvim_buf_clear_namespace(buf, namespace, 0, -1)
  local count = vim.api.nvim_buf_line_count(buf)
  for index, hunk in ipairs((files[key(buf)] or {}).hunks or {}) do
    local first, added = math.min(hunk.startLine, count) - 1, hunk.lineCount > 0
    vim.api.nvim_buf_set_extmark(buf, namespace, first, 0, {
      id = index,
      end_row = math.min(first + math.max(hunk.lineCount, 1), count) - 1,
      line_hl_group = added and "BelayAdded" or nil,
      sign_text = added and "▎" or "▔",
      sign_hl_group = added and "BelayAddedSign" or "BelayRemovedSign",
      virt_lines = old_lines(buf, hunk),
      virt_lines_above = hunk.startLine <= count,
    })
  end
end

---@return { id: string, first: integer, last: integer }[]
local function marked()
  local hunks, found = (files[key(0)] or {}).hunks or {}, {}
  for _, mark in ipairs(vim.api.nvim_buf_get_extmarks(0, namespace, 0, -1, { details = true })) do
    local last = math.max(mark[2], mark[4].end_row or 0)
    table.insert(found, hunks[mark[1]] and { id = hunks[mark[1]].id, first = mark[2] + 1, last = last + 1 })
  end
  return found
end

---@return integer
function M.count()
  local count = 0
  for _, file in pairs(files) do
    count = count + #file.hunks
  end
  return count
end

---Runs `job` once the server has had the time to report the hunks of earlier sessions.
---@param job fun()
local function when_known(job)
  if server.client then
    job()
  else
    session.with(vim.schedule_wrap(job))
  end
end

---Goes to the next or previous hunk, on into other files and round.
---@param step 1|-1
function M.jump(step)
  when_known(function()
    local line, hunks = vim.fn.line("."), vim.iter(marked())
    local near = (step == 1 and hunks or hunks:rev()):find(function(it)
      return (it.first - line) * step > 0
    end)
    if near then
      return places.open(vim.api.nvim_buf_get_name(0), near.first)
    end
    local paths, here = vim.tbl_filter(places.existing, vim.tbl_keys(files)), key(0)
    local function ahead(a, b)
      return a ~= b and (a < b) == (step == 1)
    end
    table.sort(paths, ahead)
    local path = vim.iter(paths):find(function(it)
      return ahead(here, it)
    end) or paths[1]
    if not path then
      return messages.flash(next(files) and "only deleted files are left; see :Belay review" or "nothing to review")
    end
    local all = files[path].hunks
    places.open(path, all[step == 1 and 1 or #all].startLine)
  end)
end

---Lists every hunk in the quickfix window.
function M.list()
  when_known(function()
    local items = {}
    for path, file in vim.spairs(files) do
      for _, hunk in ipairs(file.hunks) do
        local kind = hunk.kind == "lines" and "" or hunk.kind .. ": "
        table.insert(items, { filename = path, lnum = hunk.startLine, text = kind .. text.one_line(hunk.reason, 200) })
      end
    end
    if #items == 0 then
      return messages.flash("nothing to review")
    end
    vim.fn.setqflist({}, " ", { title = "belay: changes to review", items = items })
    vim.cmd("botright copen")
  end)
end

---@param method "agent/keep"|"agent/revert"
---@param params table
---@param reason string
local function send(method, params, reason)
  params.reason = reason ~= "" and reason or nil
  buffers.sync()
  server.request(method, params, buffers.reload, function(message)
    buffers.reload()
    messages.warn(message)
  end)
end

---Decides on the hunks that touch some lines of the current buffer.
---@param method "agent/keep"|"agent/revert"
---@param first number
---@param last number
---@param reason string
function M.decide(method, first, last, reason)
  when_known(function()
    local ids = {}
    for _, hunk in ipairs(marked()) do
      table.insert(ids, hunk.first <= last and hunk.last >= first and hunk.id or nil)
    end
    if #ids == 0 then
      return messages.flash("no change here; :Belay next finds one")
    end
    send(method, { uri = files[key(0)].uri, hunks = ids }, reason)
  end)
end

---Decides on the session's latest turn that still has hunks.
---@param method "agent/keep"|"agent/revert"
---@param reason string
function M.decide_turn(method, reason)
  local turn = 0
  for _, file in pairs(files) do
    for _, hunk in ipairs(file.hunks) do
      turn = hunk.sessionId == session.id and math.max(turn, hunk.turn) or turn
    end
  end
  if turn == 0 then
    return messages.flash("this session has nothing to review")
  end
  send(method, { sessionId = session.id, turn = turn }, reason)
end

server.handlers["agent/review"] = function(params)
  local path = vim.fn.resolve(vim.uri_to_fname(params.uri))
  files[path] = #params.hunks > 0 and params or nil
  for _, buf in ipairs(buffers.attached()) do
    if key(buf) == path then
      -- A revert by a code action shows in no other way.
      disk.reload(buf)
      draw(buf)
    end
  end
  session.changed()
end

table.insert(server.on_stop, function()
  files = {}
  vim.tbl_map(draw, vim.tbl_filter(vim.api.nvim_buf_is_loaded, vim.api.nvim_list_bufs()))
end)

vim.api.nvim_create_autocmd({ "BufReadPost", "BufNewFile", "FileChangedShellPost" }, {
  group = vim.api.nvim_create_augroup("belay.review", {}),
  callback = function(event)
    draw(event.buf)
  end,
})

return M
