//! From a model's name to its server, its route and what is known of it. Nothing here contacts a server.

use std::sync::Arc;

use belay_kernel::Scope;
use belay_protocol::{Feature, Route};
use belay_seams::{
    AgentError, AgentResult, Credentials, Dialect, Listed, ModelInfo, OUTPUT_LIMITS, Secret,
};

use super::Config;
use super::adapted::{self, Adapted, is_adapted};
use super::catalogue::{self, Entry, PROVIDERS};
use super::server::Server;

const NO_MODEL: &str = "no model is set up; set DEEPSEEK_API_KEY, ANTHROPIC_API_KEY, OPENAI_API_KEY, \
    GEMINI_API_KEY or OPENROUTER_API_KEY; or BELAY_MODEL, such as ollama/NAME; or, for any other server, \
    BELAY_BASE_URL, BELAY_MODEL and BELAY_API_KEY";

pub struct Directory {
    pub config: Config,
    pub credentials: Arc<dyn Credentials>,
    pub adapted: Adapted,
    /// Has the dialects.
    pub scope: Scope,
}

impl Directory {
    fn configured(&self) -> AgentResult<Option<Server>> {
        let url = self.config.base_url.as_deref();
        url.map(|url| Server::configured(&self.config, url))
            .transpose()
    }

    /// The server of a route's `provider`.
    pub fn server(&self, name: &str) -> AgentResult<Server> {
        match self.configured()?.filter(|server| server.name == name) {
            Some(server) => Ok(server),
            None => Server::named(&self.config, name)?.ok_or_else(|| self.unknown(name)),
        }
    }

    pub fn key(&self, server: &Server) -> AgentResult<Option<Secret>> {
        Ok(server
            .key(&self.config, &*self.credentials)?
            .map(|(key, _)| key))
    }

    /// The variable that must be set before the server is of use.
    fn needs(&self, server: &Server) -> AgentResult<Option<String>> {
        let lacking = self.key(server)?.is_none() && !server.configured;
        Ok(server.provider.key_variable.clone().filter(|_| lacking))
    }

    fn providers(&self) -> impl Iterator<Item = &str> {
        let own = self
            .config
            .providers
            .keys()
            .filter(|name| catalogue::provider(name).is_none());
        PROVIDERS
            .iter()
            .map(|(name, _)| name)
            .chain(own)
            .map(String::as_str)
    }

    /// The names in the catalogue.
    fn models(&self) -> impl Iterator<Item = &str> {
        let own = self.config.catalogue.keys().map(String::as_str);
        let own = own.filter(|name| catalogue::lines().all(|(known, _)| known != *name));
        catalogue::lines()
            .map(|(name, _)| -> &str { name })
            .chain(own)
    }

    fn unknown(&self, name: &str) -> AgentError {
        let providers = Vec::from_iter(self.providers()).join(", ");
        AgentError::Setup(format!(
            "there is no model or provider `{name}`; name a model as PROVIDER/NAME with one of {providers}, \
             or set BELAY_BASE_URL"
        ))
    }

    /// The configured model, or else the default of the first provider that has a key.
    pub fn default_name(&self) -> AgentResult<String> {
        if let Some(name) = &self.config.name {
            return Ok(name.clone());
        }
        if self.configured()?.is_some() {
            return Err(AgentError::Setup(
                "no model is named; set BELAY_MODEL, or `model.name`".into(),
            ));
        }
        for name in self.providers() {
            let server = self.server(name)?;
            if let Some(model) = &server.provider.default
                && self.key(&server)?.is_some()
            {
                return Ok(format!("{name}/{model}"));
            }
        }
        Err(AgentError::Setup(NO_MODEL.into()))
    }

    /// Gateways and local servers have names such as `openai/NAME` too. So the configured name always
    /// stays with the configured server, and another leaves it only for a provider that can be used.
    fn resolve(&self, name: &str) -> AgentResult<(Server, String)> {
        let split = name.split_once('/').filter(|(_, model)| !model.is_empty());
        if let Some(configured) = self.configured()? {
            let Some((provider, model)) =
                split.filter(|_| self.config.name.as_deref() != Some(name))
            else {
                return Ok((configured, name.into()));
            };
            return Ok(match Server::named(&self.config, provider)? {
                _ if provider == configured.name => (configured, model.into()),
                Some(server) if self.needs(&server)?.is_none() => (server, model.into()),
                _ => (configured, name.into()),
            });
        }
        let listed = || {
            self.models()
                .filter_map(|it| it.split_once('/'))
                .find(|(_, model)| *model == name)
        };
        if let Some((provider, model)) = split.or_else(listed) {
            return Ok((self.server(provider)?, model.into()));
        }
        let server = self.server(name)?;
        let unnamed = || {
            AgentError::Setup(format!(
                "{name} has no default model; name one as {name}/NAME"
            ))
        };
        let model = server.provider.default.clone().ok_or_else(unnamed)?;
        Ok((server, model))
    }

