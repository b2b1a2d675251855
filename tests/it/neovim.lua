-- Asks a question through Neovim's own LSP client, steers at the first chunk, and prints what it saw.
-- The one argument is the path of the belay binary.

local DEADLINE_MS = 60000

---@type {seq: integer, type: string, data: table}[]
local events = {}
---@type integer?
local status

---@param line string
local function say(line)
  io.stdout:write(line, "\n")
  io.stdout:flush()
end

--- Waits for an event of this type, and returns its data.
---@param type string
---@param kind string? The `kind` that its data must have.
---@return table
local function await(type, kind)
  local found
  local came = vim.wait(DEADLINE_MS, function()
    found = vim.iter(events):find(function(event)
      return event.type == type and (not kind or event.data.kind == kind)
    end)
    return found ~= nil
  end, 5)
  assert(came, "no " .. type .. " among " .. vim.inspect(events))
  return found.data
end

vim.cmd.edit("a.txt")
local id = vim.lsp.start({
  name = "belay",
  cmd = { arg[1], "--stdio" },
  root_dir = vim.fn.getcwd(),
  capabilities = { experimental = { agent = { version = 1 } } },
  handlers = {
    ["agent/events"] = function(_, params)
      vim.list_extend(events, params.events)
    end,
  },
  on_exit = function(code)
    status = code
  end,
})
local client = assert(vim.lsp.get_client_by_id(id))
assert(vim.wait(DEADLINE_MS, function()
  return client.initialized == true
end, 5))

local answer = assert(client:request_sync("agent/newSession", vim.empty_dict(), DEADLINE_MS))
local session = assert(answer.result, vim.inspect(answer.err)).sessionId
client:notify("agent/followUp", { sessionId = session, text = "What does a.txt say?" })
await("assistant/chunk")
client:notify("agent/steer", { sessionId = session, text = "In French." })
await("inbox/add", "steer")
say("steered")

local reason = await("turn/end").reason
local text = ""
for seq, event in ipairs(events) do
  assert(event.seq == seq, "the events have a gap or a duplicate")
  if event.type == "assistant/chunk" then
    text = text .. event.data.text
  end
end
say(text)
say(reason)

client:stop()
assert(vim.wait(DEADLINE_MS, function()
  return status ~= nil
end, 5))
say("exit " .. status)
