//! Takes the force out of an imported session's events: its settings, its allow rules, and writes
//! that a revert must not follow. The events themselves change, so a fork at any point is as safe
//! as the whole. Nothing is lost, and replay puts them back.

use std::path::{Component, Path};

use belay_protocol::{Body, PluginRecord};
use belay_seams::file_of;
use belay_session::{PLAIN_UNTIL, TITLE_KEY};
use serde_json::Value;

use crate::events::UNRECORDED;

const PLUGIN: &str = "import";
/// No rule begins like this, so a marked one allows nothing.
const MARK: &str = "(imported) ";

/// Makes an event from the workspace `from` safe in `to`. `whole` says if its file versions came too.
pub(super) fn admit(body: &mut Body, from: &Path, to: &Path, whole: impl Fn(&Body) -> bool) {
    let safe = match &mut *body {
        Body::SessionSet(set) => [TITLE_KEY, PLAIN_UNTIL].contains(&&*set.key),
        // A workflow that waits would run at the next message.
        Body::PluginRecord(record) if record.plugin == crate::workflows::ID => false,
        Body::ApprovalAsked(asked) => {
            for rule in asked.rules.iter_mut().filter(|it| !it.starts_with(MARK)) {
                rule.insert_str(0, MARK);
            }
            true
        }
        other => match file_of(other) {
            None => true,
            Some(path) => (moved(path.as_ref(), from, to).filter(|_| whole(other)))
                .and_then(|path| with_path(other, path))
                .map(|moved| *other = moved)
                .is_some(),
        },
    };
    if !safe {
        hold(body);
    }
}

fn hold(body: &mut Body) {
    let (plugin, mut value) = (PLUGIN.into(), serde_json::json!(body));
    if let Body::FsWrite(write) = body {
        value[UNRECORDED] = Value::String(format!(
            "The change to {} cannot be reverted: it was imported without its versions, or is to a place that an import may not touch.",
            write.path
        ));
    }
    *body = PluginRecord { plugin, value }.into();
}

/// Keeps an event about a file out of review and revert.
pub(super) fn hold_file(body: &mut Body) {
    if file_of(body).is_some() {
        hold(body);
    }
}

/// The same file in the new workspace, if it is an ordinary one there and no link leads to it.
pub(super) fn moved(path: &Path, from: &Path, to: &Path) -> Option<String> {
    let mut moved = to.to_owned();
    for part in path.strip_prefix(from).ok()?.components() {
        let Component::Normal(name) = part else {
            return None;
        };
        moved.push(name);
        let holds_hooks = name.eq_ignore_ascii_case(belay_seams::UserScripts::FOLDER);
        if holds_hooks || belay_seams::is_protected_name(name) || moved.is_symlink() {
            return None;
        }
    }
    Some(moved.to_str().filter(|_| moved != to)?.into())
}

fn with_path(body: &Body, path: String) -> Option<Body> {
    let mut value = serde_json::to_value(body).ok()?;
    *value.pointer_mut("/data/path")? = Value::String(path);
    serde_json::from_value(value).ok()
}

/// The setting or question as it was before an import, if that changed it.
pub fn released(body: &Body) -> Option<Body> {
    match body {
        Body::PluginRecord(record) if record.plugin == PLUGIN => {
            let body = serde_json::from_value(record.value.clone()).ok();
            body.filter(|body| matches!(body, Body::SessionSet(_)))
        }
        Body::ApprovalAsked(asked) if asked.rules.iter().any(|it| it.starts_with(MARK)) => {
            let mut asked = asked.clone();
            for rule in &mut asked.rules {
                *rule = rule.trim_start_matches(MARK).into();
            }
            Some(asked.into())
        }
        _ => None,
    }
}
