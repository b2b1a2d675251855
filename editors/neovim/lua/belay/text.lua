-- Keeps text from models and tools as text, wherever it is shown.
local M = {}

---@alias belay.Chunk [string, string?] Text and its highlight group.

---@param text string
---@return string[]
function M.lines(text)
  return vim.split((text:gsub("\r\n", "\n"):gsub("\n$", "")), "\n", { plain = true })
end

---@param text string
---@param width? integer In screen cells.
---@return string
function M.one_line(text, width)
  local line = vim.trim((text:gsub("[%z\1-\31\127]+", " ")))
  if width and vim.fn.strdisplaywidth(line) > width then
    line = vim.fn.strcharpart(line, 0, width - 1)
    while line ~= "" and vim.fn.strdisplaywidth(line) >= width do
      line = vim.fn.strcharpart(line, 0, vim.fn.strchars(line) - 1)
    end
    return line .. "…"
  end
  return line
end

---A line of a command's output, without colour codes and what a progress bar has overwritten.
---@param line string
---@return string
function M.output(line)
  return (line:gsub("\27%[[0-?]*[ -/]*[@-~]", ""):gsub("\r+$", ""):gsub("^.*\r", ""))
end

---Chunks as a 'winbar' or 'statusline' in which no text can act as an item.
---@param chunks belay.Chunk[]
---@return string
function M.bar(chunks)
  local parts = {}
  for index, chunk in ipairs(chunks) do
    local text = chunk[1]:gsub("[%z\1-\31\127]", " "):gsub("%%", "%%%%")
    parts[index] = ("%%#%s#%s"):format(chunk[2] or "BelayText", text)
  end
  return table.concat(parts)
end

---@param count integer
---@param noun string
---@return string
function M.counted(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---A buffer that is never saved and reads no modeline.
---@param name string
---@return integer
function M.scratch(name)
  local buf = vim.api.nvim_create_buf(false, true)
  vim.bo[buf].modeline = false
  -- A restored Vim session may have left a buffer of this name.
  if not pcall(vim.api.nvim_buf_set_name, buf, "belay://" .. name) then
    vim.api.nvim_buf_set_name(buf, ("belay://%d/%s"):format(buf, name))
  end
  return buf
end

---@param buf integer
---@param first integer
---@param last integer
---@param lines string[]
function M.set_lines(buf, first, last, lines)
  vim.bo[buf].modifiable = true
  vim.api.nvim_buf_set_lines(buf, first, last, false, lines)
  vim.bo[buf].modifiable = false
end

return M
