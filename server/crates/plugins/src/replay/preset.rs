//! What a replay under another preset changes: the preset that the log names, and the mode that the
//! session begins in. A replay can add no event, so that mode goes into the config.

use belay_kernel::{Config, Origin};
use belay_protocol::{Body, Event};

use super::WhatIf;
use super::record::Record;

const MODE: &str = "permissions.mode";

/// Puts `preset` in the place of the recorded one, whose mode then counts for nothing.
pub fn swap(events: &mut [Event], preset: &str) {
    let mut recorded = None;
    for event in events.iter_mut() {
        match &mut event.body {
            Body::SessionStart(start) => recorded = start.preset.replace(preset.into()),
            Body::SessionFork(fork) => fork.preset = None,
            _ => {}
        }
    }
    let setup = events.iter().find_map(|it| match Record::of(&it.body)? {
        Record::Setup(setup) => Some(setup),
        _ => None,
    });
    let had_mode = (recorded.zip(setup))
        .is_some_and(|(name, setup)| setup.settings.contains_key(&format!("presets.{name}.mode")));
    let first_mode = events.iter_mut().find_map(|it| match &mut it.body {
        Body::SessionSet(set) if set.key == MODE => Some(set),
        _ => None,
    });
    if let Some(set) = first_mode.filter(|_| had_mode) {
        set.key = format!("replaced.{MODE}");
    }
}

/// As in a run, `--set` wins over the preset.
pub fn set_mode(config: &mut Config, what_if: &WhatIf) {
    if let Some(name) = &what_if.preset
        && let Some(mode) = config.table("presets")[name].get("mode")
        && !what_if.set.iter().any(|it| it.starts_with(MODE))
    {
        let (layer, place) = ("--preset", None);
        config.set(MODE, mode.clone(), Origin { layer, place });
    }
}
