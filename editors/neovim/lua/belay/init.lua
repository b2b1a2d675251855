-- The public functions. See `:help belay`.
local M = {}

---Optional: the plugin works without it.
---@param options? belay.Options
function M.setup(options)
  require("belay.config").set(options or {})
end

---One short line, empty until belay is used. It holds no `%` and no text from a model.
---@return string
function M.statusline()
  return package.loaded["belay.session"] and require("belay.status").line() or ""
end

return M
