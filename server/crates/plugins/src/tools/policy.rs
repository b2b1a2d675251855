//! Whether a call may run: the pre-execute hooks, the guards, and then the user.

use belay_kernel::{Registered, Seam};
use belay_protocol::*;
use belay_seams::*;

/// Arguments that are longer may be cut in a title, so an approval shows them whole.
const FITS_TITLE: usize = 150;

/// The question for the user, if there is one. Any denial wins over every other answer.
pub async fn judge(
    cx: &CallContext,
    access: &[Access],
) -> Result<Option<ApprovalAsked>, ToolError> {
    let mut question: Option<ApprovalAsked> = None;
    let (mut vouched, mut needs_user) = (false, false);
    for hook in cx.view.all::<dyn PreExecute>() {
        match caught(hook.value.pre_execute(cx, access))
            .await
            .unwrap_or_else(Permission::Deny)
        {
            Permission::Allow => {}
            Permission::Vouch => vouched = true,
            Permission::Deny(reason) => return Err(deny(cx, &hook, reason)),
            Permission::Ask { reason, rules } => {
                needs_user |= rules.is_empty();
                let question = question.get_or_insert_default();
                question.reason = format!("{} {reason}", question.reason).trim_start().into();
                question.rules.extend(rules);
            }
        }
    }
    match objection(cx, access).await {
        Some((guard, reason)) => Err(deny(cx, &guard, reason)),
        None => Ok(question.filter(|_| needs_user || !vouched)),
    }
}

/// The first guard that denies the call, and why. Nothing is logged.
pub async fn objection<'a>(
    cx: &'a CallContext,
    access: &[Access],
) -> Option<(Registered<'a, dyn Guard>, Reason)> {
    for guard in cx.view.all::<dyn Guard>() {
        if let Some(reason) = caught(guard.value.deny(cx, access))
            .await
            .unwrap_or_else(Some)
        {
            return Some((guard, reason));
        }
    }
    None
}

/// Shows the user exactly what the call would do, and waits for the decision.
pub async fn ask(
    cx: &CallContext,
    access: &[Access],
    mut question: ApprovalAsked,
) -> Result<(), ToolError> {
    question.tool = cx.call.name.clone();
    for access in access {
        match access {
            Access::Command { command, .. } => question.command = Some(command.clone()),
            Access::Write {
                path,
                diff,
                line,
                change,
            } => {
                if let Some(change) = change {
                    question
                        .writes
                        .push(change.stored(&*cx.get::<dyn Store>()?)?);
                }
                question.diff.get_or_insert_default().push_str(diff);
                question.location.get_or_insert(Location {
                    path: path.to_string_lossy().into(),
                    line: *line,
                });
            }
            Access::Opaque | Access::Query if cx.call.arguments.len() > FITS_TITLE => {
                question.command = Some(cx.call.arguments.clone());
            }
            Access::Read(_) | Access::Host(_) | Access::Opaque | Access::Query => {}
        }
    }
    let nobody = |_| {
        ToolError::new(
            codes::DENIED,
            "This needs approval, and there is nobody to ask.",
        )
    };
    let approver = cx.view.get::<dyn Approver>().map_err(nobody)?;
    let decided = approver
        .ask(cx, question)
        .await
        .map_err(ToolError::failed)?;
    match (decided.decision, decided.message) {
        (Decision::Withdrawn, _) => Err(not_started()),
        (Decision::Reject, Some(message)) => Err(ToolError::new(
            codes::DENIED,
            format!("The user rejected this call: {message}"),
        )),
        (Decision::Reject, None) => Err(ToolError::new(
            codes::DENIED,
            "The user rejected this call. Do not try to get the same effect in another way.",
        )),
        // The mode may have changed while the question waited.
        (Decision::Once | Decision::Session | Decision::Always, _) => {
            judge(cx, access).await.map(drop)
        }
    }
}

pub fn not_started() -> ToolError {
    ToolError::new(
        codes::NOT_STARTED,
        "The user cancelled the turn before this call began.",
    )
}

fn deny<S: Seam + ?Sized>(cx: &CallContext, hook: &Registered<'_, S>, reason: Reason) -> ToolError {
    cx.session
        .stage(decision(hook, Some(cx.seq), HookAction::Deny, &reason));
    ToolError::new(codes::DENIED, reason)
}
