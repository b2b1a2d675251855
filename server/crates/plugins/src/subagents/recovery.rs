//! The end of subagents whose parent closes, or was killed. After a crash nothing runs again: each
//! child's log is repaired, and the parent is told how far it got.

use std::sync::Arc;

use belay_protocol::{InboxKind, Seq, SessionId, SubagentEnd, SubagentStart};
use belay_seams::*;

use super::account::{Account, check_child};
use super::copy::PrivateCopy;
use super::family::{Family, Logged, tell};
use super::tool::NAME;

pub struct Recovery;

#[async_trait]
impl Lifecycle for Recovery {
    async fn reopened(&self, session: &Arc<Session>) -> Vec<(Seq, Verdict)> {
        let untold = session.fold(|it: &Logged| it.untold.clone());
        let (untold, mut verdicts) = (untold.unwrap_or_default(), Vec::new());
        let open = session.state(|state| {
            let calls = state.calls.iter().filter(|it| it.call.name == NAME);
            Vec::from_iter(calls.filter_map(|it| it.seq))
        });
        for &call in open.iter().filter(|call| !untold.contains_key(call)) {
            // It may have been making a copy.
            if let Ok(copy) = PrivateCopy::at(session, call) {
                copy.remove().await;
            }
        }
        for (call, (start, end)) in untold {
            let end = match end {
                Some(end) => end,
                None => {
                    let end = wind_up(session, call, &start).await;
                    if !open.contains(&call) {
                        tell(
                            session,
                            InboxKind::Inject,
                            format!("Subagent {}: {}", end.id, end.text),
                        );
                    }
                    session.stage(Draft::under(call, end.clone()));
                    end
                }
            };
            verdicts.push(match end.failed {
                true => (call, (codes::OUTCOME_UNKNOWN, end.text)),
                false => (call, (codes::APPLIED, format!("{FINISHED}\n{}", end.text))),
            });
        }
        verdicts
    }

    async fn closing(&self, session: &Arc<Session>) {
        let running = session.local::<Family>().running();
        running.iter().for_each(|child| child.cancel.cancel());
        for child in running {
            _ = child.ended().await;
        }
    }
}

const FINISHED: &str =
    "belay stopped after the subagent had finished. Do not repeat it. Its report:";
const BROKEN_OFF: &str = "belay stopped while the subagent worked, and it has not been started again. \
    Check what it did before you repeat any of it.";

async fn wind_up(parent: &Session, call: Seq, start: &SubagentStart) -> SubagentEnd {
    let (mut text, mut failed) = (BROKEN_OFF.to_owned(), true);
    if let Some(id) = &start.session {
        match repaired(parent, id).await {
            Ok(account) => {
                let changes = match PrivateCopy::at(parent, call) {
                    Ok(copy) if start.copy => copy.abandon().await,
                    Ok(copy) => account.changes(&copy.of),
                    Err(_) => String::new(),
                };
                failed = !account.completed() || start.copy;
                text = match failed {
                    true => format!("{text}\n{}", account.so_far(id, &changes)),
                    false => format!("{}\n\n{changes}", account.said).trim().into(),
                };
            }
            Err(error) => text += &format!("\nIts session {id} cannot be repaired: {error}"),
        }
    }
    SubagentEnd {
        id: start.id,
        text,
        failed,
    }
}

async fn repaired(parent: &Session, id: &SessionId) -> AgentResult<Account> {
    let view = parent.view();
    let (agents, store) = (view.get::<dyn Agents>()?, view.get::<dyn Store>()?);
    check_child(&*store, parent.id(), id)?;
    agents.open(id).await?;
    agents.close(id).await;
    Ok(Account::read(&*store, id)?)
}
