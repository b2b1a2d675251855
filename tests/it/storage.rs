//! Deleting and archiving: the space comes back, and every other session reads as before.

use std::collections::BTreeMap;
use std::path::PathBuf;

use belay_protocol::*;
use serde_json::json;

use crate::forks::{fork, say, sessions, write};
use crate::support::rig::{Rig, stored};
use crate::support::{Model, Reply, World};

pub fn log_file(world: &World) -> PathBuf {
    let mut folders = world.belay_home.join("workspaces").read_dir().unwrap();
    folders.next().unwrap().unwrap().path().join("log.db")
}

pub fn age(world: &World, id: &str, days: i64) {
    let sql = rusqlite::Connection::open(log_file(world)).unwrap();
    let update = "UPDATE sessions SET updated = updated - ? * 86400000 WHERE id = ?";
    sql.execute(update, (days, id)).unwrap();
}

fn noise(random: &mut fastrand::Rng, length: usize) -> String {
    (0..length).map(|_| random.alphanumeric()).collect()
}

fn latest(world: &World) -> String {
    sessions(world)[0]["id"].as_str().unwrap().into()
}

#[test]
fn deleting_shrinks_the_file_once_no_fork_needs_the_content() {
    let world = World::new();
    let big = noise(&mut fastrand::Rng::with_seed(1), 400_000);
    say(
        &world,
        &["Zebra."],
        [write("big.txt", &big), Reply::text("Done.")],
    );
    let (id, size) = (latest(&world), || {
        log_file(&world).metadata().unwrap().len()
    });
    let full = size();
    let new = fork(&world, &[&id]);
    assert!(size() < full + 20_000);
    let sizes = sessions(&world)
        .into_iter()
        .map(|it| it["size"].as_u64().unwrap());
    assert!(matches!(Vec::from_iter(sizes)[..], [1..1000, (500_000..)]));
    assert!(world.run(&["search", "zebra"]).ok().contains(&id));

    world.run(&["delete", &id]).ok();
    assert!(world.run(&["search", "zebra"]).ok().contains(&new));
    say(&world, &["Hi."], [Reply::text("Hi.")]);
    assert!(world.run(&["diff", "last", &new]).ok().contains(&big));
    world.run(&["delete", &new]).ok();
    assert!(size() < full - 500_000, "{} of {full}", size());
    assert!(world.run(&["log", &id]).fails(2).contains("no session"));
}

#[test]
fn no_byte_of_a_deleted_session_stays_on_disk() {
    for archived in [false, true] {
        let world = World::new();
        say(&world, &["Another."], [Reply::text("Yes.")]);
        let long = "A zebra! ".repeat(2000);
        let replies = [write("zebra.txt", &long), Reply::text(&long)];
        say(&world, &["The word is zebra."], replies);
        let id = latest(&world);
        say(&world, &["A third."], [Reply::text("Yes.")]);
        world.run(&["search", "zebra"]).ok();
        if archived {
            age(&world, &id, 8);
            world.run(&["archive"]).ok();
        }
        world.run(&["delete", &id]).ok();
        let mut grep = world.program("grep");
        let found = grep.args(["-rl", "zebra"]).arg(&world.belay_home).output();
        assert_eq!(String::from_utf8(found.unwrap().stdout).unwrap(), "");
    }
}

#[test]
fn only_a_session_idle_for_a_week_is_archived_and_it_goes_on_as_before() {
    let world = World::new();
    let answer = (0..3000).fold(Reply::empty(), |reply, _| reply.and_text("word "));
    say(&world, &["Old."], [answer]);
    let (id, before, size) = (
        latest(&world),
        world.events(),
        sessions(&world)[0]["size"].as_u64(),
    );
    age(&world, &id, 6);
    assert!(world.run(&["archive"]).ok().contains("0 of 1"));
    age(&world, &id, 2);
    say(&world, &["New."], [Reply::text("Yes.")]);
    let old = &sessions(&world)[1];
    assert!(
        old["archived"] == true && old["size"].as_u64() < size,
        "{old}"
    );
    assert_eq!(world.events_of(&id), before);
    let model = say(&world, &["--resume", &id, "More."], [Reply::text("Yes.")]);
    assert!(model.request(1).body.contains("Old."));
    assert_eq!(sessions(&world)[0]["archived"], false);
}

