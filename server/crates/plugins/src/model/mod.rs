//! Reaches a model over HTTP, in whichever dialect the route names.

mod checkup;
mod command;
pub mod http;

use std::sync::Arc;

use belay_kernel::{Mount, Plugin, Result, seams};
use belay_protocol::{FailureKind, Route};
use belay_seams::*;
use belay_session::State;
use reqwest::Url;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The server's address, which usually ends in `/v1`.
    base_url: Option<String>,
    name: Option<String>,
    api_key: Option<Secret>,
    /// The dialect that the server speaks.
    api: String,
    /// The model's window, in tokens.
    context_window: Option<u64>,
    /// More fields for the request body, such as `temperature`.
    params: Map<String, Value>,
}

impl Default for Config {
    fn default() -> Self {
        let (api, params) = ("chat".into(), Map::new());
        Self {
            base_url: None,
            name: None,
            api_key: None,
            api,
            context_window: None,
            params,
        }
    }
}

pub struct HttpModel;

impl Plugin for HttpModel {
    const ID: &str = "model";
    const PROVIDES: &[&str] = seams![dyn Model];
    const NEEDS: &[&str] = seams![dyn Credentials];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        let credentials = cx.need::<dyn Credentials>()?;
        config
            .api_key
            .iter()
            .for_each(|key| credentials.protect(&key.0));
        let command = command::ModelCommand {
            configured: config.name.clone(),
            server: config.base_url.clone().unwrap_or_default(),
        };
        cx.add::<dyn SlashCommand>("model", Arc::new(command));
        let endpoint = Arc::new(Endpoint {
            credentials,
            config,
            client: http::Client::default(),
        });
        cx.provide::<dyn Model>(endpoint.clone());
        cx.add::<dyn Checkup>(Self::ID, endpoint);
        Ok(())
    }
}

struct Endpoint {
    credentials: Arc<dyn Credentials>,
    config: Config,
    client: http::Client,
}

impl Endpoint {
    fn key(&self, provider: &str) -> AgentResult<Option<Secret>> {
        match &self.config.api_key {
            Some(key) => Ok(Some(key.clone())),
            None => self.credentials.key(provider),
        }
    }

    fn base_url(&self) -> AgentResult<Url> {
        let text = self
            .config
            .base_url
            .as_deref()
            .ok_or_else(|| AgentError::Setup(NO_MODEL.into()))?;
        let url = Url::parse(text.trim())
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        url.ok_or_else(|| {
            AgentError::Setup(format!(
                "`model.base_url` (BELAY_BASE_URL) is `{text}`; it must begin with http:// or https://"
            ))
        })
    }
}

const NO_MODEL: &str = "no model is set up; set BELAY_BASE_URL (such as https://api.deepseek.com/v1), \
    BELAY_MODEL and BELAY_API_KEY, or `base_url`, `name` and `api_key` under [model] in config.toml";

#[async_trait]
impl Model for Endpoint {
    fn route(&self, state: &State) -> AgentResult<Route> {
        self.base_url()?;
        let unnamed =
            || AgentError::Setup("no model is named; set BELAY_MODEL, or `model.name`".into());
        let chosen = state.settings.get(command::KEY);
        self.route_to(chosen.or(self.config.name.as_ref()).ok_or_else(unnamed)?)
    }

    fn route_to(&self, name: &str) -> AgentResult<Route> {
        let provider = self.base_url()?.host_str().unwrap_or_default().to_owned();
        self.key(&provider)?;
        Ok(Route {
            provider,
            api: self.config.api.clone(),
            model: name.into(),
            params: self.config.params.clone(),
        })
    }

    /// The configured window is that of the configured model.
    fn info(&self, route: &Route) -> ModelInfo {
        let configured = self.config.name.as_ref() == Some(&route.model);
        ModelInfo {
            context_window: self.config.context_window.filter(|_| configured),
            ..ModelInfo::default()
        }
    }

    /// A server without TLS is one's own, and those usually take no key.
    fn problem(&self, state: &State) -> Option<String> {
        let provider = match self.route(state) {
            Ok(route) => route.provider,
            Err(error) => return Some(error.to_string()),
        };
        let keyless =
            self.base_url().ok()?.scheme() == "https" && self.key(&provider).ok()?.is_none();
        keyless.then(|| {
            format!("no key is set for {provider}; set BELAY_API_KEY, or `api_key` under [model] in config.toml")
        })
    }

    async fn send(&self, request: Request<'_>, deltas: Deltas<'_>) -> Result<Answer, ModelError> {
        let refused = |error: AgentError| ModelError::new(FailureKind::Refused, error.to_string());
        let dialect = dialect(request.view, &request.route.api).map_err(refused)?;
        let mut url = self.base_url().map_err(refused)?;
        url.set_path(&format!(
            "{}/{}",
            url.path().trim_end_matches('/'),
            dialect.path()
        ));
        let key = self.key(&request.route.provider).map_err(refused)?;
        let headers = dialect.headers(key.as_ref().map(|key| key.0.trim()));
        self.client
            .stream(url, headers, request.body, dialect.decoder(), deltas)
            .await
    }
}
