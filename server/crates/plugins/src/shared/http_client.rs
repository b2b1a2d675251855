//! How every HTTP client of belay is set up.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use reqwest::{Certificate, ClientBuilder, Url};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// A `direct` client ignores the user's proxy. `ca_file` comes with the key that names it.
pub fn builder(
    direct: bool,
    tls: bool,
    ca_file: Option<(&str, &Path)>,
) -> Result<ClientBuilder, String> {
    #[expect(
        deprecated,
        reason = "ring builds with a C compiler alone, in a fraction of the time"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A redirect could take a key or the conversation to another host.
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("belay/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    if direct {
        builder = builder.no_proxy();
    }
    if !tls && (direct || !proxy_uses_tls()) {
        // Reading the system's certificates takes longer than all the rest of start-up.
        builder = builder.tls_certs_only([]);
    } else if let Some((key, file)) = ca_file {
        let unusable = |why| format!("`{key}` is {}: {why}", file.display());
        builder = builder.tls_certs_merge(certificates(file).map_err(unusable)?);
    }
    Ok(builder)
}

pub fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let here = |ip: IpAddr| ip.is_loopback() || ip.is_unspecified();
    host == "localhost" || host.ends_with(".localhost") || host.parse().is_ok_and(here)
}

pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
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
