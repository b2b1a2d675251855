//! Anthropic's Messages.

pub mod decode;
pub mod encode;
