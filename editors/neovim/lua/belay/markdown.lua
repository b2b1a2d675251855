-- Cuts a streaming answer into pieces, and colours each with Neovim's own Markdown parser when it
-- first comes into view. So a new chunk costs only its own piece, and an unclosed fence ends with
-- its answer.
local M = {}

local MAX_PIECE_LINES = 60
---A longer piece stays plain, as its parse would hold up typing.
local MAX_PIECE_BYTES = 16000

---@class belay.Span
---@field from integer
---@field to integer
---@field group string
---@field hidden? boolean

---@class belay.Piece
---@field lines string[]
---@field spans? table<integer, belay.Span[]> By line, from 1.

---@class belay.Answer
---@field parts string[] The list that it reads from.
---@field taken integer
---@field rows belay.Row[]
---@field settled integer Rows that no later text can change.
---@field rest string The text after those.
---@field fence? string The line that opened the code block in which `rest` begins.

---@param fence? string The line that opened the current code block.
---@param line string
---@return string?
local function fence_after(fence, line)
  local marks = line:match("^%s*(```+)[^`]*$") or line:match("^%s*(~~~+)")
  if not fence then
    return marks and line
  end
  local closes = marks == vim.trim(line) and vim.startswith(marks, fence:match("[`~]+"))
  return not closes and fence or nil
end

---Brings `answer` up to date with `parts`, which only grows.
---@param answer? belay.Answer
---@param parts string[]
---@return belay.Answer
function M.extend(answer, parts)
  if not answer or answer.parts ~= parts then
    answer = { parts = parts, taken = 0, rows = {}, settled = 0, rest = "" }
  end
  local text, rows, fence = answer.rest .. table.concat(parts, "", answer.taken + 1), answer.rows, answer.fence
  for index = #rows, answer.settled + 1, -1 do
    rows[index] = nil
  end
  local piece, start = { lines = { fence } }, 1
  for raw, after in (text .. "\n"):gmatch("([^\n]*)\n()") do
    local line, inside = raw:gsub("\r$", ""), fence
    local whole = after <= #text + 1
    fence = fence_after(fence, line)
    if line ~= "" or (whole and #rows > 0) then
      table.insert(piece.lines, line)
      local fill = (inside or fence) and "BelayCode" or nil
      table.insert(rows, { text = line, piece = piece, line = #piece.lines, fill = fill })
    end
    if whole and ((line == "" and not fence) or #piece.lines >= MAX_PIECE_LINES) then
      piece, start, answer.settled, answer.fence = { lines = { fence } }, after, #rows, fence
    end
  end
  answer.taken, answer.rest = #parts, text:sub(start)
  return answer
end

---Only these are concealed: a link's target always shows.
local HIDDEN = { emphasis_delimiter = true, code_span_delimiter = true, fenced_code_block_delimiter = true }
local SKIPPED = { spell = true, nospell = true, ["markup.raw.block"] = true }

---@param piece belay.Piece
local function parse(piece)
  local source = table.concat(piece.lines, "\n") .. "\n"
  if #source > MAX_PIECE_BYTES then
    return
  end
  local parser = vim.treesitter.get_string_parser(source, "markdown")
  parser:parse(true)
  parser:for_each_tree(function(tree, language)
    local query = vim.treesitter.query.get(language:lang(), "highlights")
    if not query then
      return
    end
    for id, node in query:iter_captures(tree:root(), source) do
      local name, hidden = query.captures[id], HIDDEN[node:type()]
      local first, from, last, to = node:range()
      local group = node:type() == "language" and "BelayDim" or ("@%s.%s"):format(name, language:lang())
      if hidden or not (SKIPPED[name] or vim.startswith(name, "_")) then
        for line = first + 1, math.min(last + 1, #piece.lines) do
          piece.spans[line] = piece.spans[line] or {}
          table.insert(piece.spans[line], {
            from = line == first + 1 and from or 0,
            to = line == last + 1 and to or #piece.lines[line],
            group = group,
            hidden = hidden,
          })
        end
      end
    end
  end)
end

---@param piece belay.Piece
---@param line integer
---@return belay.Span[]
function M.spans(piece, line)
  if not piece.spans then
    piece.spans = {}
    -- A broken parser or query of the user's leaves the text plain.
    pcall(parse, piece)
  end
  return piece.spans[line] or {}
end

---Loads the parsers and queries, which is slow the first time, while the server opens a session.
function M.preload()
  M.spans({ lines = { "text" } }, 1)
end

return M
