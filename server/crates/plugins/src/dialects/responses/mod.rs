//! OpenAI's Responses, with nothing stored on the server.

pub mod decode;
pub mod encode;