#[test]
fn no_order_of_forks_turns_archiving_and_deleting_changes_another_log() {
    for seed in 0..3 {
        let (world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
        say(&world, &["Go."], [Reply::text("Yes.")]);
        // By age, so that a seed decides all.
        let mut logs = BTreeMap::from([(0, (latest(&world), world.events()))]);
        for round in 1..30 {
            let key = *random.choice(logs.keys()).unwrap();
            let (id, log) = logs[&key].clone();
            match random.u8(..8) {
                0..3 => {
                    let at = random.usize(log.len() / 2..log.len()) + 1;
                    let new = fork(&world, &[&id, "--at", &at.to_string()]);
                    logs.insert(round, (new.clone(), world.events_of(&new)));
                }
                3 | 4 => {
                    let answer = Reply::text(&noise(&mut random, 1000));
                    say(&world, &["--resume", &id, "More."], [answer]);
                    let longer = world.events_of(&id);
                    assert!(longer.starts_with(&log), "seed {seed}");
                    logs.insert(key, (id, longer));
                }
                6.. if logs.len() > 1 => {
                    world.run(&["delete", &id]).ok();
                    logs.remove(&key);
                }
                _ => {
                    age(&world, &id, 8);
                    world.run(&["archive"]).ok();
                }
            }
        }
        for (id, log) in logs.values() {
            assert_eq!(&world.events_of(id), log, "seed {seed}");
            world.run(&["delete", id]).ok();
        }
        let sql = rusqlite::Connection::open(log_file(&world)).unwrap();
        for table in ["events", "packs", "blobs", "uses", "pins", "snapshots"] {
            let count = sql.query_row(&format!("SELECT count(*) FROM {table}"), [], |it| it.get(0));
            assert_eq!(count, Ok(0), "{table}, seed {seed}");
        }
    }
}

#[test]
fn long_outputs_go_with_the_last_session_that_has_their_call() {
    let world = World::new();
    let count = || {
        [
            Reply::call("bash", json!({"command": "seq 100000"})),
            Reply::text("Done."),
        ]
    };
    let files = |folder| {
        let files = log_file(&world).with_file_name(folder).read_dir().unwrap();
        files.count()
    };
    say(&world, &["Count."], count());
    let first = latest(&world);
    let second = fork(&world, &[&first]);
    let third = fork(&world, &[&first]);
    for id in [&first, &second] {
        say(&world, &["--resume", id, "Again."], count());
    }
    assert_eq!(files("output"), 3);
    for (id, left) in [(&first, 2), (&second, 1), (&third, 0)] {
        world.run(&["delete", id]).ok();
        assert_eq!(files("output"), left);
    }
    assert_eq!(files("locks"), 1, "only the database's own lock stays");
}

#[tokio::test]
async fn a_streamed_text_is_kept_once_and_its_chunks_read_as_they_came() {
    // No loop made this log.
    let rig = Rig::on_disk(&Model::script([]), |_| {}).unreplayed();
    let (store, mut random) = (rig.store(), fastrand::Rng::with_seed(1));
    let (id, writer) = store.create().unwrap();
    let (mut message, mut bodies) = (AssistantMessage::default(), Vec::<Body>::new());
    for number in 0..400 {
        let text = format!("é\"{}\n", noise(&mut random, 1000));
        let (kind, whole) = match random.bool() {
            true => (ChunkKind::Text, &mut message.text),
            false => (ChunkKind::Reasoning, &mut message.reasoning),
        };
        // The first few are of an attempt that failed.
        whole.push_str(if number < 3 { "" } else { &text });
        bodies.push(AssistantChunk { kind, text }.into());
        if number % 50 == 9 {
            bodies.push(InboxDrop { id: 1 }.into());
        }
    }
    bodies.push(message.into());
    let event = |(body, seq)| Event {
        seq,
        time: seq,
        body,
        parent: None,
    };
    let log = Vec::from_iter(bodies.into_iter().zip(1..).map(event));
    for event in &log {
        writer.commit(&[event.clone().into()]).unwrap();
    }
    drop(writer);
    assert!(stored(&*store, &id) == log);
    let sql = rusqlite::Connection::open(log_file(&rig.world)).unwrap();
    let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    let size: i64 = sql.query_row(size, [], |it| it.get(0)).unwrap();
    assert!(size < 450_000, "{size}");

    // A fork that has some chunks and not their message.
    let new = store.fork(&id, 200, Vec::new()).unwrap();
    store.delete(&id).unwrap();
    assert!(stored(&*store, &new) == log[..200]);
    age(&rig.world, &new.0, 8);
    while store.archive_some().unwrap() {}
    assert!(stored(&*store, &new) == log[..200]);
}
