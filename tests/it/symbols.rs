//! `symbols`: the eight languages, staying fresh, the index on disk, and bad files.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::editor::Scene;
use crate::support::*;

fn named(name: &str) -> (&'static str, Value) {
    ("symbols", json!({"name": name}))
}

fn texts<'a>(world: &World, calls: impl IntoIterator<Item = (&'a str, Value)>) -> Vec<String> {
    world.calls(calls).into_iter().map(|it| it.text).collect()
}

#[track_caller]
fn has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

fn index(world: &World) -> PathBuf {
    let mut folders = fs::read_dir(world.belay_home.join("workspaces")).unwrap();
    let state = folders.next().unwrap().unwrap().path();
    state.join("symbols/index.db")
}

fn rows(world: &World) -> Vec<(i64, i64)> {
    let sql = rusqlite::Connection::open(index(world)).unwrap();
    let mut select = sql.prepare("SELECT id, stamp FROM files").unwrap();
    let rows = select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)));
    rows.unwrap().map(Result::unwrap).collect()
}

/// Each has `tie` in `Rope` on line 2, and a call in `climb` on line 4.
const SAMPLES: [(&str, &str); 10] = [
    (
        "a.rs",
        "impl<T> Rope<T> {\n  fn tie(&self) {}\n}\nfn climb() { assert!(r.tie(), \"tie()\"); } // tie()\n",
    ),
    (
        "a.py",
        "class Rope:\n  def tie(self): pass\n# tie()\ndef climb(r): r.tie('tie')\n",
    ),
    (
        "a.ts",
        "class Rope {\n  tie<T>(): void {}\n} // tie()\nconst climb = (r: Rope) => r.tie<string>();\n",
    ),
    (
        "a.tsx",
        "class Rope {\n  tie = () => 1;\n}\nfunction climb() { return <p>tie {r.tie()}</p>; }\n",
    ),
    (
        "a.js",
        "class Rope {\n  tie() {}\n} /* tie */\nfunction climb(r) { return `tie ${r.tie()}`; }\n",
    ),
    (
        "a.go",
        "package a\nfunc (r *Rope[T]) tie() {}\nvar s = \"tie\"\nfunc climb() { r.tie() }\n",
    ),
    (
        "a.java",
        "class Rope {\n  void tie() {}\n  String s = \"tie\";\n  void climb() { this.tie(); }\n}\n",
    ),
    (
        "a.cpp",
        "// tie\nint &Rope::tie() { return x; }\n\nvoid climb(Rope *r) { r->tie(); }\n",
    ),
    (
        "a.h",
        "class Rope {\n  int tie() { return 1; }\n};\ninline void climb() { Rope::tie(); }\n",
    ),
    (
        "a.c",
        "struct Rope {\n  int (*tie)(void);\n};\nstatic char *climb(void) { r->tie(); }\n",
    ),
];

#[test]
fn every_language_has_definitions_calls_and_outlines() {
    let world = World::new();
    for (path, text) in SAMPLES {
        world.write(path, text);
    }
    let outlines = SAMPLES.map(|(path, _)| ("symbols", json!({"path": path})));
    let found = texts(&world, [named("tie")].into_iter().chain(outlines));
    has(&found[0], &["10 definitions:", "10 calls:", "0 other uses"]);
    for ((path, text), outline) in SAMPLES.iter().zip(&found[1..]) {
        let line = |n: usize| text.lines().nth(n - 1).unwrap().trim();
        let kind = if *path == "a.c" { "field" } else { "function" };
        let owner = if *path == "a.java" { "Rope." } else { "" };
        let definition = format!("{path}:2: [{kind} Rope.tie] {}\n", line(2));
        let call = format!("{path}:4: [in {owner}climb] {}\n", line(4));
        has(&found[0], &[&definition, &call]);
        has(
            outline,
            &[&format!("2: {}\n", line(2)), &format!("4: {}\n", line(4))],
        );
    }
}

#[test]
fn macros_in_its_head_do_not_hide_a_c_function() {
    let heads = [
        "static __always_inline __alloc_size(1) void *tie(size_t size)\n",
        "addr_t __init tie(void) ",
        "int __printf(1, 2) tie(char *format, ...)\r\n",
        "static noinline struct rope *\ntie(int a,\n    int b)\n\t__releases(lock)\n",
        "void (*tie(int a))(int) ",
    ];
    let world = World::new();
    let functions = heads.map(|head| format!("{head}{{\n\tpull();\n}}\n"));
    let other = "struct __aligned(8) { int tie; } rope;\n";
    world.write("a.c", functions.concat() + other);
    let found = texts(&world, [named("tie"), named("pull")]);
    assert_eq!(
        found[0].matches("[function tie]").count(),
        5,
        "{}",
        found[0]
    );
    assert_eq!(found[1].matches("[in tie]").count(), 5, "{}", found[1]);
}

