//! Helpers that several plugins use. None of them is a plugin, or knows one.

pub mod briefing;
pub mod capture;
pub mod check_command;
pub mod disk;
pub mod events;
pub mod http_client;
pub mod provider_error;
pub mod secrets;
pub mod shown;
pub mod syntax;
pub mod text;
pub mod thread_time;
pub mod watch;
pub mod wrapped_model;
