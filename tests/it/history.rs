//! `belay search` and the tool `history`.

use serde_json::{Value, json};

use crate::support::{Model, Reply, World};

fn ask(world: &World, args: &[&str], answer: &str) {
    let model = Model::script([Reply::text(answer)]);
    world
        .spawn_with(&model, &[&["run"], args].concat())
        .wait()
        .ok();
}

fn search(world: &World, words: &str) -> Vec<Value> {
    let lines = world.run(&["search", "--json", "--", words]).ok();
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn index(world: &World) -> Option<std::path::PathBuf> {
    let workspace = belay_seams::Workspace {
        opened: None,
        root: world.workspace.clone(),
        config_dir: world.belay_home.clone(),
        data_dir: world.belay_home.clone(),
    };
    Some(workspace.state_dir().join("search.db")).filter(|file| file.exists())
}

#[test]
fn words_are_found_and_never_taken_for_syntax() {
    let world = World::new();
    assert!(search(&world, "zebra").is_empty());
    ask(
        &world,
        &["Rename parse_header in src/a.rs, NOT the Zebras."],
        "数据库连接失败 in the café.",
    );
    assert_eq!(index(&world), None);
    for (words, matches) in [
        ("zebra", 1),
        ("parse_header src/a.rs", 1),
        ("连接", 1),
        ("CAFE", 1),
        ("rename NOT zebra", 1),
        ("\"zebra", 1),
        ("-zebra (", 1),
        ("zebra OR café", 0),
        ("zeb*", 0),
        ("text:zebra", 0),
        ("* \" ^", 0),
        ("", 0),
    ] {
        assert_eq!(search(&world, words).len(), matches, "{words}");
    }
    ask(&world, &["--resume", "last", "Again."], "One more zebra.");
    assert_eq!(search(&world, "zebra").len(), 2);
    std::fs::write(index(&world).unwrap(), "damage ".repeat(999)).unwrap();
    assert_eq!(search(&world, "zebra").len(), 2);
}

#[test]
fn the_model_finds_and_reads_an_earlier_session() {
    let world = World::new();
    let answer = format!(
        "{}The zebra port is 4711.{} The end.",
        "before ".repeat(99),
        " after".repeat(3000)
    );
    ask(&world, &["Which port?"], &answer);
    let hit = &search(&world, "zebra")[0];
    let id = format!("{}:{}", hit["session"].as_str().unwrap(), hit["seq"]);
    let queries = ["zebra port", "zebra", &id, &format!("{id}+16384")];
    let results = world.calls(queries.map(|query| ("history", json!({"query": query}))));
    assert!(results[0].text.starts_with(&id) && results[0].text.contains("4711"));
    assert_eq!(
        results[1].text.lines().count(),
        1,
        "a search does not find itself"
    );
    assert!(results[2].text.ends_with(&format!("{id}+16384]")));
    assert!(results[3].text.ends_with("The end."));
}
