//! A search engine. The service is optional, and `web_search` is offered only with it.

use async_trait::async_trait;
use serde::Serialize;

use crate::{CallContext, ToolError};

seam!(dyn WebSearch => "web-search");

#[async_trait]
pub trait WebSearch: Send + Sync {
    /// Where queries go, as in [`Access::Host`](crate::Access::Host).
    fn host(&self) -> String;
    /// The best first. Dropping the future ends the search.
    async fn search(&self, cx: &CallContext, query: &str) -> Result<Vec<WebHit>, ToolError>;
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct WebHit {
    pub title: String,
    pub url: String,
    pub excerpt: String,
}