#[test]
fn a_qualifier_narrows_and_a_long_answer_is_cut() {
    let world = World::new();
    world.write(
        "a.rs",
        "impl Rope { fn new() {} }\nimpl Knot { fn new() {} }\n",
    );
    world.write(
        "b/b.rs",
        "fn f() {\nKnot::new();\nx.new();\nRope::new();\nmap(new);\n}\n",
    );
    world.write(
        "c.c",
        format!(
            "#define GO many()\nvoid f() {{\n{}}}",
            "many();\n".repeat(99)
        ),
    );
    let found = texts(
        &world,
        [
            named("a::Rope<T>::new()"),
            named("x.new"),
            named("many"),
            ("symbols", json!({"name": "new", "path": "b"})),
            ("symbols", json!({"name": "new", "path": "a.rs"})),
            named("ne.*"),
            ("symbols", json!({})),
        ],
    );
    let expected = "1 definition:\na.rs:1: [function Rope.new] impl Rope { fn new() {} }\n\
        2 calls:\nb/b.rs:4: [in f] Rope::new();\nb/b.rs:3: [in f] x.new();\n\
        1 other use:\nb/b.rs:5: [in f] map(new);\n";
    assert_eq!(found[0], expected);
    has(
        &found[1],
        &["2 definitions", "3 calls:\nb/b.rs:3", "all are listed"],
    );
    has(&found[2], &["The first 50 calls", "c.c:1: [in GO]"]);
    has(&found[3], &["0 definitions", "3 calls"]);
    has(&found[4], &["2 definitions", "0 calls"]);
    has(&found[5], &["must be an identifier"]);
    has(&found[6], &["Give a `name`"]);
}

#[test]
fn the_next_query_sees_every_change() {
    let scene = Scene::new();
    let world = &scene.world;
    let code = "def tie(): pass\n";
    world.write("src/a.py", code);
    let mut editor = scene.editor("utf-8", json!({}));
    let places = |editor: &mut editor::Editor| {
        let text = editor.call("symbols", json!({"name": "tie"}));
        let places = text.lines().filter_map(|it| Some(it.split_once(": [")?.0));
        Vec::from_iter(places).join(" ")
    };
    assert_eq!(places(&mut editor), "src/a.py:1");
    let edit = json!({"path": "src/a.py", "old_string": "def", "new_string": "\ndef"});
    editor.call("edit", edit);
    world.write("new/deep/b.py", code);
    assert_eq!(places(&mut editor), "new/deep/b.py:1 src/a.py:2");
    fs::rename(world.path("new"), world.path("old")).unwrap();
    world.write("src/a.py", "\ndef tic(): pass\n");
    assert_eq!(places(&mut editor), "old/deep/b.py:1");
    world.write("old/deep/c.py", code);
    fs::remove_file(world.path("old/deep/b.py")).unwrap();
    assert_eq!(places(&mut editor), "old/deep/c.py:1");
    world.write(".gitignore", "deep/\n");
    assert_eq!(places(&mut editor), "");
    world.write(".gitignore", "build/\n");
    assert_eq!(places(&mut editor), "old/deep/c.py:1");

    editor.open(&world.path("old/deep/c.py"), code);
    editor.type_after("tie", "d");
    for path in ["build/unborn.py", "fresh/unborn.py"] {
        editor.open(&world.path(path), "");
        editor.set_text(code);
    }
    assert_eq!(places(&mut editor), "fresh/unborn.py:1");
    let grep = editor.call("grep", json!({"pattern": r"tie\("}));
    assert_eq!(grep, "fresh/unborn.py:1:def tie(): pass\n");
    for pattern in ["unborn.*", "fresh/*"] {
        let glob = editor.call("glob", json!({"pattern": pattern}));
        assert_eq!(glob, "fresh/unborn.py\n");
    }
}

#[test]
fn secrets_and_links_stay_out() {
    let mut world = World::new();
    world.workspace = world.home.clone();
    for path in [".ssh/a.py", "../outside.py", "b.py"] {
        world.write(path, "def tie(): pass\n");
    }
    std::os::unix::fs::symlink(world.path("../outside.py"), world.path("link.py")).unwrap();
    let outline = ("symbols", json!({"path": ".ssh/a.py"}));
    let found = texts(&world, [named("tie"), outline]);
    has(&found[0], &["1 definition:\nb.py"]);
    assert!(found[1].starts_with("TOOL_DENIED"), "{}", found[1]);
}

