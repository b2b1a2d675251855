-- The options and their defaults.
local M = {}

---@class belay.Options
---@field cmd? string[] The program and its global options, without `--stdio`.
---@field width? number The chat's columns, or below 1 its share of the screen.
---@field side? "left"|"right"
---@field keys? table<string, string|false> Keys in belay's own windows, by action.

-- `belay setup neovim` writes that module when belay is not on PATH.
local installed, program = pcall(require, "belay.program")

local defaults = {
  cmd = { installed and vim.fn.executable("belay") == 0 and program or "belay" },
  width = 0.4,
  side = "right",
  keys = {
    send = "<C-s>",
    steer = "<C-t>",
    cancel = "<C-c>",
    open = "<CR>",
    fold = "<Tab>",
    diff = "gd",
    approve = "ga",
    always = "gA",
    reject = "gr",
    drop = "dd",
    back = "gb",
    close = "q",
    help = "g?",
  },
}

M.options = defaults

---@param given table
---@param known table
local function refuse_unknown(given, known)
  for name in pairs(given) do
    if known[name] == nil then
      local names = vim.fn.sort(vim.tbl_keys(known))
      error(("belay: setup() knows no `%s`; choose from %s"):format(name, table.concat(names, ", ")), 0)
    end
  end
end

---@param options belay.Options
function M.set(options)
  refuse_unknown(options, defaults)
  vim.validate("cmd", options.cmd, function(cmd)
    return vim.islist(cmd) and type(cmd[1]) == "string"
  end, true, 'a list such as { "belay" }')
  vim.validate("width", options.width, function(width)
    return type(width) == "number" and width > 0
  end, true, "a number above 0")
  vim.validate("side", options.side, function(side)
    return side == "left" or side == "right"
  end, true, '"left" or "right"')
  vim.validate("keys", options.keys, "table", true)
  refuse_unknown(options.keys or {}, defaults.keys)
  M.options = vim.tbl_deep_extend("force", defaults, options)
end

---Binds actions in one of belay's buffers, each to the key that the options give it.
---@param buf integer
---@param modes string|string[]
---@param actions table<string, fun()>
function M.bind(buf, modes, actions)
  for name, action in pairs(actions) do
    local key = M.options.keys[name]
    if key then
      vim.keymap.set(modes, key, action, { buffer = buf, nowait = true, desc = "belay: " .. name })
    end
  end
end

---Names the keys of some actions, leaving out those that are unbound.
---@param ... [string, string] An action and its label.
---@return belay.Chunk[]
function M.hints(...)
  local chunks = {}
  for _, hint in ipairs({ ... }) do
    local key = M.options.keys[hint[1]]
    if key then
      local short = key:gsub("^<C%-(%a)>$", function(letter)
        return "^" .. letter:upper()
      end)
      vim.list_extend(chunks, { { short, "BelayKey" }, { " " .. hint[2] .. "  ", "BelayDim" } })
    end
  end
  return chunks
end

return M
