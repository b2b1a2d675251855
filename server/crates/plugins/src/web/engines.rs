//! The built-in search engines: SearXNG, and Brave's API.

use std::sync::Arc;

use belay_seams::*;
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::address::host;
use super::net::{self, Net};

const BRAVE_URL: &str = "https://api.search.brave.com/res/v1/web";
/// The plugin `credentials` masks it, and keeps it from commands.
const BRAVE_VARIABLE: &str = "BRAVE_API_KEY";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Searxng,
    Brave,
}

pub struct Engine {
    kind: Kind,
    url: Url,
    net: Arc<Net>,
}

impl Engine {
    pub fn new(kind: Kind, url: Option<&str>, net: Arc<Net>) -> Result<Self, String> {
        let url = url.or((kind == Kind::Brave).then_some(BRAVE_URL));
        let mut url = url
            .and_then(|url| Url::parse(url).ok())
            .filter(|url| ["http", "https"].contains(&url.scheme()))
            .ok_or(
                "`web.search_url` must be the engine's URL, such as \"http://localhost:8888\"",
            )?;
        let base = url.path().trim_end_matches('/').trim_end_matches("/search");
        url.set_path(&format!("{base}/search"));
        Ok(Self { kind, url, net })
    }

    async fn ask(&self, url: &Url, headers: HeaderMap) -> Result<Vec<u8>, ToolError> {
        let response = self.net.get(url, headers).await?;
        let advice = match (self.kind, response.status().as_u16()) {
            (_, 200) => return net::body(response).await,
            (_, 300..=399) => " The user must set `web.search_url` to where it has moved.",
            (Kind::Searxng, 403) => {
                " The user must add `json` to `search.formats` in its settings."
            }
            (Kind::Brave, 401 | 403 | 422) => " The user should check the key.",
            _ => "",
        };
        let (host, status) = (self.host(), response.status());
        Err(ToolError::failed(format!(
            "{host} answered {status}.{advice}"
        )))
    }
}

fn brave_key(cx: &CallContext) -> Result<HeaderValue, ToolError> {
    let key = match std::env::var(BRAVE_VARIABLE) {
        Ok(key) if !key.trim().is_empty() => Some(Secret(key)),
        _ => (cx.get::<dyn Credentials>()?.key("brave")).map_err(ToolError::failed)?,
    };
    let key = key.and_then(|key| HeaderValue::from_str(key.0.trim()).ok());
    key.ok_or_else(|| {
        ToolError::failed(format!(
            "There is no usable key for Brave. The user must set {BRAVE_VARIABLE}, or add `brave` to credentials.toml."
        ))
    })
}

#[async_trait]
impl WebSearch for Engine {
    fn host(&self) -> String {
        host(&self.url)
    }

    async fn search(&self, cx: &CallContext, query: &str) -> Result<Vec<WebHit>, ToolError> {
        let mut headers =
            HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]);
        let (option, list, excerpt) = match self.kind {
            Kind::Searxng => (("format", "json"), "/results", "content"),
            Kind::Brave => {
                headers.insert("x-subscription-token", brave_key(cx)?);
                (("text_decorations", "false"), "/web/results", "description")
            }
        };
        let mut url = self.url.clone();
        url.query_pairs_mut().extend_pairs([("q", query), option]);
        let body = self.net.in_time(self.ask(&url, headers)).await?;
        // Both repeat the query. Brave leaves its list out when it finds nothing.
        let answer = serde_json::from_slice::<Value>(&body).ok();
        let answer = answer.filter(|it| it.get("query").or(it.pointer(list)).is_some());
        let answer = answer.ok_or_else(|| {
            ToolError::failed(format!(
                "{} gave no search results in JSON. The user should check `web.search_url`.",
                self.host()
            ))
        })?;
        let hit = |hit: &Value| {
            Some(WebHit {
                url: hit["url"].as_str()?.into(),
                title: hit["title"].as_str().unwrap_or_default().into(),
                excerpt: hit[excerpt].as_str().unwrap_or_default().into(),
            })
        };
        let hits = answer.pointer(list).and_then(Value::as_array);
        Ok(hits.into_iter().flatten().filter_map(hit).collect())
    }
}
