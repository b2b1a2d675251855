-- `:checkhealth belay`: the program, what `belay doctor` finds, and the running server.
local config = require("belay.config")
local server = require("belay.server")

local M = {}

---@param ... string
---@return vim.SystemCompleted
local function run(...)
  local cmd = vim.list_extend(vim.list_slice(config.options.cmd), { ... })
  return vim.system(cmd, { text = true, cwd = server.folder }):wait(30000)
end

function M.check()
  local health = vim.health
  health.start("belay")
  local missing = server.missing()
  if missing then
    return health.error(missing)
  end
  health.ok(("%s at %s"):format(vim.trim(run("--version").stdout or ""), vim.fn.exepath(config.options.cmd[1])))
  health.info(server.client and "The server runs in " .. server.folder or "The server starts with the first :Belay.")
  health.info("Its error output goes to " .. vim.lsp.log.get_filename())

  health.start("belay doctor")
  local doctor = run("doctor", "--json")
  local parsed, report = pcall(vim.json.decode, doctor.stdout)
  if not parsed then
    return health.error("`belay doctor` failed: " .. (doctor.stderr or ""))
  end
  for _, check in ipairs(report.checks) do
    local say = ({ ok = health.ok, warning = health.warn })[check.status] or health.error
    say(("%s: %s"):format(check.name, check.text))
  end
end

return M
