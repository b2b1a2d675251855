//! One connection to a server, over its standard streams or HTTP. Only this file knows rmcp.
//! Messages pass as plain JSON, so that one odd entry does not cost a whole list.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use belay_seams::*;
use belay_session::display::shorten;
use bytes::Bytes;
use futures::StreamExt;
use parking_lot::Mutex;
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
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::io::StreamReader;

use super::server::Server;
use crate::http_client::{self, root_cause};

const MAX_MESSAGE: usize = 15 << 20;
/// More lines than this within [`WINDOW`], or [`MAX_MESSAGE`] bytes that are no message, are a flood.
const MAX_LINES: usize = 20_000;
const WINDOW: Duration = Duration::from_secs(10);
/// For a program's last words, and for a cancellation to go out.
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
        let (handler, mut witness) = (Handler(server.clone()), Witness::default());
        let served = match &server.table.url {
            Some(url) => handler.serve(http(server, url)?).await,
            None => {
                let pipes = Pipes::new(spawn(server, isolation).await?);
                witness.program = Some(pipes.last_words);
                let mut sieve = Sieve::new(server.clone(), witness.flooded.clone());
                let codec =
                    AnyDelimiterCodec::new_with_max_length(vec![b'\n'], vec![], MAX_MESSAGE);
                let messages = FramedRead::new(pipes.stdout, codec)
                    .filter_map(move |line| std::future::ready(sieve.pass(line.ok()).transpose()));
                handler
                    .serve((StreamReader::new(messages), pipes.stdin))
                    .await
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

async fn spawn(server: &Server, isolation: Isolation) -> Result<Box<dyn Process>, String> {
    let (table, around) = (&server.table, &server.around);
    let program = Program {
        argv: table.argv(),
        cwd: (table.cwd.iter()).fold(around.root.clone(), |root, cwd| root.join(cwd)),
        env: table.env.clone().into_iter().collect(),
        stdin: true,
        ..Program::default()
    };
    let (view, command) = (around.scope.view(), program.argv[0].clone());
    let subprocess = view.get::<dyn Subprocess>().map_err(|it| it.to_string())?;
    let spawned = subprocess.spawn_service(&view, program, isolation).await;
    spawned.map_err(|error| format!("`{command}` did not start: {error}"))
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

/// What is known of a program's end, beyond that its output closed.
#[derive(Default)]
struct Witness {
    program: Option<LastWords>,
    flooded: Arc<Mutex<bool>>,
}

impl Witness {
    async fn explain(self, fallback: String) -> String {
        if *self.flooded.lock() {
            return "it flooded its output, and was stopped".into();
        }
        let words = match self.program {
            Some(program) => program.at_end(MOMENT).await,
            None => String::new(),
        };
        if words.is_empty() { fallback } else { words }
    }
}

/// Keeps banners and logs from the protocol, and ends the stream at a flood.
struct Sieve {
    server: Arc<Server>,
    flooded: Arc<Mutex<bool>>,
    since: Instant,
    lines: usize,
    junk: usize,
}

impl Sieve {
    fn new(server: Arc<Server>, flooded: Arc<Mutex<bool>>) -> Self {
        let (since, lines, junk) = (Instant::now(), 0, 0);
        Self {
            server,
            flooded,
            since,
            lines,
            junk,
        }
    }

    /// `line` is `None` if it was too long.
    fn pass(&mut self, line: Option<Bytes>) -> io::Result<Option<Bytes>> {
        if self.since.elapsed() > WINDOW {
            (self.since, self.lines, self.junk) = (Instant::now(), 0, 0);
        }
        self.lines += 1;
        let Some(line) = line.filter(|_| self.lines <= MAX_LINES && self.junk <= MAX_MESSAGE)
        else {
            *self.flooded.lock() = true;
            return Err(io::Error::other("the server flooded its output"));
        };
        let text = String::from_utf8_lossy(&line);
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.starts_with('{') && text.contains("\"jsonrpc\"") {
            return Ok(Some(format!("{text}\n").into()));
        }
        self.junk += line.len();
        if !text.is_empty() {
            self.server
                .skipped(|| shorten(&self.server.mask(text.into()), 100));
        }
        Ok(None)
    }
}
