//! Pure folds over a session's events: its state, what the model sees, and what a crash left open.
//! Nothing here does I/O.

pub mod display;

mod ledger;
mod outline;
mod repair;
mod request;
mod side;
mod state;
mod surface;
mod title;
mod tokens;
mod usage;

pub use ledger::Ledger;
pub use outline::Outline;
pub use repair::{Draft, close_calls, codes, failure, repair};
pub use request::{Encoder, Extras, PLAIN_UNTIL, RequestBody, RequestCache, plain_until};
pub use side::{clip, side_body, side_header, transcript};
pub use state::{NO_PRESET, OpenCall, Queued, State};
pub use surface::{Entry, Message, Surface, user_text};
pub use title::{TITLE_KEY, Title};
pub use tokens::{Scale, header_size};
pub use usage::{
    add_total, add_usage, dollars_text, spent_since, tokens_text, total_text, totals_text,
};

#[cfg(test)]
mod tests;
