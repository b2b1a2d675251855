-- Defines the command and the <Plug> maps. The rest loads, and the server starts, on first use.
if vim.g.loaded_belay then
  return
end
vim.g.loaded_belay = true

if vim.fn.has("nvim-0.11") == 0 then
  vim.notify("belay needs Neovim 0.11 or later", vim.log.levels.WARN)
  return
end

vim.api.nvim_create_user_command("Belay", function(call)
  require("belay.commands").run(call)
end, {
  nargs = "*",
  range = true,
  bang = true,
  desc = "Work with the belay coding agent",
  complete = function(lead, line, column)
    return require("belay.commands").complete(lead, line:sub(1, column))
  end,
})

for name in ("toggle chat cancel approve reject diff next previous review sessions model mode"):gmatch("%S+") do
  vim.keymap.set("n", ("<Plug>(belay-%s)"):format(name), ("<Cmd>Belay %s<CR>"):format(name))
end
-- `:` passes a selection on as a range.
for name in ("send steer attach diagnostics keep revert"):gmatch("%S+") do
  vim.keymap.set({ "n", "x" }, ("<Plug>(belay-%s)"):format(name), (":Belay %s<CR>"):format(name), { silent = true })
end

vim.api.nvim_create_autocmd({ "BufReadPost", "BufNewFile", "BufWritePost" }, {
  group = vim.api.nvim_create_augroup("belay.disk", {}),
  callback = function(event)
    require("belay.disk").remember(event.buf)
  end,
})
