//! What all reverts share: the write, the places where it may go, and the messages.

use std::path::Path;
use std::sync::Arc;

use belay_kernel::{Plugin, View};
use belay_protocol::{InboxKind, Seq, UserMessage};
use belay_seams::*;

use super::ledger::Tracked;
use super::{ReviewPlugin, Reviewer, invalid};

impl Reviewer {
    /// A log may have been imported, so neither its paths nor its approvals prove anything.
    pub(super) async fn check_place(
        &self,
        session: &Session,
        view: &View,
        path: &Path,
    ) -> AgentResult<()> {
        let machines = view.get::<dyn Machines>().ok();
        if let Some(place) = machines.and_then(|it| it.left_behind(session, path)) {
            return Err(invalid(format!(
                "it was changed on {place}, where the session does not work now, so it was left"
            )));
        }
        let workspace = view.get::<Workspace>()?;
        let confiner = view.get::<dyn Confiner>().ok();
        let places = confiner
            .and_then(|it| it.confinement(session))
            .unwrap_or_default();
        let mut folders = [&workspace.root].into_iter().chain(&places.writable);
        let Some(below) = folders.find_map(|folder| path.strip_prefix(folder).ok()) else {
            return Err(invalid("it is outside the workspace, so it was left"));
        };
        let secret = view
            .get::<dyn SecretPaths>()
            .map(|it| it.in_any_mode(session));
        if below.iter().any(is_protected_name)
            || forbids(&places.protected, path)
            || forbids(&secret.unwrap_or_default(), path)
        {
            return Err(invalid("it is protected, so it was left"));
        }
        match view
            .get::<dyn FileSystem>()?
            .resolve(path)
            .await
            .map_err(invalid)?
            == path
        {
            true => Ok(()),
            false => Err(invalid("its path leads elsewhere, so it was left")),
        }
    }

    /// Makes the change, and then gives the file `mode`. Returns a note for the model, which
    /// there is if the change may be only in a buffer.
    pub(super) async fn restore(
        &self,
        session: &Arc<Session>,
        parent: Option<Seq>,
        change: Change,
        mode: Option<u32>,
    ) -> AgentResult<Option<String>> {
        let view = &session.prepared().await?;
        self.check_place(session, view, &change.path).await?;
        let by = Author {
            session,
            view,
            parent,
        };
        let applied = view.get::<dyn Changes>()?.apply(by, change).await;
        let refuse = |error: ToolError| invalid(error.message.trim_end_matches('.'));
        let applied = applied.map_err(refuse)?;
        if let Some(mode) = mode {
            applied.set_mode(by, mode).await.map_err(refuse)?;
        }
        Ok(applied.note)
    }
}

/// Why a hunk stays.
pub fn overlap(name: &str, hunk: &Tracked) -> String {
    match hunk.existed {
        true => format!(
            "{name}:{} has changed since the agent wrote it, so it was left.",
            hunk.lines.start + 1
        ),
        false => format!("{name} has changed since the agent made it, so it was kept."),
    }
}

/// The model reads `text` at its next step.
pub fn tell(agent: &dyn Agent, text: String) -> AgentResult<()> {
    let source = Some(ReviewPlugin::ID.into());
    let message = UserMessage {
        text,
        source,
        ..UserMessage::default()
    };
    agent.send(InboxKind::Inject, message).map(drop)
}
