//! The plugins in examples/plugins, installed and used as their page says.

use super::*;

#[test]
fn both_examples_install_and_work_together() {
    for world in crate::shell::sandboxed() {
        let world = world.with_env("BELAY_MODEL", "plugin:lockfiles/puppet");
        let folder = |name: &str| repository().join("examples/plugins").join(name);
        let (todos, lockfiles) = (folder("todos"), folder("lockfiles"));
        let install = ["plugin", "install", todos.to_str().unwrap(), "--yes"];
        world.run(&install[..3]).fails(1);
        assert!(world.run(&install).ok().contains("to read $WORKSPACE"));
        (world.run(&["plugin", "install", lockfiles.to_str().unwrap()])).ok();
        world.write("src/a.rs", "fn a() {}\r\n// TODO: café\r\n");
        world.write("b.py", "# FIXME later");
        world.write("Cargo.lock", "generated");

        let answer = |prompt: &str| world.run(&["run", prompt]).ok();
        let found = answer(r#"list_todos {"folder": "src"}"#);
        assert_eq!(found.trim(), "src/a.rs:2: TODO: café");
        let request = world.run(&["request", "last", "--step", "1"]).ok();
        assert!(request.contains("start with list_todos") && request.contains("Never edit a lock"));
        assert!(answer(r#"list_todos {"folder": ".."}"#).contains("outside the workspace"));
        answer("/todos");
        assert!(notices(&world).contains("b.py:1: FIXME later"));

        let denied = answer(r#"write {"path": "web/yarn.lock", "content": "x"}"#);
        assert!(denied.contains("run yarn instead"), "{denied}");
        answer(r#"write {"path": "web/notes", "content": "x"}"#);
        assert!(world.exists("web/notes") && !world.exists("web/yarn.lock"));
        assert!(answer(r#"read {"path": "Cargo.lock"}"#).contains("generated"));
    }
}
