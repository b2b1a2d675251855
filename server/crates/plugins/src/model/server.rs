//! One server: its address, and which keys may be sent there.

use belay_seams::{AgentError, AgentResult, Credentials, Secret};
use reqwest::Url;

use super::Config;
use super::catalogue::{self, PROVIDERS, Provider};

pub struct Server {
    /// A route's `provider`: a provider's name, or the host of `model.base_url`.
    pub name: String,
    /// The name that its models have in the catalogue.
    pub family: String,
    pub url: Url,
    pub provider: Provider,
    /// It is the one at `model.base_url`.
    pub configured: bool,
    /// The names that its key may be stored under.
    key_names: Vec<String>,
}

impl Server {
    /// The server at `model.base_url`. At a built-in provider's address, it is known as that one is.
    pub fn configured(config: &Config, base_url: &str) -> AgentResult<Self> {
        let url = parse(base_url, "`model.base_url` (BELAY_BASE_URL)")?;
        let name = url.host_str().unwrap_or_default().to_owned();
        let hosted =
            (url.scheme() == "https").then(|| PROVIDERS.iter().find(|(_, it)| serves(it, &url)));
        let (family, mut provider) = hosted
            .flatten()
            .cloned()
            .unwrap_or((name.clone(), Provider::default()));
        provider.api = Some(config.api.clone());
        let key_names = match family == name {
            true => Vec::from_iter(host_key(&url)),
            false => vec![name.clone(), family.clone()],
        };
        Ok(Self {
            name,
            family,
            url,
            provider,
            configured: true,
            key_names,
        })
    }

    /// A provider by its name. One that the config has moved loses the keys of its old address.
    pub fn named(config: &Config, name: &str) -> AgentResult<Option<Self>> {
        let (own, built_in) = (config.providers.get(name), catalogue::provider(name));
        if own.or(built_in).is_none() {
            return Ok(None);
        }
        let (own, mut base) = (
            own.cloned().unwrap_or_default(),
            built_in.cloned().unwrap_or_default(),
        );
        let address = own.base_url.as_ref().or(base.base_url.as_ref());
        let url = parse(
            address.map_or("", String::as_str),
            &format!("`model.providers.{name}.base_url`"),
        )?;
        let mut key_names = Vec::from_iter(host_key(&url));
        if base.key_variable.is_some() && !serves(&base, &url) {
            base.key_variable = None;
        } else {
            key_names.insert(0, name.to_lowercase());
        }
        Ok(Some(Self {
            name: name.into(),
            family: name.into(),
            url,
            provider: own.over(base),
            configured: false,
            key_names,
        }))
    }

    pub fn api(&self) -> &str {
        self.provider.api.as_deref().unwrap_or("chat")
    }

    pub fn join(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{path}", self.url.path().trim_end_matches('/')));
        url
    }

    /// The key, and where it came from.
    pub fn key(
        &self,
        config: &Config,
        stored: &dyn Credentials,
    ) -> AgentResult<Option<(Secret, String)>> {
        if let Some(key) = config.api_key.as_ref().filter(|_| self.configured) {
            return Ok(Some((key.clone(), "BELAY_API_KEY".into())));
        }
        for name in &self.key_names {
            if let Some(key) = stored.key(name)? {
                return Ok(Some((key, format!("stored for `{name}`"))));
            }
        }
        let name = self
            .provider
            .key_variable
            .as_ref()
            .filter(|_| self.diverted_by().is_none());
        Ok(name.and_then(|name| Some((Secret(variable(name)?), name.clone()))))
    }

    /// The variable which says that the usual key variable is for some other server.
    pub fn diverted_by(&self) -> Option<&str> {
        let name = self.provider.url_variable.as_deref()?;
        let same = Url::parse(&variable(name)?).is_ok_and(|url| url.origin() == self.url.origin());
        (!same).then_some(name)
    }
}

/// A host that is called like a provider must not get that provider's key.
fn host_key(url: &Url) -> Option<String> {
    let keyed = |host| catalogue::provider(host).is_some_and(|it| it.key_variable.is_some());
    url.host_str()
        .filter(|host| host.contains('.') || !keyed(host))
        .map(String::from)
}

fn serves(provider: &Provider, url: &Url) -> bool {
    let own = provider.base_url.as_deref().map(Url::parse);
    own.is_some_and(|own| own.is_ok_and(|own| own.origin() == url.origin()))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())
}

fn parse(text: &str, setting: &str) -> AgentResult<Url> {
    let url = Url::parse(text.trim()).ok();
    url.filter(|url| ["http", "https"].contains(&url.scheme()))
        .ok_or_else(|| {
            AgentError::Setup(format!(
                "{setting} is `{text}`; it must begin with http:// or https://"
            ))
        })
}
