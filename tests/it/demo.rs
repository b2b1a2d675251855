//! `belay demo`, as a newcomer runs it.

use crate::support::{Model, World};

#[test]
fn the_demo_survives_a_kill_and_touches_nothing_of_the_users() {
    let model = Model::script([]);
    let world = World::new().with_model(&model);
    let scratch = world.home.join("tmp");
    std::fs::create_dir(&scratch).unwrap();
    let world = world.with_env("TMPDIR", &scratch);
    world.config("this is not TOML");

    let shown = world.run(&["demo"]).ok();
    let mut rest = shown.as_str();
    for expected in [
        "scripted",
        "✗ bash sh test.sh",
        "+echo $(((route + rope - 1) / rope))",
        "✓ bash sh test.sh",
        "kill -9",
        "✗ bash sh publish.sh 1.0.1 · TOOL_OUTCOME_UNKNOWN",
        "✓ read releases.log",
        "releases.log has 1 line",
    ] {
        let found = rest.split_once(expected);
        rest = found
            .unwrap_or_else(|| panic!("no {expected:?} in:\n{shown}"))
            .1;
    }
    assert!(!shown.contains('\x1b'));
    assert!(model.requests().is_empty());
    let entries = |folder| std::fs::read_dir(folder).unwrap().count();
    let left = [&scratch, &world.workspace, &world.belay_home].map(entries);
    assert_eq!(left, [0, 0, 1]);
}