#[test]
fn the_index_is_finished_aside_shared_kept_and_rebuilt() {
    let scene = Scene::new();
    let world = &scene.world;
    for n in 0..30 {
        world.write(format!("{n}.go"), format!("package a\nfunc f{n}() {{}}\n"));
    }
    // By the end of this run, the files are old enough for their stamps to be trusted.
    world.call("bash", json!({"command": "sleep 0.02"}));
    assert!(!index(world).exists());
    let mut editor = scene.editor("utf-8", json!({}));
    has(&editor.call("symbols", json!({"name": "f1"})), &["1.go:2"]);
    wait_until("a full index", || rows(world).len() == 30);
    let before = rows(world);
    has(&texts(world, [named("f2")])[0], &["2.go:2"]);
    assert_eq!(rows(world), before);

    world.write("3.go", "package a\n\nfunc f3() {}\n");
    has(&texts(world, [named("f3")])[0], &["3.go:3"]);
    has(&editor.call("symbols", json!({"name": "f3"})), &["3.go:3"]);
    drop(editor);

    for damage in ["PRAGMA user_version = 99", "DROP TABLE parses", ""] {
        let sql = rusqlite::Connection::open(index(world)).unwrap();
        sql.execute_batch(damage).unwrap();
        drop(sql);
        if damage.is_empty() {
            fs::write(index(world), [7; 9000]).unwrap();
        }
        has(&texts(world, [named("f4")])[0], &["4.go:2"]);
    }
}

#[test]
fn an_answer_that_ran_out_of_time_says_so() {
    let world = World::new();
    world.write("a.py", "def tie(): pass\n");
    world.config("[symbol-index]\nwait_ms = 0\n");
    has(
        &texts(&world, [named("tie")])[0],
        &["PARTIAL: 1 file is not indexed"],
    );
}

#[test]
fn files_of_any_form_work_or_are_named() {
    let world = World::new();
    let wide = "\u{feff}\r\ndef tie(): pass\r\n".encode_utf16();
    world.write(
        "forms/wide.py",
        Vec::from_iter(wide.flat_map(u16::to_le_bytes)),
    );
    world.write("forms/crlf.PY", "\u{feff}\r\ndef tie(): pass\r\n");
    world.write("forms/latin.py", b"# caf\xe9\ndef tie(): pass\n");
    world.write("forms/video.ts", b"\0tie()");
    world.write("broken.rs", "fn fine() {}\nfn ( { lost(\n");
    world.write(
        "huge.c",
        format!("{}int big(void) {{}}\n", "\n".repeat(1 << 20)),
    );
    world.write("min.js", format!("{0}small();{0}", "x=1;".repeat(9000)));
    world.write(
        "deep.py",
        format!("{}deep(){}", "[\n".repeat(20_000), "]".repeat(20_000)),
    );
    let vast = fs::File::create(world.path("vast.c")).unwrap();
    vast.set_len(33 << 20).unwrap();
    let names = ["tie", "fine", "lost", "big", "small", "deep"];
    let found = texts(&world, names.map(named));
    has(
        &found[0],
        &["3 definitions", "0 calls", "not searched", "vast.c"],
    );
    for file in ["wide.py", "crlf.PY", "latin.py"] {
        has(
            &found[0],
            &[&format!("{file}:2: [function tie] def tie(): pass\n")],
        );
    }
    has(&found[1], &["broken.rs:1: [function fine]"]);
    has(
        &found[2],
        &["broken.rs:2:", "broken.rs has syntax that did not parse"],
    );
    has(&found[3], &["huge.c:1048577: int big", "over 1 MiB"]);
    has(&found[4], &["x=1;small();x=1", "minified"]);
    assert!(found[4].len() < 1000);
    has(&found[5], &["deep.py:20001:"]);
}

#[test]
fn a_file_that_costs_the_parser_too_much_is_given_up() {
    let world = World::new();
    world.config("symbol-index.wait_ms = 80000");
    // The parser keeps two readings of each `<` or cast. Unbounded, the first file takes gigabytes.
    let costly = [
        ("Angles.java", "a<\n".repeat(4000)),
        ("casts.c", "(a)*(\n".repeat(20_000)),
        ("comments.c", "/*\n".repeat(200_000)),
    ];
    for (path, text) in &costly {
        world.write(path, format!("tie();\n{text}"));
    }
    let flags = "X = 1 << 2,\n".repeat(1000);
    world.write(
        "flags.cpp",
        format!("enum Flags {{\n{flags}}};\nint tie() {{}}"),
    );
    let gate = Gate::default();
    let ask = Reply::call("symbols", json!({"name": "tie"}));
    let model = Model::script([ask, Reply::text("Done.").held(&gate)]);
    let running = world.spawn_with(&model, &["run", "Go."]);
    let request = model.request(2);
    running.assert_peak_below(300_000);
    gate.open();
    running.wait().ok();
    let found = request.texts("tool")[0];
    has(found, &["flags.cpp:1003: [function tie]"]);
    for (path, _) in costly {
        has(
            found,
            &[&format!("{path} was not parsed, as that took too")],
        );
    }
}

#[test]
fn patterns_and_raw_names_define_too() {
    let world = World::new();
    world.write("a.py", "a, (tie, *b) = 1, (2, 3)\n");
    world.write("a.js", "const {tie} = o;\n");
    world.write("b.ts", "const {tie: a, b: [tie = 1]} = o;\n");
    world.write("a.rs", "fn r#tie() {}\n");
    world.write("a.inl", "inline void tie() {}\n");
    for found in texts(&world, [named("tie"), named("r#tie")]) {
        has(&found, &["5 definitions:"]);
    }
}
