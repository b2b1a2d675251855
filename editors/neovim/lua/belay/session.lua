-- The session in view: opens it from its tail, follows its events, and sends it messages.
local buffers = require("belay.buffers")
local markdown = require("belay.markdown")
local messages = require("belay.messages")
local server = require("belay.server")
local transcript = require("belay.transcript")

local M = {}

---Events read on opening. Scrolling to the top doubles it.
local TAIL = 500

---@type string?
M.id = nil
M.transcript = transcript.new()
---Whether the log has events ahead of the transcript.
M.truncated = false
---The answer to `agent/status`.
---@type table
M.status = {}
---The slash commands, as last listed.
---@type table[]
M.commands = {}
---The workspace, which relative paths start from.
M.root = vim.fn.getcwd()
---Set by the chat.
---@type fun()
M.changed = function() end

---@class belay.Opening
---@field id? string
---@field held belay.Event[] Live events that came ahead of the tail.

---@type belay.Opening?
local opening
---What waits for a session.
---@type { run: fun(id: string), failed: belay.Failed }[]
local waiting = {}
local limit = TAIL
---The server's folder when the session was opened.
---@type string?
local folder

local function refresh_status()
  local id = M.id
  server.request("agent/status", { sessionId = id }, function(status)
    if id == M.id then
      M.status = status
      M.changed()
    end
  end, function() end)
end

---@param failure? string
local function settle(failure)
  local jobs = waiting
  opening, waiting = nil, {}
  if failure then
    messages.warn(failure)
  end
  for _, job in ipairs(jobs) do
    if failure then
      job.failed(failure)
    else
      M.with(job.run, job.failed)
    end
  end
  M.changed()
end

---Where the first whole step of a tail begins.
---@param events belay.Event[]
---@return integer?
local function first_whole(events)
  for index, event in ipairs(events) do
    if event.seq == 1 or event.type == "turn/start" or event.type == "step/start" then
      return index
    end
  end
end

---@param id string
---@param count? integer
---@param otherwise? fun() Runs in place of a failure.
function M.open(id, count, otherwise)
  local this = { id = id, held = {} }
  opening, count = this, count or TAIL
  local function ask(method, params, done)
    server.request(method, vim.tbl_extend("error", { sessionId = id }, params), function(result)
      if opening == this then
        done(result)
      end
    end, function(message)
      if opening == this then
        (otherwise or settle)(message)
      end
    end)
  end
  local function show(status, events, first)
    if M.id and M.id ~= id and not M.transcript.running then
      server.request("agent/closeSession", { sessionId = M.id })
    end
    M.id, M.transcript, M.status, M.truncated = id, transcript.new(), status, events[first].seq > 1
    limit, folder = count, server.folder
    -- These may be older than the tail.
    for _, queued in ipairs(status.queued) do
      M.transcript.queue[queued.id] = not queued.source and queued or nil
    end
    for _, event in ipairs(vim.list_extend(vim.list_slice(events, first), this.held)) do
      transcript.apply(M.transcript, event)
    end
    settle()
  end
  vim.schedule(markdown.preload)
  ask("agent/openSession", {}, function(opened)
    ask("agent/readEvents", { limit = 1 }, function(start)
      M.root = start.events[1].data.workspace
    end)
    ask("agent/listCommands", {}, function(list)
      M.commands = list.commands
    end)
    ask("agent/status", {}, function(status)
      ask("agent/readEvents", { before = opened.lastSeq + 1, limit = count }, function(tail)
        local first = first_whole(tail.events)
        if first then
          show(status, tail.events, first)
        else
          M.open(id, count * 2, otherwise)
        end
      end)
    end)
  end)
end

function M.load_earlier()
  if M.id and M.truncated and not opening then
    M.open(M.id, limit * 2)
  end
end

local function create()
  opening = { held = {} }
  server.request("agent/newSession", {}, function(new)
    M.open(new.sessionId)
  end, settle)
end

---Runs `job` once a session is open. The first one is new, unless the last one was left empty.
---@param job fun(id: string)
---@param failed? belay.Failed Runs after the user has been told.
function M.with(job, failed)
  if M.id and server.client and not opening then
    return job(M.id)
  end
  table.insert(waiting, { run = job, failed = failed or function() end })
  if opening then
    return
  elseif M.id then
    return M.open(M.id)
  end
  opening = { held = {} }
  server.request("agent/listSessions", {}, function(list)
    local last = list.sessions[1]
    if last and last.title == "" then
      M.open(last.id, nil, create)
    else
      create()
    end
  end, settle)
