//! Chat Completions, as DeepSeek, Gemini, OpenRouter and most other servers speak it.

pub mod decode;
pub mod encode;
