//! Kills the real binary again and again, then holds the log, the disk and what clients saw against
//! each other. The scripted server refuses any request that is not valid.
//!
//! `BELAY_TORTURE_KILLS` sets the count, and `BELAY_TORTURE_SEED` the first session's seed.

#![cfg(target_os = "linux")]

mod script;
mod victim;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use belay_protocol::{Body, Event};
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::Value;

use crate::support::{Model, World, wait_until};
use script::{Kind, Script};
use victim::Moment;

const KILLS_PER_SESSION: u64 = 10;
const THREADS: usize = 4;

type Counts = Mutex<BTreeMap<String, u64>>;

fn count(counts: &Counts, what: &str) {
    *counts.lock().entry(what.into()).or_default() += 1;
}

#[test]
fn no_kill_repeats_an_effect_loses_an_event_or_gets_a_wrong_verdict() {
    let setting =
        |name, default: u64| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let first = setting("BELAY_TORTURE_SEED", 1);
    let end = first + setting("BELAY_TORTURE_KILLS", 200).div_ceil(KILLS_PER_SESSION);
    let (next, counts) = (AtomicU64::new(first), Counts::default());
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                let seeds = std::iter::repeat_with(|| next.fetch_add(1, SeqCst));
                for seed in seeds.take_while(|&seed| seed < end) {
                    println!("seed {seed}");
                    session(seed, &counts);
                }
            });
        }
    });
    let counts = counts.into_inner();
    println!("{counts:#?}");
    for reached in [
        "done",
        "TOOL_NOT_STARTED",
        "TOOL_OUTCOME_UNKNOWN",
        "approvals",
    ] {
        assert!(
            counts.contains_key(reached),
            "the mix never reached {reached}"
        );
    }
}

fn session(seed: u64, counts: &Counts) {
    let (mut rng, world) = (Rng::with_seed(seed), World::new());
    let script = Arc::new(Script {
        workspace: world.workspace.clone(),
        seed,
        calls: Mutex::default(),
        finish: false.into(),
    });
    let model = Model::respond({
        let script = script.clone();
        move |request| script.reply(request.number)
    });
    let temp = world.home.join("tmp");
    fs::create_dir(&temp).unwrap();
    let world = world.with_model(&model).with_env("TMPDIR", &temp);
    if rng.usize(..3) == 0 {
        world.config("permissions.mode = 'ask'");
    }

    let (mut id, mut seen, mut kills) = (None::<String>, Vec::new(), 0);
    while kills < KILLS_PER_SESSION {
        let life = if rng.bool() {
            victim::editor
        } else {
            victim::command_line
        };
        let (events, killed) = life(&world, id.as_deref(), Moment::pick(&mut rng));
        seen.extend(events);
        if killed {
            kills += 1;
            count(counts, "kills");
        }
        wait_until(&format!("the orphans of seed {seed} to end"), || {
            !any_process_in(world.home.parent().unwrap())
        });
        id = id.or_else(|| {
            let listed: Value =
                serde_json::from_str(&world.run(&["sessions", "--json"]).ok()).ok()?;
            listed["id"].as_str().map(String::from)
        });
    }
    script.finish.store(true, SeqCst);
    world.run(&["run", "Finish.", "--resume", "last"]).ok();

    let log = world.events();
    assert!(log.iter().zip(1..).all(|(event, seq)| event.seq == seq));
    for event in seen {
        let event: Event = serde_json::from_value(event).unwrap();
        assert_eq!(log.get(event.seq as usize - 1), Some(&event), "seed {seed}");
        count(counts, "events seen");
    }
    judge(&script, &log, counts);
    wait_until("the last worker to end", || {
        !any_process_in(world.home.parent().unwrap())
    });
    let litter = [names(&world.workspace), names(&temp)].concat();
    let litter = Vec::from_iter(
        litter
            .iter()
            .filter(|it| !it.starts_with("old-") && !it.starts_with("new-")),
    );
    assert!(litter.is_empty(), "seed {seed} left {litter:?}");
}

/// Holds each call's one result to what the disk says.
fn judge(script: &Script, log: &[Event], counts: &Counts) {
    let key = |id: &str| id.splitn(3, '_').last().unwrap().to_owned();
    let mut story = BTreeMap::<_, Vec<_>>::new();
    for event in log {
        let mut tell = |id, what| story.entry(key(id)).or_default().push(what);
        match &event.body {
            Body::AssistantMessage(message) => {
                message.calls.iter().for_each(|it| tell(&it.id, "made"))
            }
            Body::ToolStart(start) => tell(&start.call_id, "started"),
            Body::ToolResult(result) => {
                tell(&result.call_id, result.code.as_deref().unwrap_or("done"))
            }
            Body::ApprovalAsked(_) => count(counts, "approvals"),
            _ => {}
        }
    }
    for (key, &kind) in script.calls.lock().iter() {
        let (story, effect) = (
            story.remove(key).unwrap_or_default(),
            script.took_effect(kind, key),
        );
        let changes_a_file = !matches!(kind, Kind::Bash | Kind::Read);
        let true_to_disk = match story[..] {
            [] | ["made", "TOOL_NOT_STARTED"] => !effect,
            ["made", "started", "done"] => effect || kind == Kind::Read,
            ["made", "started", "TOOL_APPLIED"] => effect && changes_a_file,
            ["made", "started", "TOOL_NOT_APPLIED"] => !effect && kind != Kind::Bash,
            ["made", "started", "TOOL_OUTCOME_UNKNOWN"] => !changes_a_file,
            _ => false,
        };
        let seed = script.seed;
        assert!(
            true_to_disk,
            "seed {seed}: {kind:?} {key} is logged as {story:?}; took effect: {effect}"
        );
        story.last().into_iter().for_each(|end| count(counts, end));
    }
    assert!(story.is_empty(), "the model never made {story:?}");
}

fn names(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().flatten();
    entries
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect()
}

/// Whether a live process works in a world's folder, or is a belay that has its home there.
fn any_process_in(root: &Path) -> bool {
    let (name, belay) = (
        root.to_str().unwrap(),
        Path::new(env!("CARGO_BIN_EXE_belay")),
    );
    names("/proc")
        .iter()
        .filter(|id| id.parse::<u32>().is_ok())
        .any(|id| {
            let link = |file| fs::read_link(format!("/proc/{id}/{file}")).unwrap_or_default();
            let holds = |file| {
                fs::read(format!("/proc/{id}/{file}"))
                    .is_ok_and(|it| String::from_utf8_lossy(&it).contains(name))
            };
            link("cwd").starts_with(root)
                || holds("cmdline")
                || (link("exe") == belay && holds("environ"))
        })
}
