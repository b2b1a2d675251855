//! HTTP clients, each built when it is first needed, with the user's proxy and certificates.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::{Certificate, Url};

use super::http::root_cause;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Client {
    ca_file: Option<PathBuf>,
    /// By whether the server is local, and whether it uses TLS.
    built: [[OnceLock<reqwest::Client>; 2]; 2],
}

impl Client {
    pub fn new(ca_file: Option<PathBuf>) -> Self {
        Self {
            ca_file,
            ..Self::default()
        }
    }

    pub fn for_url(&self, url: &Url) -> Result<&reqwest::Client, String> {
        let (local, tls) = (is_local(url), url.scheme() == "https");
        let slot = &self.built[usize::from(local)][usize::from(tls)];
        match slot.get() {
            Some(client) => Ok(client),
            None => self
                .build(local, tls)
                .map(|client| slot.get_or_init(|| client)),
        }
    }

    fn build(&self, local: bool, tls: bool) -> Result<reqwest::Client, String> {
        #[expect(
            deprecated,
            reason = "ring builds with a C compiler alone, in a fraction of the time"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // A redirect could take the key and the conversation to another host.
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("belay/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        if local {
            builder = builder.no_proxy();
        }
        if !tls && (local || !proxy_uses_tls()) {
            // Reading the system's certificates takes longer than all the rest of start-up.
            builder = builder.tls_certs_only([]);
        } else if let Some(file) = &self.ca_file {
            let unusable = |why| format!("`model.ca_file` is {}: {why}", file.display());
            builder = builder.tls_certs_merge(certificates(file).map_err(unusable)?);
        }
        builder.build().map_err(|error| root_cause(&error))
    }
}

fn proxy_uses_tls() -> bool {
    let proxies = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"].map(std::env::var);
    proxies
        .iter()
        .flatten()
        .any(|proxy| proxy.starts_with("https:"))
}

fn certificates(file: &Path) -> Result<Vec<Certificate>, String> {
    let bytes = std::fs::read(file).map_err(|error| error.to_string())?;
    let found = Certificate::from_pem_bundle(encoding_rs::UTF_8.decode(&bytes).0.as_bytes());
    (found.ok().filter(|found| !found.is_empty()))
        .ok_or_else(|| "it holds no certificate in PEM form".into())
}

pub fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let here = |ip: IpAddr| ip.is_loopback() || ip.is_unspecified();
    host == "localhost" || host.ends_with(".localhost") || host.parse().is_ok_and(here)
}
