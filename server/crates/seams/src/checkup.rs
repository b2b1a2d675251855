//! What `belay doctor` asks of plugins.

use async_trait::async_trait;
use belay_kernel::View;
use serde::Serialize;

seam!(dyn Checkup => "checkup");

/// Registered under the name of what it examines.
#[async_trait]
pub trait Checkup: Send + Sync {
    /// Contacts no model or web service unless `online`.
    async fn examine(&self, view: &View, online: bool) -> Finding;
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    /// belay works, but not as well as it could.
    Warning,
    Broken,
}

pub struct Finding {
    pub health: Health,
    /// What was found, and what to do unless all is well. It holds no secret.
    pub text: String,
}

impl Health {
    pub fn because(self, text: impl ToString) -> Finding {
        Finding {
            health: self,
            text: text.to_string(),
        }
    }
}
