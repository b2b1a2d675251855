//! The wire types of belay: the events of the log and the `agent/*` methods. No logic lives here.

/// Gives each item the derives that every wire type needs.
macro_rules! wire {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema, ts_rs::TS)]
        $item
    )*};
}

mod event;
#[cfg(test)]
mod generate;
mod inbox;
mod methods;
mod model;
pub mod plugin;
mod review;
mod side;
mod subagent;
mod tool;
mod usage;

pub use event::*;
pub use inbox::*;
pub use methods::*;
pub use model::*;
pub use review::*;
pub use side::*;
pub use subagent::*;
pub use tool::*;
pub use usage::*;

/// The version that `initialize` announces under `capabilities.experimental.agent`.
pub const PROTOCOL_VERSION: u32 = 1;

/// An event's place in its session, from 1 and without gaps.
pub type Seq = u64;
