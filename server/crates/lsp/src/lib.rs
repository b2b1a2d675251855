//! The editor front: the only crate that serves LSP.
//!
//! Bytes become messages in `frame`. `transport` puts them, in order, on one channel: `agent/*`
//! directly, and standard methods by way of tower-lsp and `standard`. `front` takes them off, and
//! is the one owner of all state.

mod actions;
mod agent;
mod announced;
mod approvals;
mod buffers;
mod chat;
mod config_file;
mod documents;
mod findings;
mod folders;
mod frame;
mod front;
mod handle;
mod outbox;
mod publisher;
mod results;
mod review;
mod sessions;
mod standard;
mod transport;
mod trust;
mod typed;

pub use config_file::ConfigLanguage;
pub use folders::Setup;
// For the fuzz target.
#[doc(hidden)]
pub use frame::{Frame, Frames};
pub use transport::{Ending, serve};

use belay_seams::lsp_wire::{position, uri};
use tower_lsp_server::jsonrpc::{Error, ErrorCode};

/// LSP's `RequestFailed`: the request was well formed, and the message says why it failed.
fn failed(message: impl ToString) -> Error {
    Error {
        code: ErrorCode::from(-32803),
        message: message.to_string().into(),
        data: None,
    }
}