end

---Opens the most recent session that has a message, or the one whose id begins with `prefix`.
---@param prefix string
function M.resume(prefix)
  opening = { held = {} }
  server.request("agent/listSessions", {}, function(list)
    local found = vim.iter(list.sessions):find(function(it)
      return vim.startswith(it.id, prefix) and (prefix ~= "" or it.title ~= "")
    end)
    if found then
      M.open(found.id)
    else
      settle("This workspace has no such session. :Belay sessions lists them.")
    end
  end, settle)
end

---@param name? string
---@return table?
function M.command(name)
  return vim.iter(M.commands):find(function(it)
    return it.name == name
  end)
end

---@param done fun(commands: table[])
function M.list_commands(done)
  M.with(function(id)
    server.request("agent/listCommands", { sessionId = id }, function(list)
      M.commands = list.commands
      done(list.commands)
    end)
  end)
end

---Runs `job` once the commands are listed, unless `name` is known already. Later messages wait for it.
---@param name string
---@param job fun()
function M.with_command(name, job)
  M.with(function(id)
    if M.command(name) then
      return job()
    end
    local hold = { held = {} }
    local function release(failure)
      if opening == hold then
        settle(failure)
      end
    end
    opening = hold
    table.insert(waiting, 1, { run = job, failed = function() end })
    server.request("agent/listCommands", { sessionId = id }, function(list)
      M.commands = list.commands
      release()
    end, release)
  end)
end

---Sent as a request, so that the caller learns of a message that did not arrive.
---@param method "agent/followUp"|"agent/steer"
---@param text string
---@param attachments? table[]
---@param failed? fun()
function M.send(method, text, attachments, failed)
  failed = failed or function() end
  messages.clear()
  M.with(function(id)
    -- A command may change the session, so the next message waits for its answer.
    -- Its shape decides, since the list of commands may not have come yet.
    local hold = text:match("^%s*/%S") and { held = {} }
    local function release()
      if hold and opening == hold then
        settle()
      end
    end
    opening = hold
    buffers.sync()
    server.request(method, { sessionId = id, text = text, attachments = attachments }, release, function(message)
      messages.warn(message)
      failed()
      release()
    end)
  end, failed)
end

function M.cancel()
  local function cancel(id)
    server.request("agent/cancel", { sessionId = id })
  end
  if M.id and server.client then
    cancel(M.id)
  end
  -- A message that is still on its way must not start a turn either.
  if opening then
    M.with(cancel)
  end
end

server.handlers["agent/events"] = function(params)
  local seen = {}
  for _, event in ipairs(params.events) do
    seen[event.type] = true
    if opening and opening.id == params.sessionId then
      table.insert(opening.held, event)
    end
    if params.sessionId == M.id then
      transcript.apply(M.transcript, event)
    end
  end
  if seen["tool/result"] or seen["review/revert"] then
    buffers.reload()
  end
  if params.sessionId ~= M.id then
    if seen["approval/asked"] then
      messages.warn("Another session waits for approval. See :Belay sessions.")
    end
    return
  end
  if seen["step/end"] or seen["turn/end"] or seen["session/set"] or seen["surface/replace"] then
    refresh_status()
  end
  if seen["approval/asked"] and not messages.shown() then
    local asked = transcript.approval(M.transcript)
    local question = asked and asked.data.choices
    messages.flash(question and "a question waits; see :Belay approve" or "waiting for approval; see :Belay diff")
  elseif seen["turn/end"] and not messages.shown() then
    messages.flash("the turn has ended; see :Belay")
  end
  M.changed()
end

server.handlers["agent/switchSession"] = function(params)
  M.open(params.sessionId)
end

table.insert(server.on_stop, function(again)
  M.transcript.running = false
  if folder ~= server.folder then
    M.id, M.transcript, M.truncated = nil, transcript.new(), false
  elseif again and M.id then
    M.open(M.id, limit)
  end
  M.changed()
end)

return M
