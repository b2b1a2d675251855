-- What the plugin itself has to say. It stands at the foot of the chat, or else on one line of the
-- command area: anything longer would raise a "Press ENTER" prompt, which eats the user's keys.
local text = require("belay.text")

local M = {}

local KEPT = 4

---@type string[]
M.recent = {}

---Set by the chat. It shows the recent messages, and says whether the user can see them.
---@type fun(): boolean
M.shown = function()
  return false
end

---@type string?
local waiting

---Of several messages in quick succession, only the last is shown.
---@param message string
function M.flash(message)
  if not waiting then
    vim.defer_fn(function()
      if not vim.fn.mode():match("^[cr]") then
        vim.notify(text.one_line("belay: " .. waiting, math.max(vim.v.echospace - 1, 10)))
      end
      waiting = nil
    end, 30)
  end
  waiting = message
end

---@param message string
function M.warn(message)
  message = message:gsub("^belay: ", "")
  if not vim.list_contains(M.recent, message) then
    table.insert(M.recent, message)
    M.recent = vim.list_slice(M.recent, math.max(#M.recent - KEPT + 1, 1))
  end
  if not M.shown() then
    M.flash(message)
  end
end

function M.clear()
  M.recent = {}
  M.shown()
end

return M
