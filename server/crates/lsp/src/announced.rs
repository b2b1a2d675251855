//! What the client said about itself in `initialize`.

use serde_json::Value;
use tower_lsp_server::gen_lsp_types::InitializeParams;

use crate::position::Encoding;

#[derive(Clone, Default)]
pub struct Announced {
    /// Such as `helix` or `Neovim`; empty if it gave none.
    pub name: String,
    /// It renders events itself, and reloads clean buffers after a tool's result.
    pub agent: bool,
    pub encoding: Encoding,
    capabilities: Value,
}

impl Announced {
    pub fn new(params: &InitializeParams) -> Self {
        let capabilities = serde_json::to_value(&params.capabilities).unwrap_or_default();
        let offered = capabilities["general"]["positionEncodings"].as_array();
        let mut offered = offered.into_iter().flatten().filter_map(Value::as_str);
        let agent = &capabilities["experimental"]["agent"];
        Self {
            name: (params.client_info.as_ref()).map_or_else(String::new, |info| info.name.clone()),
            agent: !matches!(agent, Value::Null | Value::Bool(false)),
            encoding: offered.find_map(Encoding::named).unwrap_or_default(),
            capabilities,
        }
    }

    /// Whether the capability at a JSON pointer, such as `/window/workDoneProgress`, is `true`.
    pub fn can(&self, pointer: &str) -> bool {
        self.capabilities.pointer(pointer) == Some(&Value::Bool(true))
    }

    /// What to name in an edit that must apply only to a document at `version`. Neovim does not
    /// check version 0. It refuses an edit older than its buffer, and its next version is over 1.
    pub fn checked_version(&self, version: i32) -> i32 {
        match self.name.as_str() {
            "Neovim" => version.max(1),
            _ => version,
        }
    }

    pub fn is_helix(&self) -> bool {
        self.name.eq_ignore_ascii_case("helix")
    }
}
