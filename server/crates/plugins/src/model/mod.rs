//! Reaches a model over HTTP, at whichever provider and in whichever dialect the route names.

mod adapted;
mod catalogue;
mod checkup;
mod client;
mod command;
mod directory;
pub mod http;
mod server;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use belay_kernel::{Mount, Plugin, Result, seams};
use belay_protocol::{FailureKind, Feature, Route, Seq};
use belay_seams::*;
use belay_session::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::events;
use crate::provider_error::CHECK_KEY;
pub use command::KEY as MODEL_KEY;
use directory::Directory;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// `PROVIDER/NAME`, or with `base_url` the model's name on that server.
    name: Option<String>,
    /// The address of a server of your own choice, which usually ends in `/v1`.
    base_url: Option<String>,
    /// Sent to `base_url`, and nowhere else.
    api_key: Option<Secret>,
    /// The dialect that `base_url` speaks.
    api: String,
    /// The model's window, in tokens.
    context_window: Option<u64>,
    /// The model's prices, in US dollars for a million tokens.
    prices: Option<Prices>,
    /// Whether the model takes images.
    images: Option<bool>,
    /// More fields for the request body, such as `temperature`.
    params: Map<String, Value>,
    /// Certificates in PEM form, trusted beside the system's. A relative path starts at the user's config.
    ca_file: Option<PathBuf>,
    /// More providers, and changes to the built-in ones.
    providers: BTreeMap<String, catalogue::Provider>,
    /// More models and changes to the built-in ones, each under `PROVIDER/NAME`.
    catalogue: BTreeMap<String, catalogue::Entry>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: None,
            base_url: None,
            api_key: None,
            api: "chat".into(),
            context_window: None,
            prices: None,
            images: None,
            params: Map::new(),
            ca_file: None,
            providers: BTreeMap::new(),
            catalogue: BTreeMap::new(),
        }
    }
}

pub struct HttpModel;

impl Plugin for HttpModel {
    const ID: &str = "model";
    const PROVIDES: &[&str] = seams![dyn Model];
    const NEEDS: &[&str] = seams![dyn Credentials, Workspace];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        let credentials = cx.need::<dyn Credentials>()?;
        config
            .api_key
            .iter()
            .for_each(|key| credentials.protect(&key.0));
        for name in config.providers.values().flat_map(|it| &it.key_variable) {
            cx.add(name, Arc::new(SecretVariable));
            credentials.protect(&std::env::var(name).unwrap_or_default());
        }
        let folder = &cx.need::<Workspace>()?.config_dir;
        let client = client::Client::new(config.ca_file.as_ref().map(|file| folder.join(file)));
        let directory = Arc::new(Directory {
            config,
            credentials,
            adapted: adapted::Adapted(cx.scope()),
            scope: cx.scope(),
        });
        let command = command::ModelCommand {
            directory: directory.clone(),
        };
        cx.add::<dyn SlashCommand>("model", Arc::new(command));
        let endpoint = Arc::new(Endpoint { directory, client });
        cx.provide::<dyn Model>(endpoint.clone());
        cx.add::<dyn Checkup>(Self::ID, endpoint);
        Ok(())
    }
}

struct Endpoint {
    directory: Arc<Directory>,
    client: client::Client,
}

#[async_trait]
impl Model for Endpoint {
    fn route(&self, state: &State) -> AgentResult<Route> {
        match state.settings.get(command::KEY) {
            Some(chosen) => self.route_to(chosen),
            None => self.route_to(&self.directory.default_name()?),
        }
    }

    fn route_to(&self, name: &str) -> AgentResult<Route> {
        self.directory.route(name)
    }

    fn info(&self, route: &Route) -> ModelInfo {
        self.directory.info(route)
    }

    fn catalogue(&self) -> Vec<Listed> {
        self.directory.list()
    }

    /// A server without TLS is one's own, and those usually take no key.
    fn problem(&self, state: &State) -> Option<String> {
        let provider = match self.route(state) {
            Ok(route) => route.provider,
            Err(error) => return Some(error.to_string()),
        };
        let server = self
            .directory
            .server(&provider)
            .ok()
            .filter(|it| it.configured)?;
        let keyless = server.url.scheme() == "https" && self.directory.key(&server).ok()?.is_none();
        keyless.then(|| {
            format!("no key is set for {provider}; set BELAY_API_KEY, or `api_key` under [model] in config.toml")
        })
    }

    async fn send(&self, request: Request<'_>, deltas: Deltas<'_>) -> Result<Answer, ModelError> {
        let refused = |error: AgentError| ModelError::new(FailureKind::Refused, error.to_string());
        if adapted::is_adapted(&request.route.provider) {
            let adapter = adapted::adapter(request.view, request.route).map_err(refused)?;
            return adapter.send(request, deltas).await;
        }
        let (route, directory, bytes) = (request.route, &self.directory, request.body.start.bytes);
        let dialect = dialect(request.view, &route.api).map_err(refused)?;
        let server = directory.server(&route.provider).map_err(refused)?;
        let key = server.key(&directory.config, &*directory.credentials);
        let (key, source) = key.map_err(refused)?.unzip();
        let headers = dialect.headers(key.as_ref().map(|key| key.0.trim()));
        let url = server.join(dialect.path());
        let answer = self
            .client
            .stream(url, headers, request.body, dialect.decoder(), deltas)
            .await;
        let mut answer = answer.map_err(|mut error| {
            if error.message.ends_with(CHECK_KEY) {
                let none = if server.configured {
                    "BELAY_API_KEY"
                } else {
                    "none is set"
                };
                error.message += &format!(" ({})", source.as_deref().unwrap_or(none));
            }
            error
        })?;
        if let Some(native) = &mut answer.message.native {
            (native.provider, native.api, native.model) = (
                route.provider.clone(),
                route.api.clone(),
                route.model.clone(),
            );
        }
        warn_of_trimming(request.session, route, bytes, &answer);
        Ok(answer)
    }
}

/// Text takes about four bytes a token, so half as many tokens means that some were cut.
fn warn_of_trimming(session: &Session, route: &Route, bytes: u64, answer: &Answer) {
    #[derive(Default)]
    struct Warned(OnceLock<Seq>);
    let has = |feature| route.features.contains(&feature);
    if let Some(read) = answer.usage.map(|usage| usage.input_tokens)
        && has(Feature::TrimsPrompts)
        && !has(Feature::Images)
        && (1..bytes / 8).contains(&read)
    {
        let text = format!(
            "{} read {read} tokens of about {}, so it has probably cut the prompt. Raise its window \
             (OLLAMA_CONTEXT_LENGTH), and set `model.context_window` to the same.",
            route.provider,
            bytes / 4
        );
        session
            .local::<Warned>()
            .0
            .get_or_init(|| session.stage(events::notice::<HttpModel>(text)));
    }
}
