-- belay's highlight groups, derived from the colour scheme. A user's own definition wins.
local LINKS = {
  BelayText = "Normal",
  BelayDim = "Comment",
  BelayBorder = "NonText",
  BelayKey = "Special",
  BelayAccent = "DiagnosticInfo",
  BelayOk = "DiagnosticOk",
  BelayWarning = "DiagnosticWarn",
  BelayError = "DiagnosticError",
  BelayPath = "Underlined",
  BelayAddedSign = "Added",
  BelayRemovedSign = "Removed",
}

---@param name string
local function get(name)
  return vim.api.nvim_get_hl(0, { name = name, link = false })
end

---The background with a little of `colour` in it, so that text on it keeps its own colours.
---@param colour integer
---@param share number
---@return integer
local function tint(colour, share)
  local base, mixed = get("Normal").bg or (vim.o.background == "dark" and 0x181818 or 0xffffff), 0
  for _, unit in ipairs({ 0x10000, 0x100, 1 }) do
    local from, to = math.floor(base / unit) % 256, math.floor(colour / unit) % 256
    mixed = mixed + math.floor(from + (to - from) * share) * unit
  end
  return mixed
end

local function define()
  local dark = vim.o.background == "dark"
  local groups = {
    BelayTool = { bold = true },
    BelayUser = { bold = true },
    BelayCode = { bg = tint(0x808890, 0.13) },
    BelayAdded = { bg = tint(0x2ea043, 0.2), ctermbg = dark and 22 or 194 },
    BelayRemoved = { bg = tint(0xf85149, 0.18), ctermbg = dark and 52 or 224 },
  }
  for name, link in pairs(LINKS) do
    groups[name] = { link = link }
  end
  for name, group in pairs(groups) do
    vim.api.nvim_set_hl(0, name, vim.tbl_extend("error", group, { default = true }))
  end
end

define()
local group = vim.api.nvim_create_augroup("belay.highlights", {})
vim.api.nvim_create_autocmd("ColorScheme", { group = group, callback = define })
