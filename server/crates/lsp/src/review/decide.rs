//! Keep and revert, as commands and as `agent/*` requests. They run aside, as a revert of unsaved
//! text waits for the editor.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use belay_protocol::{HunksParams, method};
use belay_seams::{Review, Selection};
use futures::{FutureExt, TryFutureExt};
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::{ExecuteCommandParams, MessageType};
use tower_lsp_server::jsonrpc::{Error, Id, Result};

use super::{hunks, touches};
use crate::actions::Aside;
use crate::agent::parse;
use crate::folders::service;
use crate::front::Front;
use crate::handle::Handle;
use crate::{failed, uri};

pub const KEEP: &str = "belay.keep";
pub const REVERT: &str = "belay.revert";

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Keep,
    Revert,
}

impl Front {
    /// Takes what a code action filled in, or `PATH LINE [REASON]` from a key binding.
    pub fn review_command(
        &mut self,
        verdict: Verdict,
        params: ExecuteCommandParams,
    ) -> Result<Aside> {
        let usage = || {
            Error::invalid_params(format!(
                "`{}` takes PATH and LINE; or run it as a code action",
                params.command
            ))
        };
        let (name, line, reason) = match params.arguments.as_deref().unwrap_or_default() {
            [filled @ Value::Object(_)] => return self.review(verdict, parse(filled.clone())?),
            [Value::String(name), line, reason @ ..] => {
                (name, line, reason.first().and_then(Value::as_str))
            }
            _ => return Err(usage()),
        };
        let line = line.as_u64().or_else(|| line.as_str()?.parse().ok());
        let line = line
            .and_then(|line| u32::try_from(line).ok()?.checked_sub(1))
            .ok_or_else(usage)?;
        let (path, reason) = (self.folders.locate(name)?, reason.map(String::from));
        let ((reviews, text), handle) = (self.reviewers(&path), self.handle.clone());
        Ok(Box::pin(async move {
            let all = hunks(&reviews, &path, text).await.map_err(failed)?;
            let hunk = all
                .into_iter()
                .find(|hunk| touches(hunk, line, line))
                .ok_or_else(|| {
                    failed(format!(
                        "the agent has no change at {}:{}",
                        path.display(),
                        line + 1
                    ))
                })?;
            let which = Selection::Hunks(path, vec![hunk.id]);
            handle
                .ask(move |front| front.carry_out(verdict, reviews, which, reason))
                .await?
                .await
        }))
    }

    /// Answers, unless it returns an error.
    pub fn review_method(&mut self, name: &str, id: Option<Id>, params: Value) -> Result<()> {
        let answer = match name {
            method::DIFF => self
                .call_diff(parse(params)?)
                .map_ok(|it| json!(it))
                .boxed(),
            method::DOCUMENT => self.call_uri(parse(params)?).map_ok(|it| json!(it)).boxed(),
            _ => {
                let verdict = if name == method::KEEP {
                    Verdict::Keep
                } else {
                    Verdict::Revert
                };
                self.review(verdict, parse(params)?)?
                    .map_ok(|()| Value::Null)
                    .boxed()
            }
        };
        let outbox = self.outbox.clone();
        tokio::spawn(async move { outbox.answer(id, answer.await) });
        Ok(())
    }

    fn review(&mut self, verdict: Verdict, params: HunksParams) -> Result<Aside> {
        let (reviews, which) = match (params.uri, params.hunks, params.session_id, params.turn) {
            (Some(uri), hunks, None, None) => {
                let path = uri::to_resolved(&uri)
                    .ok_or_else(|| Error::invalid_params(format!("`{uri}` is not a local file")))?;
                let reviews = self.reviewers(&path).0;
                (
                    reviews,
                    match hunks {
                        Some(ids) => Selection::Hunks(path, ids),
                        None => Selection::File(path),
                    },
                )
            }
            (None, None, Some(session), Some(turn)) => {
                let review = service(&self.folders.holding(&session)?)?;
                (vec![review], Selection::Turn(session, turn))
            }
            _ => {
                return Err(Error::invalid_params(
                    "give `uri`, with or without `hunks`; or `sessionId` and `turn`",
                ));
            }
        };
        Ok(self.carry_out(verdict, reviews, which, params.reason))
    }

    fn carry_out(
        &self,
        verdict: Verdict,
        reviews: Vec<Arc<dyn Review>>,
        which: Selection,
        reason: Option<String>,
    ) -> Aside {
        let handle = self.handle.clone();
        Box::pin(async move {
            let (mut files, mut left) = (Vec::<PathBuf>::new(), Vec::new());
            for review in reviews {
                let decided = match verdict {
                    Verdict::Keep => review.keep(which.clone(), reason.clone()).await,
                    Verdict::Revert => review.revert(which.clone(), reason.clone()).await,
                };
                let decided = decided.map_err(failed)?;
                files.extend(decided.files);
                left.extend(decided.left);
            }
            if files.is_empty() && left.is_empty() {
                return Err(failed(
                    "nothing was done: those changes are decided already, or their lines have changed since",
                ));
            }
            for path in files {
                if verdict == Verdict::Revert {
                    handle.bring_along(&path).await;
                }
                handle.tell(move |front| front.place_marks(&path, Duration::ZERO));
            }
            match left.is_empty() {
                true => Ok(()),
                false => Err(failed(left.join(" "))),
            }
        })
    }
}

impl Handle {
    /// Shows a revert on disk in a clean buffer that will not reload by itself. If that fails, the
    /// buffer keeps the diagnostic that says it is out of date.
    async fn bring_along(&self, path: &Path) -> Option<()> {
        let file = path.to_owned();
        let behind = self.ask(move |front| {
            let buffers = front.folders.setup.buffers.clone();
            let stale = buffers.stale(&file).filter(|_| !front.announced.agent)?;
            (stale.mergeable && !stale.unsaved).then_some(buffers)
        });
        behind.await.ok()??.merge(path).await.ok()?;
        self.tell(|front| {
            if front.announced.is_helix() {
                let message = "reverted and saved; run :reload before you edit on";
                front.outbox.show(MessageType::Info, message);
            }
        });
        Some(())
    }
}
