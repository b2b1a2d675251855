//! One GET request, to addresses that were judged first and to no others.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use belay_seams::{ToolError, codes};
use reqwest::Response;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::HeaderMap;
use url::{Host, Url};

use super::address::{Endpoint, host, is_public};
use crate::http_client::{builder, root_cause};

const MAX_BODY: usize = 5 << 20;

pub struct Net {
    pub allow_private: Vec<Endpoint>,
    pub timeout: Duration,
    pub ca_file: Option<PathBuf>,
}

/// Answers in place of DNS, so that a second lookup cannot name another address.
struct Pinned(Vec<SocketAddr>);

impl Resolve for Pinned {
    fn resolve(&self, _: Name) -> Resolving {
        let addresses: Addrs = Box::new(self.0.clone().into_iter());
        Box::pin(async { Ok(addresses) })
    }
}

impl Net {
    /// Refuses what can be refused without a lookup, which would itself carry the name outside.
    pub fn check(&self, url: &Url) -> Result<(), ToolError> {
        if !["http", "https"].contains(&url.scheme()) {
            let message = "Only http and https URLs can be fetched.";
            return Err(ToolError::new(codes::INVALID_ARGUMENTS, message));
        }
        match url.host() {
            Some(Host::Ipv4(address)) => self.judge(url, is_public(address.into())),
            Some(Host::Ipv6(address)) => self.judge(url, is_public(address.into())),
            _ => Ok(()),
        }
    }

    fn judge(&self, url: &Url, public: bool) -> Result<(), ToolError> {
        let endpoint = Endpoint::of(url);
        if public || self.allow_private.contains(&endpoint) {
            return Ok(());
        }
        Err(ToolError::new(
            codes::DENIED,
            format!(
                "{endpoint} has a private address. Only the user can allow it, in `web.allow_private`."
            ),
        ))
    }

    /// Follows no redirect, and uses no proxy: a proxy would look the name up again.
    pub async fn get(&self, url: &Url, headers: HeaderMap) -> Result<Response, ToolError> {
        self.check(url)?;
        let failed = |why: String| ToolError::failed(format!("Cannot reach {}: {why}.", host(url)));
        let mut addresses = Vec::new();
        if let Some(name) = url.domain() {
            let port = url.port_or_known_default().unwrap_or_default();
            let found = tokio::net::lookup_host((name, port)).await;
            addresses.extend(found.map_err(|error| failed(error.to_string()))?);
            self.judge(url, addresses.iter().all(|it| is_public(it.ip())))?;
        }
        let ca_file = self.ca_file.as_deref().map(|file| ("web.ca_file", file));
        let client = builder(true, url.scheme() == "https", ca_file)
            .map_err(failed)?
            .dns_resolver(Arc::new(Pinned(addresses)))
            .build()
            .map_err(|error| failed(root_cause(&error)))?;
        let sent = client.get(url.clone()).headers(headers).send().await;
        sent.map_err(|error| failed(root_cause(&error)))
    }

    pub async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, ToolError>>,
    ) -> Result<T, ToolError> {
        let done = tokio::time::timeout(self.timeout, work).await;
        done.unwrap_or_else(|_| {
            let ms = self.timeout.as_millis();
            let message = format!("The server gave no whole answer within {ms} ms.");
            Err(ToolError::new(codes::TIMEOUT, message))
        })
    }
}

pub async fn body(mut response: Response) -> Result<Vec<u8>, ToolError> {
    let encoding = response.headers().get(reqwest::header::CONTENT_ENCODING);
    let encoding = encoding
        .and_then(|it| it.to_str().ok())
        .unwrap_or_default()
        .to_lowercase();
    // Servers also put harmless words there, such as a charset.
    if let Some(name) = ["gzip", "deflate", "br", "zstd", "compress"]
        .iter()
        .find(|it| encoding.contains(*it))
    {
        return Err(ToolError::failed(format!(
            "The server compressed its answer unasked (content encoding: {name}), and belay does not unpack it."
        )));
    }
    let too_large = || {
        ToolError::failed(format!(
            "The answer is over the limit of {} MiB.",
            MAX_BODY >> 20
        ))
    };
    if response
        .content_length()
        .is_some_and(|it| it > MAX_BODY as u64)
    {
        return Err(too_large());
    }
    let broken =
        |error| ToolError::failed(format!("The answer broke off: {}.", root_cause(&error)));
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        body.extend(chunk);
        if body.len() > MAX_BODY {
            return Err(too_large());
        }
    }
    Ok(body)
}
