//! What ties a child at work to its parent: settings go down, and spending goes up.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use belay_protocol::{SubagentUsage, Total};
use belay_seams::*;
use belay_session::spent_since;
use parking_lot::Mutex;

#[derive(Default)]
struct Ties {
    /// Its preset's settings when it began, so that a change of config cannot lift a limit.
    preset: OnceLock<BTreeMap<String, String>>,
    charged: Mutex<Total>,
}

pub fn begin(child: &Session, preset: BTreeMap<String, String>) {
    child.local::<Ties>().preset.get_or_init(|| preset);
    inherit(child);
}

/// Brings a child's settings into line with those of its ancestors. Any other session is left alone.
pub fn inherit(child: &Session) {
    let Some(parent) = child.parent() else { return };
    inherit(parent);
    let ties = child.local::<Ties>();
    let preset = ties.preset.get_or_init(BTreeMap::new);
    for hook in parent.view().all::<dyn Inherit>() {
        for (key, value) in hook.value.settings(parent, preset) {
            super::set(child, key, value);
        }
    }
}

/// Logs what a child has spent since the last time with its parent, and so on upward.
pub fn charge(child: &Session) {
    let Some(parent) = child.parent() else { return };
    let (now, link) = child.state(|state| (state.totals.session, state.parent.clone()));
    let earlier = std::mem::replace(&mut *child.local::<Ties>().charged.lock(), now);
    if let Some(link) = link.filter(|_| now != earlier) {
        let total = spent_since(earlier, now);
        // A log that cannot be written stops its own session.
        _ = parent.append(Draft::under(link.call, SubagentUsage { total }));
        charge(parent);
    }
}
