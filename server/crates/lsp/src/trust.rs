//! Asks for trust in a workspace's config without taking the user's keys: a message, a diagnostic on
//! the file, and a code action there.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use belay_seams::{Trust, Untrusted};
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::*;
use tower_lsp_server::jsonrpc::{Error, Result};

use crate::actions::action;
use crate::folders::service;
use crate::front::Front;
use crate::{failed, uri};

pub const TRUST: &str = "belay.trust";

impl Front {
    fn untrusted(&self) -> impl Iterator<Item = (Arc<dyn Trust>, Untrusted)> {
        let gates = (self.folders.iter()).filter_map(|(_, tree)| service::<dyn Trust>(tree?).ok());
        gates.flat_map(|trust| std::iter::repeat(trust.clone()).zip(trust.untrusted()))
    }

    /// Tells the client what differs from what it was `told`. Unless something does, it touches no file.
    pub fn offer_trust(&mut self, told: &mut Vec<Untrusted>) {
        let offers = Vec::from_iter(self.untrusted().map(|(_, offer)| offer));
        if offers == *told {
            return;
        }
        let mut diagnostics = BTreeMap::new();
        for offer in &offers {
            if !told.contains(offer) {
                self.outbox.show(MessageType::Warning, &offer.message);
            }
            let (file, message) = (uri::resolve(&offer.file), offer.message.clone());
            let diagnostic = self.diagnostic(&file, 0..0, DiagnosticSeverity::Warning, message);
            diagnostics.insert(file, vec![diagnostic]);
        }
        self.publish_all("trust", diagnostics);
        *told = offers;
    }

    /// Only in the file itself, where the user sees what they trust.
    pub fn trust_action(&self, document: &Uri) -> Option<CodeActionResponse> {
        let path = || uri::to_resolved(&document.0);
        let (_, offer) = self
            .untrusted()
            .find(|(_, it)| Some(uri::resolve(&it.file)) == path())?;
        let argument = json!({"file": offer.file.to_str()?, "hash": offer.hash?});
        Some(action("Trust this config", TRUST, vec![argument]))
    }

    pub fn trust(&self, command: ExecuteCommandParams) -> Result<()> {
        let argument: Value = command
            .arguments
            .into_iter()
            .flatten()
            .next()
            .unwrap_or_default();
        let file = argument["file"].as_str().map(Path::new);
        let offer = self.untrusted().find(|(_, it)| Some(&*it.file) == file);
        let (Some((trust, _)), Some(hash)) = (offer, argument["hash"].as_str()) else {
            return Err(Error::invalid_params(format!(
                "`{TRUST}` takes the {{file, hash}} of an untrusted config; run it as a code action in that file"
            )));
        };
        trust.trust(hash).map_err(failed)
    }
}
