-- Opens files beside the chat. A path never passes through a command line.
local session = require("belay.session")

local M = {}

---@param path string
---@return string? path Absolute, if it names a file.
function M.existing(path)
  path = vim.startswith(path, "/") and path or vim.fs.joinpath(session.root, path)
  return not path:find("%z") and (vim.uv.fs_stat(path) or {}).type == "file" and path or nil
end

---@param path string Absolute.
---@param line integer
function M.open(path, line)
  local wins = { vim.api.nvim_get_current_win(), vim.fn.win_getid(vim.fn.winnr("#")) }
  local win = vim.iter(vim.list_extend(wins, vim.api.nvim_tabpage_list_wins(0))):find(function(it)
    return it ~= 0 and not vim.wo[it].winfixbuf and vim.bo[vim.api.nvim_win_get_buf(it)].buftype == ""
  end)
  local buf = vim.fn.bufadd(path)
  vim.bo[buf].buflisted = true
  if win then
    vim.api.nvim_set_current_win(win)
    vim.cmd("normal! m'")
    vim.api.nvim_win_set_buf(win, buf)
  else
    vim.api.nvim_open_win(buf, true, { split = "left", win = -1 })
  end
  vim.api.nvim_win_set_cursor(0, { math.max(math.min(line, vim.api.nvim_buf_line_count(buf)), 1), 0 })
  vim.cmd("normal! zv")
end

---Opens the `path` or `path:line` under the cursor, if there is such a file.
---@return boolean
function M.open_under_cursor()
  local column = vim.fn.col(".")
  for from, word, to in vim.api.nvim_get_current_line():gmatch("()([^%s`'\"()<>,@*]+)()") do
    local path = from <= column and column < to and M.existing((word:match("^[^:]*"):gsub("%.+$", "")))
    if path then
      M.open(path, tonumber(word:match("^[^:]*:(%d+)")) or 1)
      return true
    end
  end
  return false
end

return M
