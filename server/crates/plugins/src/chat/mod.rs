//! The Chat Completions dialect, as DeepSeek, OpenAI and compatible servers speak it.

mod decode;
mod encode;

use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result};
use belay_protocol::RequestHeader;
use belay_seams::{Decoder, Dialect};
use belay_session::Encoder;

pub struct Chat;

impl Plugin for Chat {
    const ID: &str = "chat";
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.add::<dyn Dialect>(Self::ID, Arc::new(Chat));
        Ok(())
    }
}

impl Dialect for Chat {
    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        key.map(|key| ("authorization", format!("Bearer {key}")))
            .into_iter()
            .collect()
    }

    fn encoder(&self, header: &RequestHeader) -> Box<dyn Encoder> {
        Box::new(encode::ChatEncoder(header.clone()))
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::ChatDecoder>::default()
    }
}
