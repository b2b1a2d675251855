//! Deleting and archiving: the space comes back, and every other session reads as before.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::forks::{fork, say, sessions, write};
use crate::support::{Reply, World};

fn log_file(world: &World) -> PathBuf {
    let mut folders = world.belay_home.join("workspaces").read_dir().unwrap();
    folders.next().unwrap().unwrap().path().join("log.db")
}

fn age(world: &World, id: &str, days: i64) {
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
        for table in ["events", "packs", "blobs", "uses"] {
            let count = sql.query_row(&format!("SELECT count(*) FROM {table}"), [], |it| it.get(0));
            assert_eq!(count, Ok(0), "{table}, seed {seed}");
        }
    }
}
