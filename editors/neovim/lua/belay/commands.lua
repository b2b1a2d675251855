-- `:Belay` and its completion. A word that is not listed here is one of the server's slash commands.
local approval = require("belay.approval")
local buffers = require("belay.buffers")
local chat = require("belay.chat")
local messages = require("belay.messages")
local prompt = require("belay.prompt")
local review = require("belay.review")
local server = require("belay.server")
local session = require("belay.session")
local text = require("belay.text")

local M = {}

---@alias belay.Call vim.api.keyset.create_user_command.command_args

---Attaches the range as it reads now, or without one the whole file.
---@param call belay.Call
local function attach(call)
  local attachment = { path = buffers.is_file(0) and vim.api.nvim_buf_get_name(0) or nil }
  if call.range > 0 then
    attachment.startLine, attachment.endLine = call.line1, call.line2
  end
  if call.range > 0 or not attachment.path then
    local lines = vim.api.nvim_buf_get_lines(0, (attachment.startLine or 1) - 1, attachment.endLine or -1, false)
    attachment.text = table.concat(lines, "\n") .. "\n"
  end
  table.insert(prompt.attachments, attachment)
end

---@param method "agent/followUp"|"agent/steer"
local function sender(method)
  return function(argument, call)
    if call.range > 0 then
      attach(call)
    end
    if argument == "" and (call.range > 0 or not prompt.draft():find("%S")) then
      chat.focus()
    else
      chat.send(method, argument)
    end
  end
end

---@param method "agent/keep"|"agent/revert"
local function decider(method)
  return function(reason, call)
    review.decide(method, call.bang and 1 or call.line1, call.bang and math.huge or call.line2, reason)
  end
end

local SCOPES = { "once", "session", "always" }

---@type table<string, fun(argument: string, call: belay.Call)>
local commands = {
  toggle = chat.toggle,
  chat = chat.focus,
  send = sender("agent/followUp"),
  steer = sender("agent/steer"),
  cancel = session.cancel,
  attach = function(_, call)
    attach(call)
    chat.focus()
  end,
  diagnostics = function(_, call)
    local name, lines = vim.fn.expand("%:~:."), {}
    for _, it in ipairs(buffers.diagnostics(0)) do
      if call.range == 0 or (it.lnum < call.line2 and it.end_lnum + 1 >= call.line1) then
        local severity = vim.diagnostic.severity[it.severity]:lower()
        table.insert(lines, ("%s:%d:%d: %s: %s"):format(name, it.lnum + 1, it.col + 1, severity, it.message))
      end
    end
    if #lines == 0 then
      return messages.flash("no diagnostics here")
    end
    table.insert(lines, 1, ("%s in %s"):format(text.counted(#lines, "diagnostic"), name))
    table.insert(prompt.attachments, { text = table.concat(lines, "\n") })
    chat.focus()
  end,
  approve = function(scope)
    if scope ~= "" and not vim.list_contains(SCOPES, scope) then
      return messages.warn(":Belay approve takes once, session or always.")
    end
    approval.decide(scope ~= "" and scope or "once")
  end,
  reject = function(message)
    approval.decide("reject", message)
  end,
  diff = approval.show_waiting,
  next = function()
    review.jump(1)
  end,
  previous = function()
    review.jump(-1)
  end,
  review = review.list,
  keep = decider("agent/keep"),
  revert = decider("agent/revert"),
  ["keep-turn"] = function(reason)
    review.decide_turn("agent/keep", reason)
  end,
  ["revert-turn"] = function(reason)
    review.decide_turn("agent/revert", reason)
  end,
  resume = function(prefix)
    chat.open()
    session.resume(prefix)
  end,
  new = function(preset)
    chat.send("agent/followUp", "/new " .. preset)
  end,
  restart = function()
    messages.clear()
    server.restart()
  end,
}

---These ask for their argument. Any other has something to say without one.
local PICKERS = { "sessions", "model", "mode", "fork", "rewind", "request" }

---@param name string
local function pick(name)
  session.list_commands(function()
    local command = session.command(name) or { choices = {} }
    if #command.choices == 0 then
      return session.send("agent/followUp", "/" .. name)
    end
    vim.ui.select(command.choices, {
      prompt = command.description,
      kind = "belay." .. name,
      format_item = function(choice)
        return text.one_line(("%s  %s%s"):format(choice.value, choice.detail, choice.current and " (current)" or ""))
      end,
    }, function(choice)
      if choice then
        session.send("agent/followUp", ("/%s %s"):format(name, choice.value))
      end
    end)
  end)
end

---`:Belay mode ask` holds for a message that is sent right after it.
---@param name string
---@param argument string
local function slash(name, argument)
  chat.open()
  session.with_command(name, function()
    if not session.command(name) then
      messages.warn(("There is no :Belay %s. To ask the agent, use :Belay send TEXT."):format(name))
    elseif argument == "" and vim.list_contains(PICKERS, name) then
      pick(name)
    else
      session.send("agent/followUp", vim.trim(("/%s %s"):format(name, argument)))
    end
  end)
end

---@param call belay.Call
function M.run(call)
  local name, argument = call.args:match("^(%S*)%s*(.*)$")
  if name == "" then
    name = call.range > 0 and "attach" or "toggle"
  end
  if commands[name] then
    commands[name](argument, call)
  else
    slash(name, argument)
  end
end

---@param lead string
---@param line string The command line up to the cursor.
---@return string[]
function M.complete(lead, line)
  local name = line:match("Bel%a*!?%s+(%S+)%s")
  local words = name == "approve" and vim.list_slice(SCOPES) or {}
  if not name then
    -- The pickers are offered before the server has listed them.
    words = vim.list_extend(vim.tbl_keys(commands), PICKERS)
  end
  for _, command in ipairs(session.commands) do
    table.insert(words, not name and command.name or nil)
    for _, choice in ipairs(command.name == name and command.choices or {}) do
      table.insert(words, choice.value)
    end
  end
  table.sort(words)
  return vim.tbl_filter(function(word)
    return vim.startswith(word, lead)
  end, vim.fn.uniq(words) --[[@as string[] ]])
end

return M
