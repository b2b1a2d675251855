//! An external agent's request for permission, as one of belay's approvals.

use agent_client_protocol::v1::schema as acp;
use belay_protocol::{ApprovalAsked, Decision};
use belay_seams::Relay;

use crate::text;

/// Never picks an option that lasts, as belay could neither list nor take back such a rule.
pub async fn relay(
    user: &dyn Relay,
    call: acp::ToolCall,
    options: Vec<acp::PermissionOption>,
) -> acp::RequestPermissionOutcome {
    let of = |kind| Vec::from_iter(options.iter().filter(|it| it.kind == kind));
    let allows = of(acp::PermissionOptionKind::AllowOnce);
    let rejects = of(acp::PermissionOptionKind::RejectOnce);
    let mut asked = describe(call);
    if allows.len() > 1 {
        asked.choices = Some(allows.iter().map(|it| it.name.clone()).collect());
    }
    let chosen = match user.ask(asked).await.map(|it| (it.decision, it.message)) {
        Err(_) | Ok((Decision::Withdrawn, _)) => None,
        Ok((Decision::Reject, _)) => rejects.first(),
        Ok((_, answer)) => {
            let named = |name: &String| allows.len() == 1 || answer.as_ref() == Some(name);
            allows.iter().find(|it| named(&it.name)).or(rejects.first())
        }
    };
    chosen.map_or(acp::RequestPermissionOutcome::Cancelled, |option| {
        let selected = acp::SelectedPermissionOutcome::new(option.option_id.clone());
        acp::RequestPermissionOutcome::Selected(selected)
    })
}

fn describe(call: acp::ToolCall) -> ApprovalAsked {
    let (mut words, mut diff) = (Vec::new(), String::new());
    for content in call.content {
        match content {
            acp::ToolCallContent::Content(it) => {
                if let acp::ContentBlock::Text(block) = it.content {
                    words.push(block.text);
                }
            }
            acp::ToolCallContent::Diff(it) => {
                let (old, new) = (
                    it.old_text.as_deref().map(str::as_bytes),
                    it.new_text.as_bytes(),
                );
                diff.push_str(&text::diff(&it.path.to_string_lossy(), old, Some(new)).unified);
            }
            _ => {}
        }
    }
    let input = call.raw_input.unwrap_or_default();
    let command = input["command"].as_str().map(String::from);
    if words.is_empty() {
        words.push("The agent asks for permission.".into());
        let shown = command.is_some() || !diff.is_empty() || input.is_null();
        words.extend((!shown).then(|| input.to_string()));
    }
    let tool = call.name.unwrap_or_else(|| "tool".into());
    let title = call
        .title
        .strip_prefix(&format!("{tool} "))
        .unwrap_or(&call.title);
    ApprovalAsked {
        title: text::one_line(title),
        tool,
        reason: words.join("\n"),
        command,
        diff: Some(diff).filter(|it| !it.is_empty()),
        ..ApprovalAsked::default()
    }
}
