-- Folds a session's events into the blocks of the chat. It touches no buffer.
local M = {}

---@class belay.Event
---@field seq integer
---@field parent? integer
---@field type string
---@field data table As in protocol-ext/generated/protocol.ts.

---@class belay.Block
---@field kind "user"|"text"|"reasoning"|"call"|"note"|"warning"|"divider"
---@field seq integer
---@field index integer Its place in the transcript.
---@field data table The data of the event that began it.
---@field parts string[] Streamed text or output.
---@field live? boolean More text may come.
---@field steered? boolean
---@field asked? belay.Event The approval that a call waits for.
---@field plan? string What a call put to the user. It stays in sight once it is decided.
---@field result? table

---@class belay.Transcript
---@field blocks belay.Block[]
---@field changed table<integer, true> Indices of the blocks to draw again.
---@field queue table<integer, table> Messages that wait, by the `seq` of their `inbox/add`.
---@field calls table<integer, belay.Block> Calls without a result, by `seq`.
---@field streams table<string, belay.Block> The reasoning and text of the current attempt.
---@field running boolean
---@field failure? string Shown if a retry follows; otherwise the turn's end says the same.
---@field last integer The last `seq` folded.

---@return belay.Transcript
function M.new()
  return { blocks = {}, changed = {}, queue = {}, calls = {}, streams = {}, running = false, last = 0 }
end

---@param self belay.Transcript
---@param kind string
---@param event belay.Event
---@param data? table
---@return belay.Block
local function add(self, kind, event, data)
  local block = { kind = kind, seq = event.seq, index = #self.blocks + 1, data = data or event.data, parts = {} }
  self.blocks[block.index], self.changed[block.index] = block, true
  return block
end

---@param self belay.Transcript
---@param kind string
---@param event belay.Event
---@return belay.Block
local function stream(self, kind, event)
  local block = self.streams[kind] or add(self, kind, event, {})
  self.streams[kind], self.changed[block.index], block.live = block, true, true
  return block
end

---@param self belay.Transcript
---@param void? boolean No message follows from the text so far.
local function end_streams(self, void)
  for _, block in pairs(self.streams) do
    block.live, block.parts, self.changed[block.index] = false, void and {} or block.parts, true
  end
  self.streams = {}
end

---Makes a handler for the events that belong to a call.
---@param update fun(call: belay.Block, event: belay.Event, self: belay.Transcript)
local function in_call(update)
  return function(self, event)
    local call = self.calls[event.parent]
    if call then
      update(call, event, self)
      self.changed[call.index] = true
    end
  end
end

local ENDINGS = {
  cancelled = "Cancelled.",
  interrupted = "The turn was cut short when belay stopped. Send a message to go on.",
  blocked = "A policy blocked the turn.",
  ["max-tokens"] = "The answer was cut off at the model's output limit.",
}

---@type table<string, fun(self: belay.Transcript, event: belay.Event)>
local on = {
  ["session/fork"] = function(self)
    self.queue = {}
  end,
  ["inbox/add"] = function(self, event)
    self.queue[event.seq] = not event.data.source and event.data or nil
  end,
  ["inbox/edit"] = function(self, event)
    (self.queue[event.data.id] or {}).text = event.data.text
  end,
  ["inbox/drop"] = function(self, event)
    self.queue[event.data.id] = nil
  end,
  ["user/message"] = function(self, event)
    local id = event.parent or 0
    if not event.data.source then
      add(self, "user", event).steered = (self.queue[id] or {}).kind == "steer"
    end
    self.queue[id] = nil
  end,
  ["turn/start"] = function(self)
    self.running = true
  end,
  -- A tail may begin in the middle of a turn.
  ["step/start"] = function(self)
    self.running = true
  end,
  ["step/end"] = function(self)
    end_streams(self)
  end,
  ["turn/end"] = function(self, event)
    local reason = event.data.reason
    self.running = false
    if reason ~= "completed" then
      local text = event.data.message or ENDINGS[reason] or "The turn failed."
      add(self, reason == "cancelled" and "note" or "warning", event, { text = text })
    end
    if event.data.usage then
      add(self, "note", event, { text = event.data.usage })
    end
  end,
  ["assistant/chunk"] = function(self, event)
    local thought = self.streams.reasoning
    if event.data.kind == "text" and thought and thought.live then
      thought.live, self.changed[thought.index] = false, true
    end
    if event.data.kind == "text" or event.data.kind == "reasoning" then
      table.insert(stream(self, event.data.kind, event).parts, event.data.text)
    end
  end,
  ["assistant/message"] = function(self, event)
    for _, kind in ipairs({ "reasoning", "text" }) do
      local whole, block = event.data[kind] or "", self.streams[kind]
      if whole ~= table.concat(block and block.parts or {}) then
        stream(self, kind, event).parts = { whole }
      end
    end
    end_streams(self)
  end,
  ["request/failed"] = function(self, event)
    self.failure = event.data.message
    end_streams(self, true)
  end,
  ["tool/call"] = function(self, event)
    self.calls[event.seq] = add(self, "call", event)
  end,
  ["approval/asked"] = function(self, event)
    local call = self.calls[event.parent]
    -- A question whose call is not in the transcript gets a card of its own.
    if not call then
      call = add(self, "call", event, { name = event.data.tool, title = event.data.title })
      self.calls[event.seq] = call
    end
    call.asked, call.plan, self.changed[call.index] = event, event.data.plan, true
  end,
  ["approval/decided"] = function(self, event)
    for _, call in pairs(self.calls) do
      if call.asked and call.asked.seq == event.data.id then
        call.asked, self.changed[call.index] = nil, true
        if call.seq == event.data.id then
          call.result, self.calls[call.seq] = { text = "", card = { summary = event.data.decision } }, nil
        end
      end
    end
  end,
  ["tool/output"] = in_call(function(call, event)
    table.insert(call.parts, event.data.text)
  end),
  ["tool/result"] = in_call(function(call, event, self)
    call.result, call.asked, self.calls[call.seq] = event.data, nil, nil
  end),
  ["hook/decision"] = function(self, event)
    if event.data.action == "retry" then
      add(self, "warning", event, { text = (self.failure and self.failure .. "\n" or "") .. event.data.reason })
      self.failure = nil
    end
  end,
  ["surface/replace"] = function(self, event)
    add(self, "divider", event)
  end,
  notice = function(self, event)
    add(self, "note", event)
  end,
}

---Skips an event that it has seen, or whose type it does not know.
---@param self belay.Transcript
---@param event belay.Event
function M.apply(self, event)
  if event.seq > self.last then
    self.last = event.seq
    if on[event.type] then
      on[event.type](self, event)
    end
  end
end

---The oldest approval that waits.
---@param self belay.Transcript
---@return belay.Event?
function M.approval(self)
  local oldest
  for _, call in pairs(self.calls) do
    if call.asked and not (oldest and oldest.seq < call.asked.seq) then
      oldest = call.asked
    end
  end
  return oldest
end

return M
