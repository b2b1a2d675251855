//! What both ends of an LSP connection need: the editor front is a server, and the `lsp` plugin a client.

pub mod frame;
pub mod position;
pub mod uri;
