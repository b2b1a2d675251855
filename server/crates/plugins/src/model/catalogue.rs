//! Providers and models as data: what belay comes with, and how the user's config overrides it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use belay_protocol::Feature;
use belay_seams::Prices;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Provider {
    /// The server's address, up to the dialect's own path.
    pub base_url: Option<String>,
    /// The dialect. Default: `chat`.
    pub api: Option<String>,
    /// The environment variable that holds its key. A provider with one cannot be used without a key.
    pub key_variable: Option<String>,
    /// If this variable names another server, the key in `key_variable` is that server's, and unused.
    pub url_variable: Option<String>,
    /// The model that its name alone stands for.
    pub default: Option<String>,
    /// What the server takes beyond the plain dialect, such as images.
    pub features: Option<Vec<Feature>>,
    /// More fields for the body of each request.
    pub params: Map<String, Value>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Entry {
    /// The tokens that a request and its answer may have together.
    pub context_window: Option<u64>,
    /// The most tokens that one answer can have.
    pub max_output: Option<u64>,
    pub prices: Option<Prices>,
    /// Whether it takes images.
    pub images: Option<bool>,
    /// More fields for the body of each request, over the provider's.
    pub params: Map<String, Value>,
}

impl Provider {
    pub fn over(self, mut base: Self) -> Self {
        base.params.extend(self.params);
        Self {
            base_url: self.base_url.or(base.base_url),
            api: self.api.or(base.api),
            key_variable: self.key_variable.or(base.key_variable),
            url_variable: self.url_variable.or(base.url_variable),
            default: self.default.or(base.default),
            features: self.features.or(base.features),
            params: base.params,
        }
    }
}

impl Entry {
    pub fn over(self, mut base: Self) -> Self {
        base.params.extend(self.params);
        Self {
            context_window: self.context_window.or(base.context_window),
            max_output: self.max_output.or(base.max_output),
            prices: self.prices.or(base.prices),
            images: self.images.or(base.images),
            params: base.params,
        }
    }
}

const CHECKED: &str = "a test parses the built-in data";

pub static PROVIDERS: LazyLock<Vec<(String, Provider)>> = LazyLock::new(|| {
    let table: BTreeMap<toml::Spanned<String>, Provider> =
        toml::from_str(include_str!("providers.toml")).expect(CHECKED);
    let mut in_order = Vec::from_iter(table);
    in_order.sort_by_key(|(name, _)| name.span().start);
    in_order
        .into_iter()
        .map(|(name, provider)| (name.into_inner(), provider))
        .collect()
});

pub fn provider(name: &str) -> Option<&'static Provider> {
    let found = PROVIDERS.iter().find(|(known, _)| known == name);
    found.map(|(_, provider)| provider)
}

/// Each built-in model's name, as `provider/model`, and its line.
pub fn lines() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("models.toml").lines();
    lines.filter_map(|line| Some((line.strip_prefix('"')?.split_once('"')?.0, line)))
}

pub fn entry(name: &str) -> Option<Entry> {
    let (_, line) = lines().find(|(known, _)| *known == name)?;
    let mut table: BTreeMap<String, Entry> = toml::from_str(line).expect(CHECKED);
    table.remove(name)
}

#[test]
fn every_model_has_a_provider_and_every_default_a_window() {
    for (name, _) in lines() {
        assert!(entry(name).is_some() && provider(name.split_once('/').unwrap().0).is_some());
    }
    for (name, provider) in PROVIDERS.iter().filter(|(_, it)| it.key_variable.is_some()) {
        let default = entry(&format!("{name}/{}", provider.default.as_ref().unwrap()));
        assert!(default.unwrap().context_window.is_some());
        assert!(provider.base_url.as_ref().unwrap().starts_with("https://"));
    }
}
