//! The plugin tree. It knows services, hooks, effects and config, and nothing of agents.
//!
//! A [`Plugin`] registers things under [`Seam`]s while it mounts. Users of those things look them
//! up in a [`View`], an immutable snapshot of a [`Scope`]. Holding a view keeps its plugins from
//! being undone, which is how unloading drains the calls in flight.

mod config;
mod error;
mod keys;
mod mount;
mod order;
mod origin;
mod plugin;
mod scope;
mod view;

pub use config::{Config, Setting};
pub use error::{Error, Result};
pub use keys::{ANY_NAME, Key};
pub use mount::Mount;
pub use origin::{Origin, Place};
pub use plugin::{NoConfig, Plugin, Spec};
pub use scope::{Report, Scope, State};
pub use view::{Order, Registered, Seam, View};

#[cfg(test)]
mod tests;
