//! HTTP clients, each built when it is first needed, with the user's proxy and certificates.

use std::path::PathBuf;
use std::sync::OnceLock;

use reqwest::Url;

use crate::http_client::{builder, is_local, root_cause};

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
        let ca_file = self.ca_file.as_deref().map(|file| ("model.ca_file", file));
        let built = builder(local, tls, ca_file)?.build();
        built.map_err(|error| root_cause(&error))
    }
}
