-- Shows the server the open files and what other tools say about them, and takes its edits.
local disk = require("belay.disk")
local server = require("belay.server")

local M = {}

---The 'changedtick' of each buffer at the last `sync`.
---@type table<integer, integer>
local synced = {}

---@return integer[]
function M.attached()
  return vim.tbl_filter(
    vim.api.nvim_buf_is_loaded,
    vim.tbl_keys(server.client and server.client.attached_buffers or {})
  )
end

---@param buf integer
---@return boolean
function M.is_file(buf)
  return vim.bo[buf].buftype == "" and vim.startswith(vim.api.nvim_buf_get_name(buf), "/")
end

---Unlike `vim.uri_to_bufnr`, this makes no buffer.
---@param uri string
---@return integer?
local function find(uri)
  local path = vim.uri_to_fname(uri)
  return vim.iter(M.attached()):find(function(buf)
    return vim.api.nvim_buf_get_name(buf) == path
  end)
end

---All but belay's own.
---@param buf integer
---@return vim.Diagnostic[]
function M.diagnostics(buf)
  return vim.tbl_filter(function(diagnostic)
    return not vim.diagnostic.get_namespace(diagnostic.namespace).name:find("lsp%.belay%.")
  end, vim.diagnostic.get(buf))
end

---What the server last heard of each file. Its own diagnostics, too, raise DiagnosticChanged.
---A first report is sent even if empty: it tells the server that waiting for more is worthwhile.
---@type table<string, table[]>
local reported = {}

---@param buf integer
local function report(buf)
  if not (server.client and vim.api.nvim_buf_is_valid(buf) and M.is_file(buf)) then
    return
  end
  local uri = vim.uri_from_bufnr(buf)
  local diagnostics = vim.tbl_map(function(it)
    local range = vim.tbl_get(it, "user_data", "lsp", "range")
      or { start = { line = it.lnum, character = it.col }, ["end"] = { line = it.end_lnum, character = it.end_col } }
    return { range = range, severity = it.severity, source = it.source, message = it.message }
  end, M.diagnostics(buf))
  if not vim.deep_equal(diagnostics, reported[uri]) then
    reported[uri] = diagnostics
    ---@diagnostic disable-next-line: param-type-mismatch
    server.client:notify("agent/diagnostics", { uri = uri, diagnostics = diagnostics })
  end
end

---@param buf integer
local function attach(buf)
  if server.client and vim.api.nvim_buf_is_loaded(buf) and M.is_file(buf) then
    if not vim.b[buf].belay_disk then
      disk.remember(buf)
    end
    vim.lsp.buf_attach_client(buf, server.client.id)
  end
end

---Neovim holds typing back for a moment, until a request names the buffer. Any request will do.
function M.sync()
  for _, buf in ipairs(M.attached()) do
    if synced[buf] ~= vim.b[buf].changedtick then
      synced[buf] = vim.b[buf].changedtick
      local start = { textDocument = { uri = vim.uri_from_bufnr(buf) }, position = { line = 0, character = 0 } }
      server.client:request("textDocument/hover", start, function() end, buf)
    end
  end
end

function M.reload()
  vim.tbl_map(disk.reload, M.attached())
end

server.handlers["agent/saveDocument"] = function(params)
  local buf = find(params.uri)
  if buf then
    disk.save(buf)
  end
end

-- Neovim's own handler prints a message, and calls a stale edit applied.
server.handlers["workspace/applyEdit"] = function(params)
  for _, change in ipairs(params.edit.documentChanges or {}) do
    local buf = find(change.textDocument.uri)
    if not buf or not vim.bo[buf].modifiable or vim.lsp.util.buf_versions[buf] > change.textDocument.version then
      return { applied = false }
    end
    -- Setting the option ends the undo step, so that `u` takes back the edit and not the typing.
    vim.bo[buf].undolevels = vim.bo[buf].undolevels
    vim.lsp.util.apply_text_edits(change.edits, buf, "utf-16")
    vim.bo[buf].undolevels = vim.bo[buf].undolevels
  end
  M.sync()
  return { applied = true }
end

table.insert(server.on_start, function()
  reported = {}
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    attach(buf)
    if #M.diagnostics(buf) > 0 then
      report(buf)
    end
  end
end)

local group = vim.api.nvim_create_augroup("belay.buffers", {})
vim.api.nvim_create_autocmd({ "BufReadPost", "BufNewFile", "BufWritePost", "BufFilePost" }, {
  group = group,
  callback = vim.schedule_wrap(function(event)
    attach(event.buf)
  end),
})
vim.api.nvim_create_autocmd("DiagnosticChanged", {
  group = group,
  callback = vim.schedule_wrap(function(event)
    report(event.buf)
  end),
})

return M
