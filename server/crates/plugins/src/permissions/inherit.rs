//! What a subagent may do: no more than its parent may now, and no more than its preset says.

use std::collections::BTreeMap;

use belay_seams::{Inherit, ReadOnly, Session};

use super::Mode;
use super::stored::SessionRules;

/// The rules that its ancestors were given for their sessions, one on each line.
const RULES: &str = "permissions.inherited_rules";
/// `ask` and `read-only` each forbid something that the other allows, so a subagent can have both.
const HELD: &str = "permissions.held_read_only";

/// Holds the configured mode.
pub struct Inherited(pub Mode);

/// The rules that hold for this session only.
pub fn session_rules(session: &Session) -> Vec<String> {
    let own = session.fold(|rules: &SessionRules| rules.allowed.clone());
    let inherited = session.state(|state| state.settings.get(RULES).cloned());
    let inherited = inherited.iter().flat_map(|it| it.lines().map(String::from));
    inherited.chain(own.unwrap_or_default()).collect()
}

impl Inherit for Inherited {
    fn settings(
        &self,
        parent: &Session,
        preset: &BTreeMap<String, String>,
    ) -> Vec<(&'static str, String)> {
        let above = Mode::of(parent, self.0);
        let own = preset.get(Mode::KEY).and_then(|name| Mode::named(name));
        let (mode, held) = match (above, own) {
            (Mode::Ask, Some(Mode::ReadOnly)) => (Mode::Ask, true),
            _ => (own.map_or(above, |own| own.min(above)), self.holds(parent)),
        };
        vec![
            (Mode::KEY, mode.name().into()),
            (HELD, if held { "on" } else { "" }.into()),
            (RULES, session_rules(parent).join("\n")),
        ]
    }
}

impl ReadOnly for Inherited {
    fn holds(&self, session: &Session) -> bool {
        session.state(|state| state.settings.get(HELD).is_some_and(|it| !it.is_empty()))
    }
}
