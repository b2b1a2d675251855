-- The session's state in a few words, for the chat's bar and the user's statusline.
local review = require("belay.review")
local server = require("belay.server")
local session = require("belay.session")
local text = require("belay.text")
local transcript = require("belay.transcript")

local M = {}

---@return belay.Chunk
local function state()
  local asked = transcript.approval(session.transcript)
  if asked then
    return { asked.data.choices and "needs an answer" or "needs approval", "BelayWarning" }
  elseif session.transcript.running then
    return { "working", "BelayAccent" }
  elseif session.status.problem then
    return { "needs setup", "BelayWarning" }
  end
  return { server.client and "ready" or "not running", "BelayDim" }
end

---@param tokens integer
---@return string
local function short(tokens)
  return tokens < 1000 and tostring(tokens) or (("%.1fk"):format(tokens / 1000):gsub("%.0k", "k"))
end

---@return string[]
local function figures()
  local status, parts = session.status, {}
  if (status.contextTokens or 0) > 0 then
    local window = status.contextWindow and "/" .. short(status.contextWindow) or " tokens"
    table.insert(parts, short(status.contextTokens) .. window)
  end
  local total = vim.tbl_get(status, "totals", "session") or {}
  if total.cost then
    local cost = (total.cost < 1 and "$%.3f" or "$%.2f"):format(total.cost)
    table.insert(parts, total.unpriced > 0 and cost .. "+" or cost)
  end
  return parts
end

---@return string
function M.line()
  if not session.id then
    return ""
  end
  local parts = vim.list_extend({ "belay: " .. state()[1] }, figures())
  local queued, hunks = vim.tbl_count(session.transcript.queue), review.count()
  table.insert(parts, queued > 0 and queued .. " queued" or nil)
  table.insert(parts, hunks > 0 and hunks .. " to review" or nil)
  return table.concat(parts, " · ")
end

---@return string
function M.winbar()
  local parts = { session.status.model }
  table.insert(parts, session.status.mode)
  local facts = table.concat(vim.list_extend(parts, figures()), " · ")
  return text.bar({ { " belay ", "BelayTool" }, state(), { "  " } })
    .. "%=%<"
    .. text.bar({ { facts .. " ", "BelayDim" } })
end

return M
