//! The model's settings for `belay doctor`, and on request whether its server takes the key.

use belay_kernel::View;
use belay_seams::*;
use belay_session::State;

use super::Endpoint;
use crate::http_client::is_local;

#[async_trait]
impl Checkup for Endpoint {
    async fn examine(&self, view: &View, online: bool) -> Finding {
        let finding = self.finding(view, online).await;
        finding.unwrap_or_else(|error| Health::Broken.because(error))
    }
}

impl Endpoint {
    async fn finding(&self, view: &View, online: bool) -> AgentResult<Finding> {
        let route = self.route(&State::default())?;
        if super::adapted::is_adapted(&route.provider) {
            return Ok(Health::Ok.because(format!("{} from {}", route.model, route.provider)));
        }
        let server = self.directory.server(&route.provider)?;
        let (dialect, key) = (dialect(view, &route.api)?, self.directory.key(&server)?);
        let (url, models) = (&server.url, server.join("models"));
        let (server, local) = (url.origin().ascii_serialization(), is_local(url));
        let (mut health, found) = match &key {
            Some(_) => (Health::Ok, "a key is found"),
            None if local => (Health::Ok, "no key is found"),
            None => (
                Health::Warning,
                "no key is found (set BELAY_API_KEY if it needs one)",
            ),
        };
        let reach = match (online, local) {
            (false, true) => {
                "it is on this machine, so belay works offline; --online tries it".into()
            }
            (false, false) => "it needs the network; --online tries it".into(),
            (true, _) => {
                let headers = dialect.headers(key.as_ref().map(|key| key.0.trim()));
                let (reached, text) = match self.client.status_of(models, headers).await {
                    Ok(200..300) => (Health::Ok, "it answers".into()),
                    Ok(status @ (401 | 403)) => (
                        Health::Broken,
                        format!("it refuses with HTTP {status}; check the key"),
                    ),
                    Ok(status) => (
                        Health::Warning,
                        format!("it gives HTTP {status} for its list of models"),
                    ),
                    Err(why) => (Health::Broken, format!("it cannot be reached: {why}")),
                };
                health = reached;
                text
            }
        };
        let (model, api) = (route.model, route.api);
        Ok(health.because(format!("{model} at {server} ({api}); {found}; {reach}")))
    }
}
