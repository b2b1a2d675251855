//! Service traits and hook points: the only way in which plugins, and fronts, meet.

/// Names seams, for `belay config` and for errors.
macro_rules! seam {
    ($($seam:ty => $name:literal),* $(,)?) => {$(
        impl belay_kernel::Seam for $seam {
            const NAME: &'static str = $name;
        }
    )*};
}

pub mod json_lines;
pub mod lsp_wire;

mod agent;
mod changes;
mod checkup;
mod code;
mod command;
mod config;
mod credentials;
mod diagnostics;
mod documents;
mod elsewhere;
mod fold;
mod fs;
mod hooks;
mod image;
mod memory;
mod mention;
mod model;
mod offer;
mod past;
mod pipes;
mod preset;
mod process;
mod review;
mod sandbox;
mod session;
mod side;
mod skill;
mod snapshot;
mod store;
mod subagent;
mod symbols;
mod tool;
mod user_scripts;
mod web;
mod witness;
mod workspace;

pub use agent::*;
pub use async_trait::async_trait;
pub use belay_session::{Draft, codes};
pub use changes::*;
pub use checkup::*;
pub use code::*;
pub use command::*;
pub use config::*;
pub use credentials::*;
pub use diagnostics::*;
pub use documents::*;
pub use elsewhere::*;
pub use fold::{Fold, FoldSpec};
pub use fs::*;
pub use hooks::*;
pub use image::*;
pub use memory::*;
pub use mention::*;
pub use model::*;
pub use offer::*;
pub use past::*;
pub use pipes::*;
pub use preset::*;
pub use process::*;
pub use review::*;
pub use sandbox::*;
pub use session::*;
pub use side::*;
pub use skill::*;
pub use snapshot::Snapshot;
pub use store::*;
pub use subagent::*;
pub use symbols::*;
pub use tokio_util::sync::CancellationToken;
pub use tool::*;
pub use user_scripts::*;
pub use web::*;
pub use witness::*;
pub use workspace::*;
