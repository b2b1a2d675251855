//! One connection to a server, over its standard streams or HTTP. Only this file knows rmcp.
//! Messages pass as plain JSON, so that one odd entry does not cost a whole list.

use std::sync::Arc;
use std::time::Duration;

use belay_seams::*;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientConfig, ClientRequest, CustomRequest, Implementation, ProtocolVersion};
use rmcp::service::{
    ClientInitializeError, NotificationContext, PeerRequestOptions, RequestContext, RunningService,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, ErrorData, Peer, RoleClient, ServiceError, ServiceExt};
use serde_json::{Value, json};

use super::server::Server;
use super::stdio::{self, Witness};
use crate::http_client::{self, root_cause};

/// For a cancellation to go out.
const MOMENT: Duration = Duration::from_millis(500);

/// Dropping it ends the server's program.
pub struct Connection {
    service: RunningService<RoleClient, Handler>,
    witness: Witness,
}

#[derive(Clone)]
pub struct Line(Peer<RoleClient>);

pub enum Fault {
    /// The server answered with an error.
    Refused(String),
    /// The request may have arrived, and no answer will.
    Lost(String),
    TimedOut(Duration),
    Cancelled,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Refused(why) | Self::Lost(why) => f.write_str(why),
            Self::TimedOut(limit) => write!(f, "no answer within {} ms", limit.as_millis()),
            Self::Cancelled => f.write_str("cancelled"),
        }
    }
}

impl Connection {
    pub async fn open(server: &Arc<Server>, isolation: Isolation) -> Result<Self, String> {
        let handler = Handler(server.clone());
        let (served, witness) = match &server.table.url {
            Some(url) => (handler.serve(http(server, url)?).await, Witness::default()),
            None => {
                let (output, input, witness) = stdio::start(server, isolation).await?;
                (handler.serve((output, input)).await, witness)
            }
        };
        match served {
            Ok(service) => Ok(Self { service, witness }),
            Err(error) => Err(witness.explain(failed_start(&error)).await),
        }
    }

    pub fn line(&self) -> Line {
        Line(self.service.peer().clone())
    }

    /// Ends when the connection does, and says why.
    pub async fn lost(self) -> String {
        _ = self.service.waiting().await;
        self.witness.explain("the connection closed".into()).await
    }
}

fn failed_start(error: &ClientInitializeError) -> String {
    match error {
        _ if error.auth_challenge().is_some() => {
            "it wants a sign-in; give it a token in `headers`".into()
        }
        ClientInitializeError::TransportError { error, .. } => cause(&*error.error),
        other => other.to_string(),
    }
}

/// Leaves out the address, which may hold a key.
fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    use rmcp::transport::streamable_http_client::StreamableHttpError;
    match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => root_cause(error),
        _ => root_cause(error),
    }
}

fn http(
    server: &Server,
    url: &str,
) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
    let url = url::Url::parse(url.trim()).ok();
    let url = url.filter(|it| ["http", "https"].contains(&it.scheme()));
    let url = url.ok_or("`url` is no address that begins with http:// or https://")?;
    let ca_file = server
        .around
        .ca_file
        .as_deref()
        .map(|it| ("mcp.ca_file", it));
    let client = http_client::builder(
        http_client::is_local(&url),
        url.scheme() == "https",
        ca_file,
    )?;
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
    for (name, value) in &server.table.headers {
        let header = HeaderName::try_from(name.as_str()).ok();
        let header = header.zip(HeaderValue::from_str(value.trim()).ok());
        let (name, value) = header.ok_or_else(|| format!("the header `{name}` is not valid"))?;
        config.custom_headers.insert(name, value);
    }
    // By default a broken stream is resumed for ever, and its call would never end.
    let mut resume = ExponentialBackoff::default();
    (resume.max_times, resume.base_duration) = (Some(2), Duration::from_millis(200));
    config.retry_config = Arc::new(resume);
    let client = client.build().map_err(|error| root_cause(&error))?;
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

impl Line {
    pub fn is_open(&self) -> bool {
        !self.0.is_transport_closed()
    }

    /// Whether the server announced `tools`, `prompts` or `resources`.
    pub fn has(&self, capability: &str) -> bool {
        let info = self.0.peer_info();
        info.is_some_and(|info| !json!(info.capabilities)[capability].is_null())
    }

    /// Sends the request once. If it stops waiting, it tells the server.
    pub async fn request(
        &self,
        method: &str,
        params: Value,
        limit: Duration,
        cancel: &CancellationToken,
    ) -> Result<Value, Fault> {
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        let sent = self
            .0
            .send_cancellable_request(request, PeerRequestOptions::no_options());
        let mut handle = sent.await?;
        let fault = tokio::select! {
            biased;
            answer = &mut handle.rx => {
                let answer = answer.unwrap_or(Err(ServiceError::TransportClosed))?;
                return Ok(json!(answer));
            }
            () = cancel.cancelled() => Fault::Cancelled,
            () = tokio::time::sleep(limit) => Fault::TimedOut(limit),
        };
        _ = tokio::time::timeout(MOMENT, handle.cancel(Some(fault.to_string()))).await;
        Err(fault)
    }
}

impl From<ServiceError> for Fault {
    fn from(error: ServiceError) -> Self {
        match error {
            // rmcp makes up such an answer for a request whose HTTP session ended under it.
            ServiceError::McpError(it)
                if it.message.starts_with("streamable HTTP session")
                    || it.message.starts_with("Session expired") =>
            {
                Self::Lost(it.message.into())
            }
            ServiceError::McpError(error) => Self::Refused(error.message.into()),
            ServiceError::TransportClosed => Self::Lost("the connection closed".into()),
            ServiceError::TransportSend(error) => Self::Lost(cause(&*error.error)),
            other => Self::Lost(other.to_string()),
        }
    }
}

struct Handler(Arc<Server>);

#[allow(deprecated, reason = "servers still ask for roots")]
impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let capabilities = serde_json::from_value(json!({"roots": {}})).unwrap_or_default();
        ClientConfig::new(
            capabilities,
            Implementation::new("belay", env!("CARGO_PKG_VERSION")),
        )
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn list_roots(
        &self,
        _: RequestContext<RoleClient>,
    ) -> Result<rmcp::model::ListRootsResult, ErrorData> {
        let root = url::Url::from_file_path(&self.0.around.root).map(rmcp::model::Root::new);
        Ok(rmcp::model::ListRootsResult::new(Vec::from_iter(root)))
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.stale.notify_one();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.stale.notify_one();
    }
}
