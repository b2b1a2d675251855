-- Runs the one server, starts it again when it dies, and carries requests to it.
local config = require("belay.config")
local messages = require("belay.messages")

local M = {}

---This many deaths within a minute end the restarts.
local MAX_DEATHS = 4

---The server's requests and notifications by method. What a handler returns is the answer.
---@type table<string, fun(params: any): any>
M.handlers = {
  ["window/showMessage"] = function(params)
    messages.warn(params.message)
  end,
}

---@type fun(client: vim.lsp.Client)[]
M.on_start = {}
---`again` says whether a new server follows.
---@type fun(again: boolean)[]
M.on_stop = {}

---Set once the server has answered `initialize`.
---@type vim.lsp.Client?
M.client = nil
---The server finds its workspace from here.
---@type string?
M.folder = nil

---@alias belay.Failed fun(message: string)

local running, restarting = false, false
---Requests that wait for the server to start.
---@type fun()[]
local queued = {}
---Neovim never answers the requests that a dead server leaves, so they are failed from here.
---@type table<table, belay.Failed>
local unanswered = {}
---@type integer[]
local deaths = {}

---Neovim 0.12 decodes `null` as a value that counts as true.
---@param value any
---@return any
local function without_nulls(value)
  if type(value) == "table" then
    for key, item in pairs(value) do
      value[key] = without_nulls(item)
    end
  elseif value == vim.NIL then
    return nil
  end
  return value
end

---@param message string
local function fail_all(message)
  local failed = unanswered
  queued, unanswered = {}, {}
  for _, fail in pairs(failed) do
    fail(message)
  end
end

---@param how string
local function exited(how)
  local now, asked = vim.uv.now(), restarting
  deaths = vim.tbl_filter(function(time)
    return not asked and now - time < 60000
  end, vim.list_extend(deaths, { now }))
  local again = M.client ~= nil and #deaths < MAX_DEATHS
  local message = again and ("The server stopped (%s) and was started again."):format(how)
    or ("The server cannot keep running (%s). See :checkhealth belay, then run :Belay restart."):format(how)
  running, restarting, M.client = false, false, nil
  fail_all(message)
  if not asked then
    messages.warn(message)
  end
  for _, listener in ipairs(M.on_stop) do
    listener(again)
  end
  if again then
    M.start()
  end
end

---@param dispatchers vim.lsp.rpc.Dispatchers
local function spawn(dispatchers)
  local function on_exit(code, signal)
    -- Told of a crash, Neovim would print a message long enough to raise a prompt.
    dispatchers.on_exit(0, 0)
    vim.schedule(function()
      if vim.v.exiting == vim.NIL then
        exited(signal ~= 0 and "signal " .. signal or "status " .. code)
      end
    end)
  end
  local cmd = vim.list_extend(vim.list_slice(config.options.cmd), { "--stdio" })
  return vim.lsp.rpc.start(cmd, vim.tbl_extend("force", dispatchers, { on_exit = on_exit }), { cwd = M.folder })
end

---What to do if the program is missing.
---@return string?
function M.missing()
  if vim.fn.executable(config.options.cmd[1]) == 0 then
    local advice = "Cannot find `%s`. Put belay on PATH (in its source folder: cargo install --locked --path server), "
      .. 'or call require("belay").setup({ cmd = { "/path/to/belay" } }).'
    return advice:format(config.options.cmd[1])
  end
end

function M.start()
  if running then
    return
  end
  local missing = M.missing()
  if missing then
    return fail_all(missing)
  end
  local handlers = {}
  for method, handler in pairs(M.handlers) do
    handlers[method] = function(_, params)
      return handler(without_nulls(params)) or vim.NIL
    end
  end
  M.folder = M.folder or vim.fn.getcwd()
  local id = vim.lsp.start({
    name = "belay",
    cmd = spawn,
    handlers = handlers,
    capabilities = {
      general = { positionEncodings = { "utf-16" } },
      experimental = { agent = { version = 1, saveDocument = true } },
    },
    on_init = vim.schedule_wrap(function(client)
      M.client = client
      for _, listener in ipairs(M.on_start) do
        listener(client)
      end
      local jobs = queued
      queued = {}
      for _, job in ipairs(jobs) do
        job()
      end
    end),
  }, {
    attach = false,
    reuse_client = function()
      return false
    end,
  })
  running = id ~= nil
  if not running then
    fail_all("The server did not start. See :checkhealth belay.")
  end
end

---Starts a new server in the current folder.
function M.restart()
  M.folder, deaths = vim.fn.getcwd(), {}
  if M.client then
    restarting = true
    M.client:stop(true)
  else
    M.start()
  end
end

---Starts the server if need be. Exactly one of the callbacks runs.
---@param method string
---@param params table
---@param done? fun(result: any)
---@param failed? belay.Failed By default the user is told.
function M.request(method, params, done, failed)
  local ticket = {}
  unanswered[ticket] = failed or messages.warn
  local function send()
    assert(M.client):request(method, next(params) and params or vim.empty_dict(), function(err, result)
      local fail = unanswered[ticket]
      unanswered[ticket] = nil
      if fail and err then
        fail((err.message:gsub("^agent/%a+ failed: ", "")))
      elseif fail and done then
        done(without_nulls(result))
      end
    end)
  end
  if M.client then
    send()
  else
    table.insert(queued, send)
    M.start()
  end
end

return M
