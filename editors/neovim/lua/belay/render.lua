-- Turns blocks into rows of text and colour. Every tool gets the same card.
local config = require("belay.config")
local markdown = require("belay.markdown")
local text = require("belay.text")

local M = {}

---Lines that a folded card shows of output, and of a diff.
local OUTPUT_LINES, DIFF_LINES = 5, 14
---Bytes of output that an unfolded card shows. The diff key opens all of it.
local MAX_OUTPUT = 64 * 1024

---@class belay.Row
---@field text string
---@field spans? belay.Span[]
---@field piece? belay.Piece Markdown, coloured when it is seen.
---@field line? integer The row's line in its piece.
---@field fill? string The group of the whole screen line.
---@field location? { path: string, line: integer }
---@field queued? integer The id of a message that waits.
---@field attachment? integer

---@param chunks belay.Chunk[]
---@param extra? table More fields of the row.
---@return belay.Row
function M.row(chunks, extra)
  local row = extra or {}
  row.text, row.spans = "", {}
  for _, chunk in ipairs(chunks) do
    local from = #row.text
    row.text = row.text .. chunk[1]:gsub("\n", " ")
    table.insert(row.spans, chunk[2] and { from = from, to = #row.text, group = chunk[2] } or nil)
  end
  return row
end

---Adds a row for each line. Only the first has `lead`, unless that is a bar.
---@param rows belay.Row[]
---@param lead belay.Chunk
---@param body string
---@param group? string
---@return belay.Row[]
function M.paragraph(rows, lead, body, group)
  local bar = lead[1]:find("│") or lead[1]:find("▌")
  for index, line in ipairs(text.lines(body)) do
    table.insert(rows, M.row({ (index == 1 or bar) and lead or { "  " }, { line, group } }))
  end
  return rows
end

---@param attachment table
---@return string
function M.attachment(attachment)
  local name = attachment.path and vim.fn.fnamemodify(text.one_line(attachment.path), ":~:.")
  local first, last = attachment.startLine, attachment.endLine
  local lines = first and (last and last ~= first and (":%d-%d"):format(first, last) or ":" .. first)
  return name and "@" .. name .. (lines or "") or text.one_line(text.lines(attachment.text or "")[1], 50)
end

local BAR = { "  │ ", "BelayBorder" }
local ASKING = { "  ▌ ", "BelayWarning" }

---@param rows belay.Row[]
---@param lead belay.Chunk
---@param what string
local function folded(rows, lead, what)
  table.insert(
    rows,
    M.row(vim.list_extend({ lead, { "… " .. what .. "  ", "BelayDim" } }, config.hints({ "fold", "unfold" })))
  )
end

---A diff's lines, with a file's name in place of its two header lines.
---@param diff string
---@return string[] lines
---@return table<integer, true> headings By their place among the lines.
local function diff_lines(diff)
  local lines, headings = {}, {}
  -- Changed code can look like a header, so a hunk's lines are counted off, on both sides.
  local left = 0
  for _, line in ipairs(text.lines(diff)) do
    local old, new = line:match("^@@ %-%d+,?(%d*) %+%d+,?(%d*) @@")
    if old then
      left = (tonumber(old) or 1) + (tonumber(new) or 1)
    end
    if left < 0 and vim.startswith(line, "+++ ") and vim.startswith(lines[#lines] or "", "--- ") then
      local name = (line == "+++ /dev/null" and lines[#lines] or line):sub(5):gsub("^[ab]/", "")
      lines[#lines], headings[#lines] = name, true
    else
      table.insert(lines, line)
      left = left - (({ [" "] = 2, ["+"] = 1, ["-"] = 1 })[line:sub(1, 1)] or 0)
    end
  end
  return lines, headings
end

---@param rows belay.Row[]
---@param lead belay.Chunk
---@param diff string
---@param open boolean
local function add_diff(rows, lead, diff, open)
  local lines, headings = diff_lines(diff)
  -- The card's title names a lone file.
  local first = headings[1] and vim.tbl_count(headings) == 1 and 2 or 1
  first = first + (vim.startswith(lines[first] or "", "@@") and 1 or 0)
  -- Folded, one line of context leads in.
  while not open and vim.startswith(lines[first] or "", " ") and vim.startswith(lines[first + 1] or "", " ") do
    first = first + 1
  end
  local last = open and #lines or math.min(#lines, first + DIFF_LINES - 1)
  for index = first, last do
    local heading = headings[index] and "BelayPath"
    local fill = not heading and ({ ["+"] = "BelayAdded", ["-"] = "BelayRemoved" })[lines[index]:sub(1, 1)] or nil
    table.insert(rows, M.row({ lead, { lines[index], heading or not fill and "BelayDim" or nil } }, { fill = fill }))
  end
  if last < #lines then
    folded(rows, lead, text.counted(#lines - last, "more line"))
  end
end

---The end of some streamed text, at a cost that does not grow with the rest.
---@param parts string[]
---@param bytes integer
---@return string tail
---@return boolean cut
local function tail(parts, bytes)
  local first, size = #parts + 1, 0
  while first > 1 and size <= bytes do
    first = first - 1
    size = size + #parts[first]
  end
  return (table.concat(parts, "", first):sub(-bytes):gsub("^[\128-\191]+", "")), size > bytes
end

---@param rows belay.Row[]
---@param parts string[]
---@param open boolean
local function add_output(rows, parts, open)
  local output, cut = tail(parts, open and MAX_OUTPUT or 1000)
  local lines = output ~= "" and text.lines(output) or {}
  local first = open and 1 or math.max(#lines - OUTPUT_LINES + 1, 1)
  if open and cut then
    table.insert(rows, M.row(vim.list_extend({ BAR }, config.hints({ "diff", "shows all of the output" }))))
  elseif cut or first > 1 then
    folded(rows, BAR, "earlier output")
  end
  for index = first, #lines do
    table.insert(rows, M.row({ BAR, { text.output(lines[index]), "BelayDim" } }))
  end
end

---A command is shown whole and unchanged, here or in the title, since the user answers for it.
---@param rows belay.Row[]
---@param asked table
---@param title string
---@param open boolean
local function add_approval(rows, asked, title, open)
  M.paragraph(rows, ASKING, asked.reason, "BelayWarning")
  -- Among the choices 2, 4 and 8, a typed 2 must not mean 4.
  local numbered = not vim.iter(asked.choices or {}):any(function(choice)
    return choice:match("^%+?%d+$")
  end)
  for index, choice in ipairs(asked.choices or {}) do
    M.paragraph(rows, ASKING, (numbered and index .. ". " or "- ") .. choice)
  end
  if asked.command and asked.command ~= title then
    M.paragraph(rows, ASKING, asked.command)
  end
  if asked.diff then
    add_diff(rows, ASKING, asked.diff, open)
  end
  local keys = asked.choices and { { "approve", "answer" }, { "reject", "skip" } }
    or asked.plan and { { "approve", "accept" }, { "reject", "reject" }, { "diff", "view" } }
    or { { "approve", "allow" }, { "reject", "reject" }, { "diff", asked.diff and "diff" or "view" } }
  table.insert(keys, asked.rules and asked.rules[1] and { "always", "always…" } or nil)
  table.insert(rows, M.row(vim.list_extend({ ASKING }, config.hints(unpack(keys)))))
end

---@type table<string, [string, string?]>
local TASKS = { pending = { "[ ] " }, active = { "[>] ", "BelayAccent" }, done = { "[x] ", "BelayDim" } }

---@type table<string, fun(block: belay.Block, open: boolean): belay.Row[]>
local kinds = {}

function kinds.call(block, open)
  local result, asked = block.result, block.asked and block.asked.data
  local card = result and result.card or {}
  local mark = asked and { "? ", "BelayWarning" }
    or not result and { "● ", "BelayAccent" }
    or card.failed and { "✗ ", "BelayError" }
    or { "✓ ", "BelayOk" }
  local location = card.location or asked and asked.location
  local summary = (result and result.code and result.code .. ": " or "") .. (card.summary or "")
  -- A question that waits stands below in full.
  local title = asked and asked.choices and "" or text.one_line(block.data.title, not open and 120 or nil)
  local rows = {
    M.row({
      { block.data.nested and "  " or "" },
      mark,
      { block.data.name, "BelayTool" },
      { title ~= "" and " " or "" },
      { title, location and "BelayPath" },
      { summary ~= "" and " · " .. summary or "", card.failed and "BelayError" or "BelayDim" },
    }, { location = location }),
  }
  if block.plan then
    vim.list_extend(rows, markdown.extend(nil, { block.plan }).rows)
  end
  if asked then
    add_approval(rows, asked, title, open)
  elseif card.checklist then
    for _, task in ipairs(card.checklist) do
      local box, group = unpack(TASKS[task.status])
      table.insert(rows, M.row({ BAR, { box .. text.one_line(task.text), group } }))
    end
  elseif card.diff then
    add_diff(rows, BAR, card.diff, open)
  elseif #block.parts > 0 and (not result or result.code) then
    add_output(rows, block.parts, open)
  elseif result and (open or #block.parts > 0 or (card.failed and not result.code)) then
    add_output(rows, { result.text }, open)
  end
  return rows
end

function kinds.user(block)
  local lead = { "▌ ", "BelayAccent" }
  local rows = M.paragraph({}, lead, block.data.text, "BelayUser")
  local labels = vim.tbl_filter(function(label)
    return not block.data.text:find(label, 1, true)
  end, vim.tbl_map(M.attachment, block.data.attachments or {}))
  if block.steered then
    table.insert(labels, 1, "steer")
  end
  if #labels > 0 then
    M.paragraph(rows, lead, table.concat(labels, " · "), "BelayDim")
  end
  for _, row in ipairs(rows) do
    row.fill = "BelayCode"
  end
  return rows
end

---@type table<belay.Block, belay.Answer>
local answers = setmetatable({}, { __mode = "k" })

function kinds.text(block)
  answers[block] = markdown.extend(answers[block], block.parts)
  local rows = answers[block].rows
  local last = #rows
  while last > 0 and rows[last].text == "" do
    last = last - 1
  end
  return vim.list_slice(rows, 1, last)
end

function kinds.reasoning(block, open)
  local title = (open and "▾ " or "▸ ") .. (block.live and "Thinking…" or "Reasoning")
  local rows = #block.parts > 0 and { M.row({ { title, "BelayDim" } }) } or {}
  return open and M.paragraph(rows, BAR, table.concat(block.parts), "BelayDim") or rows
end

function kinds.divider(block, open)
  local what = block.data.keep and "results were shortened" or "messages were summarised"
  local rows = { M.row({ { ("──── Earlier %s ────"):format(what), "BelayDim" } }) }
  return open and M.paragraph(rows, BAR, block.data.text, "BelayDim") or rows
end

function kinds.note(block)
  return M.paragraph({}, { "· ", "BelayDim" }, block.data.text, "BelayDim")
end

function kinds.warning(block)
  return M.paragraph({}, { "! ", "BelayWarning" }, block.data.text, "BelayWarning")
end

---@param block belay.Block
---@param before? belay.Block
---@param open boolean Whether the user has unfolded it.
---@return belay.Row[]
function M.block(block, before, open)
  local rows = kinds[block.kind](block, open)
  local joined = not before
    or (before.kind == "call" and block.kind == "call")
    or (before.kind == "reasoning" and (block.kind == "call" or block.kind == "text"))
  if #rows > 0 and not joined then
    table.insert(rows, 1, { text = "" })
  end
  return rows
end

return M
