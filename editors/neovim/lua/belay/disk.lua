-- Saves and reloads buffers without any of the questions that Neovim would ask the user.
local M = {}

local ABSENT = "absent"

---@param buf integer
---@return string
local function stamp(buf)
  local stat = vim.uv.fs_stat(vim.api.nvim_buf_get_name(buf))
  return stat and ("%d.%d %d"):format(stat.mtime.sec, stat.mtime.nsec, stat.size) or ABSENT
end

---Notes the state of the file that a buffer has just been read from or written to.
---@param buf integer
function M.remember(buf)
  vim.b[buf].belay_disk = stamp(buf)
end

---Leaves a buffer unsaved if its file has changed meanwhile. The server then tells the model.
---@param buf integer
function M.save(buf)
  if not vim.bo[buf].readonly and vim.b[buf].belay_disk == stamp(buf) then
    vim.api.nvim_buf_call(buf, function()
      vim.cmd("silent! update ++p")
    end)
  end
end

---Leaves a buffer alone that has unsaved text, or whose file is gone.
---@param buf integer
function M.reload(buf)
  local known, now = vim.b[buf].belay_disk, stamp(buf)
  if vim.bo[buf].modified or now == known or now == ABSENT then
    return
  end
  -- Answers for a user who has 'autoread' off.
  local answer = vim.api.nvim_create_autocmd("FileChangedShell", {
    buffer = buf,
    callback = function()
      vim.v.fcs_choice = "edit"
    end,
  })
  if known == ABSENT then
    -- About a file that has come into being, :checktime always asks.
    vim.api.nvim_buf_call(buf, function()
      vim.cmd("silent! edit")
    end)
  else
    vim.cmd("silent! checktime " .. buf)
  end
  vim.api.nvim_del_autocmd(answer)
end

return M
