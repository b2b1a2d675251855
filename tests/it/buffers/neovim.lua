-- Types into a.txt without saving, runs one turn, and saves. A second keystroke comes just ahead of the
-- agent's first edit. The one argument is the path of the belay binary.

local DEADLINE_MS = 60000
local ended, raced = false, false

vim.cmd.edit("a.txt")
local buffer = vim.api.nvim_get_current_buf()
vim.api.nvim_buf_set_text(buffer, 0, 0, 0, 0, { "typed " })

-- The server starts only now, so the buffer is unsaved at version 0.
local id = vim.lsp.start({
  name = "belay",
  cmd = { arg[1], "--stdio" },
  root_dir = vim.fn.getcwd(),
  handlers = {
    ["agent/events"] = function(_, params)
      for _, event in ipairs(params.events) do
        ended = ended or event.type == "turn/end"
      end
    end,
    ["workspace/applyEdit"] = function(...)
      if not raced then
        raced = true
        vim.api.nvim_buf_set_lines(buffer, 0, 0, true, { "raced" })
      end
      return vim.lsp.handlers["workspace/applyEdit"](...)
    end,
  },
})
local client = assert(vim.lsp.get_client_by_id(id))
assert(vim.wait(DEADLINE_MS, function()
  return client.initialized == true
end, 5))

local answer = assert(client:request_sync("agent/newSession", vim.empty_dict(), DEADLINE_MS))
client:notify("agent/followUp", { sessionId = answer.result.sessionId, text = "Go." })
assert(vim.wait(DEADLINE_MS, function()
  return ended
end, 5))
vim.cmd.write()