    pub fn route(&self, name: &str) -> AgentResult<Route> {
        if is_adapted(name) {
            return Ok(self.adapted.find(name)?.0);
        }
        let (server, model) = self.resolve(name)?;
        let Some(variable) = self.needs(&server)? else {
            return Ok(self.route_at(&server, model));
        };
        let provider = &server.name;
        Err(AgentError::Setup(match server.diverted_by() {
            None => format!("no key is set for {provider}; set {variable}"),
            Some(other) => format!(
                "{variable} is not sent to {provider}, as {other} names another server; \
                 unset that, or set BELAY_BASE_URL and BELAY_API_KEY"
            ),
        }))
    }

    /// Whether this is the default model's server, and whether it is that model.
    fn is_default(&self, server: &Server, model: &str) -> (bool, bool) {
        match self.default_name().and_then(|name| self.resolve(&name)) {
            Ok((default, name)) if default.name == server.name => (true, name == model),
            _ => (server.configured, false),
        }
    }

    /// The window, prices and images under `[model]` are those of the default model, and its `params`
    /// are for its server. Built-in parameters are for the provider's own dialect only.
    fn entry(&self, server: &Server, model: &str) -> Entry {
        let (config, name) = (&self.config, format!("{}/{model}", server.family));
        let mut entry = Entry {
            params: server.provider.params.clone(),
            ..Entry::default()
        };
        if let Some(mut built_in) = catalogue::entry(&name) {
            let usual = catalogue::provider(&server.family).and_then(|it| it.api.as_deref());
            if usual.unwrap_or("chat") != server.api() {
                built_in.params.clear();
            }
            entry = entry.over(built_in);
        }
        entry = config
            .catalogue
            .get(&name)
            .cloned()
            .unwrap_or_default()
            .over(entry);
        let (default_server, default_model) = self.is_default(server, model);
        let set = Entry {
            context_window: config.context_window.filter(|_| default_model),
            prices: config.prices.filter(|_| default_model),
            images: config.images.filter(|_| default_model),
            params: match default_server {
                true => config.params.clone(),
                false => Default::default(),
            },
            ..Entry::default()
        };
        set.over(entry)
    }

    fn route_at(&self, server: &Server, model: String) -> Route {
        let mut entry = self.entry(server, &model);
        // A limit that goes out anyway must fit the model, and compaction must know of it.
        if entry.context_window.or(entry.max_output).is_some()
            && let Some(dialect) = self.scope.view().named::<dyn Dialect>(server.api())
            && let Some(limit) = dialect.default_limit()
        {
            let limit = limit.min(entry.max_output.unwrap_or(limit));
            entry.params.entry("max_tokens").or_insert(limit.into());
        }
        // Some servers count the output limit against the window, of which compaction frees half at most.
        for name in OUTPUT_LIMITS {
            if let (Some(limit), Some(window)) = (entry.params.get_mut(name), entry.context_window)
                && limit.as_u64() > Some(window / 2)
            {
                *limit = (window / 2).into();
            }
        }
        let mut features = server.provider.features.clone().unwrap_or_default();
        if let Some(images) = entry.images {
            features.retain(|feature| *feature != Feature::Images);
            features.extend(images.then_some(Feature::Images));
        }
        Route {
            provider: server.name.clone(),
            api: server.api().into(),
            model,
            params: entry.params,
            features,
        }
    }

    pub fn info(&self, route: &Route) -> ModelInfo {
        if is_adapted(&route.provider) {
            let name = adapted::name(route);
            let info = self.adapted.find(&name).map(|it| it.1).unwrap_or_default();
            let own = Some(&self.config).filter(|it| it.name == Some(name));
            return ModelInfo {
                context_window: (own.and_then(|it| it.context_window)).or(info.context_window),
                prices: own.and_then(|it| it.prices),
                ..info
            };
        }
        let server = self.server(&route.provider);
        let entry = server
            .map(|server| self.entry(&server, &route.model))
            .unwrap_or_default();
        let asked = route
            .params
            .get("max_tokens")
            .and_then(|limit| limit.as_u64());
        ModelInfo {
            context_window: entry.context_window,
            max_output: asked.or(entry.max_output),
            prices: entry.prices,
        }
    }

    /// The default model comes first.
    pub fn list(&self) -> Vec<Listed> {
        let listed = |name: &str, server: Server, model: String| {
            let route = self.route_at(&server, model);
            Listed {
                name: name.into(),
                info: self.info(&route),
                images: route.features.contains(&Feature::Images),
                default: self.is_default(&server, &route.model).1,
                needs: self.needs(&server).unwrap_or(server.provider.key_variable),
            }
        };
        let of_plugins = self.adapted.all().into_iter().map(|(route, _)| Listed {
            name: adapted::name(&route),
            info: self.info(&route),
            images: route.features.contains(&Feature::Images),
            default: self.config.name == Some(adapted::name(&route)),
            needs: None,
        });
        let default = self.default_name().ok().filter(|it| !is_adapted(it));
        let default = default.and_then(|name| {
            let (server, model) = self.resolve(&name).ok()?;
            Some(listed(&name, server, model))
        });
        let others = self.models().filter_map(|name| {
            let (provider, model) = name.split_once('/')?;
            Some(listed(name, self.server(provider).ok()?, model.into()))
        });
        let (first, last): (Vec<_>, Vec<_>) = of_plugins.partition(|model| model.default);
        first
            .into_iter()
            .chain(default)
            .chain(others.filter(|model| !model.default))
            .chain(last)
            .collect()
    }
}
