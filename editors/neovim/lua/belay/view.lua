-- The transcript's buffer. It rewrites only the lines that changed, and colours only those in view.
local config = require("belay.config")
local markdown = require("belay.markdown")
local messages = require("belay.messages")
local prompt = require("belay.prompt")
local render = require("belay.render")
local session = require("belay.session")
local text = require("belay.text")

local M = {}

local namespace = vim.api.nvim_create_namespace("belay.view")

---@type integer?
M.buf = nil

---@class belay.Section
---@field start integer Its first line, from 0.
---@field rows belay.Row[]
---@field block? belay.Block

---The head, a section for each block, and the foot.
---@type belay.Section[]
local sections = {}
---@type belay.Transcript?
local drawn
---@type string?
local drawn_id
---The `seq` of each block that the user has unfolded.
---@type table<integer, boolean>
local unfolded = {}

---@return belay.Row[]
local function head()
  return session.truncated and { render.row({ { "… earlier messages load when you scroll here", "BelayDim" } }) }
    or {}
end

local WELCOME = {
  { "@path", "attaches a file" },
  { "/help", "lists the commands" },
  { ":'<,'>Belay", "attaches the selection" },
  { ":Belay resume", "opens the last session" },
}

---What is no part of the log's past: messages that wait, attachments, and the plugin's own words.
---@return belay.Row[]
local function foot()
  local rows, queue = {}, session.transcript.queue
  local empty = #session.transcript.blocks == 0
  if empty and session.id and not next(queue) then
    rows = { render.row({ { "Ask about your code, or say what to change." } }), { text = "" } }
    for _, tip in ipairs(WELCOME) do
      table.insert(rows, render.row({ { ("%-15s"):format(tip[1]), "BelayKey" }, { tip[2], "BelayDim" } }))
    end
  end
  table.insert(rows, (#rows > 0 or not empty) and { text = "" } or nil)
  local ids = vim.tbl_keys(queue)
  table.sort(ids)
  for _, id in ipairs(ids) do
    local label = queue[id].kind == "follow-up" and "↳ next turn  " or "↳ next step  "
    table.insert(
      rows,
      render.row({ { label, "BelayAccent" }, { text.one_line(queue[id].text, 200) } }, { queued = id })
    )
  end
  if #ids > 0 then
    table.insert(rows, render.row({ { "  " }, unpack(config.hints({ "open", "edit" }, { "drop", "drop" })) }))
  end
  for index, attachment in ipairs(prompt.attachments) do
    local chunks = { { "+ ", "BelayAccent" }, { render.attachment(attachment), "BelayDim" } }
    table.insert(rows, render.row(chunks, { attachment = index }))
  end
  for _, message in ipairs(vim.list_extend({ session.status.problem }, messages.recent)) do
    render.paragraph(rows, { "! ", "BelayWarning" }, message, "BelayWarning")
  end
  return #rows > 0 and rows or { { text = "" } }
end

---@param row belay.Row
---@return string
local function text_of(row)
  return row.text
end

---@param buf integer
---@param section belay.Section
---@param rows belay.Row[]
local function replace(buf, section, rows)
  local old, same = section.rows, 0
  while old[same + 1] and rows[same + 1] and old[same + 1].text == rows[same + 1].text do
    same = same + 1
  end
  section.rows = rows
  if same < #old or same < #rows then
    text.set_lines(
      buf,
      section.start + same,
      section.start + #old,
      vim.tbl_map(text_of, vim.list_slice(rows, same + 1))
    )
  end
end

---@param buf integer
local function update(buf)
  local blocks, changed = session.transcript.blocks, session.transcript.changed
  local last = table.remove(sections)
  local first = #sections
  for index in pairs(changed) do
    first = math.min(first, index)
  end
  local start = sections[first].start + #sections[first].rows
  for index = first, #blocks do
    local block = blocks[index]
    local section = sections[index + 1] or { rows = {}, block = block }
    sections[index + 1], section.start = section, start
    if changed[index] or #section.rows == 0 then
      replace(buf, section, render.block(block, blocks[index - 1], unfolded[block.seq] or false))
    end
    start = start + #section.rows
  end
  last.start = start
  table.insert(sections, last)
  replace(buf, last, foot())
  session.transcript.changed = {}
end

---Brings the buffer up to date. A window whose cursor is on the last line follows the end.
---@param follow? boolean Makes every window do so.
function M.draw(follow)
  local buf = assert(M.buf)
  local count, from_end = vim.api.nvim_buf_line_count(buf), {}
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    local top = vim.fn.line("w0", win)
    from_end[win] = { cursor = count - vim.api.nvim_win_get_cursor(win)[1], top = count - top }
  end
  local anew = drawn ~= session.transcript
  if anew then
    if drawn_id ~= session.id then
      unfolded, follow = {}, true
    end
    drawn, drawn_id = session.transcript, session.id
    sections = { { start = 0, rows = {} }, { start = 0, rows = { { text = "" } } } }
    text.set_lines(buf, 0, -1, {})
    replace(buf, sections[1], head())
  end
  update(buf)
  count = vim.api.nvim_buf_line_count(buf)
  for win, was in pairs(from_end) do
    if follow or was.cursor == 0 then
      vim.api.nvim_win_set_cursor(win, { count, 0 })
    elseif anew then
      vim.api.nvim_win_call(win, function()
        vim.fn.winrestview({ lnum = math.max(count - was.cursor, 1), topline = math.max(count - was.top, 1) })
      end)
    end
  end
  -- Colours can change where the text does not.
  vim.api.nvim__redraw({ buf = buf, valid = false, flush = false })
end

---@param line integer From 0.
---@return belay.Row?
---@return belay.Section
function M.at(line)
  local low, high = 1, #sections
  while low < high do
    local middle = math.ceil((low + high) / 2)
    if sections[middle].start <= line then
      low = middle
    else
      high = middle - 1
    end
  end
  return sections[low].rows[line - sections[low].start + 1], sections[low]
end

---@param block belay.Block
function M.toggle(block)
  unfolded[block.seq], session.transcript.changed[block.index] = not unfolded[block.seq], true
  M.draw()
end

---@return integer
function M.create()
  M.buf, drawn = text.scratch("chat"), nil
  vim.bo[M.buf].undolevels = -1
  M.draw()
  return M.buf
end

vim.api.nvim_set_decoration_provider(namespace, {
  on_win = function(_, _, buf)
    return buf == M.buf
  end,
  on_line = function(_, _, buf, line)
    local row = M.at(line) or { text = "" }
    if row.fill then
      local mark = { end_row = line + 1, hl_group = row.fill, hl_eol = true, priority = 50 }
      mark.ephemeral, mark.strict = true, false
      vim.api.nvim_buf_set_extmark(buf, namespace, line, 0, mark)
    end
    for _, span in ipairs(row.piece and markdown.spans(row.piece, row.line) or row.spans or {}) do
      vim.api.nvim_buf_set_extmark(buf, namespace, line, span.from, {
        end_col = span.to,
        hl_group = span.group,
        conceal = span.hidden and "" or nil,
        priority = 100,
        ephemeral = true,
        strict = false,
      })
    end
  end,
})

return M
