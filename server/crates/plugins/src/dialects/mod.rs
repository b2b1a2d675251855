//! The three wire formats, a plugin each. `encoding` and `decoding` hold what they share.

mod chat;
mod decoding;
mod encoding;
mod messages;
mod responses;

use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result};
use belay_protocol::RequestHeader;
use belay_seams::{Decoder, Dialect, Store};
use belay_session::Encoder;

macro_rules! dialect {
    ($plugin:ident, $id:literal, $path:literal, $headers:ident, $limit:expr, $encoder:ty, $decoder:ty) => {
        pub struct $plugin;

        impl Plugin for $plugin {
            const ID: &str = $id;
            type Config = NoConfig;

            fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
                cx.add::<dyn Dialect>(Self::ID, Arc::new(Self));
                Ok(())
            }
        }

        impl Dialect for $plugin {
            fn path(&self) -> &'static str {
                $path
            }

            fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
                $headers(key)
            }

            fn default_limit(&self) -> Option<u64> {
                $limit
            }

            fn encoder(&self, header: &RequestHeader, store: Arc<dyn Store>) -> Box<dyn Encoder> {
                let header = header.clone();
                Box::new(<$encoder>::new(encoding::Target { header, store }))
            }

            fn decoder(&self) -> Box<dyn Decoder> {
                Box::<$decoder>::default()
            }
        }
    };
}

dialect!(
    Chat,
    "chat",
    "chat/completions",
    bearer,
    None,
    chat::encode::ChatEncoder,
    chat::decode::ChatDecoder
);
dialect!(
    Responses,
    "responses",
    "responses",
    bearer,
    None,
    responses::encode::ResponsesEncoder,
    responses::decode::ResponsesDecoder
);
dialect!(
    Messages,
    "messages",
    "messages",
    anthropic,
    Some(messages::encode::MAX_TOKENS),
    messages::encode::MessagesEncoder,
    messages::decode::MessagesDecoder
);

fn bearer(key: Option<&str>) -> Vec<(&'static str, String)> {
    Vec::from_iter(key.map(|key| ("authorization", format!("Bearer {key}"))))
}

fn anthropic(key: Option<&str>) -> Vec<(&'static str, String)> {
    let key = key.map(|key| ("x-api-key", key.into()));
    key.into_iter()
        .chain([("anthropic-version", "2023-06-01".into())])
        .collect()
}
