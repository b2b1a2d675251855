-- All Lua here runs inside Neovim, whose `vim` table is written to (`vim.bo`, `vim.g`).
std = "luajit"
globals = { "vim" }
