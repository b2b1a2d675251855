//! Scripts that call tools, through the real binary. Each session is replayed when its test ends.

mod limits;

use belay_protocol::{Body, ToolResult};
use serde_json::json;

use crate::support::{Model, Reply, World, wait_until};

const CODE: [&str; 2] = ["--set", "tools.presentation=code"];

fn script(code: &str) -> Reply {
    Reply::call("run_code", json!({"code": code}))
}

/// Runs a step for each script, and gives the model, which has heard their results.
fn run(world: &World, options: &[&str], scripts: &[&str]) -> Model {
    let model = Model::script(
        scripts
            .iter()
            .copied()
            .map(script)
            .chain([Reply::text("Done.")]),
    );
    world
        .spawn_with(&model, &[&["run", "Go."], &CODE[..], options].concat())
        .wait()
        .ok();
    model
}

fn heard(model: &Model) -> Vec<String> {
    let last = model.requests().pop().unwrap();
    last.texts("tool").into_iter().map(Into::into).collect()
}

/// The last session's calls as `+name` and their results as `-name`.
fn order(world: &World) -> String {
    let events = world.events();
    let name = |seq: u64| match &events[seq as usize - 1].body {
        Body::ToolCall(call) => call.name.clone(),
        other => panic!("{other:?} is no call"),
    };
    let marks = events.iter().filter_map(|event| match &event.body {
        Body::ToolCall(call) => Some(format!("+{}", call.name)),
        Body::ToolResult(_) => Some(format!("-{}", name(event.parent.unwrap()))),
        _ => None,
    });
    Vec::from_iter(marks).join(" ")
}

#[test]
fn the_presentation_decides_what_the_model_is_offered_and_may_call() {
    let world = World::new();
    world.write("a", "A");
    world.config("[presets.scripted]\npresentation = 'code'\ntools = ['read']");
    let calls = || {
        [
            Reply::call("read", json!({"path": "a"})),
            script("return Object.keys(tools).length > 1"),
        ]
    };
    for (options, native, scripted) in [
        (&[][..], "A", "TOOL_NOT_FOUND"),
        (&CODE, "TOOL_NOT_FOUND", "true"),
        (&["--set", "tools.presentation=both"], "A", "true"),
        (&["--preset", "scripted"], "TOOL_NOT_FOUND", "false"),
    ] {
        let model = Model::script(calls().into_iter().chain([Reply::text("Done.")]));
        let output = world
            .spawn_with(&model, &[&["run", "Go."], options].concat())
            .wait();
        assert!(!output.stderr.contains("no such tool"), "{}", output.stderr);
        let (first, heard) = (model.request(1), heard(&model));
        assert!(
            heard[0].starts_with(native) && heard[1].starts_with(scripted),
            "{options:?}: {heard:?}"
        );
        assert_eq!(first.tool_names().contains(&"read"), native == "A");
        assert_eq!(
            first.tool_names().contains(&"run_code"),
            !scripted.starts_with("TOOL")
        );
    }
    let wrong = world
        .run(&["config", "--set", "tools.presentation=js"])
        .fails(2);
    assert!(wrong.contains("native"), "{wrong}");
}

#[test]
fn a_script_gets_the_declared_results_and_the_model_only_its_output() {
    let world = World::new();
    world.write("src/a.txt", "one\r\nUNSEEN needle\r\n");
    world.write("long.txt", "line\n".repeat(3000));
    let model = run(
        &world,
        &["--approve", "all"],
        &[r#"
        const [{matches}, {paths}, {text}, long] = await Promise.all([
            tools.grep({pattern: "needle"}), tools.glob({pattern: "src/*"}),
            tools.read({path: "src/a.txt"}), tools.read({path: "long.txt"})]);
        const {output, exit_code} = await tools.bash({command: "echo out; exit 3"});
        console.log(matches[0].path, matches[0].line, paths, text.split("\n")[0], long.count);
        await tools.write({path: "b.txt", content: text.toLowerCase()});
        const code = await tools.read({path: "absent"}).catch((error) => error.code);
        return {output, exit_code, code, set: new Set([1])};"#],
    );
    let expected = r#"src/a.txt 2 ["src/a.txt"] one 3000
{"output":"out\n","exit_code":3,"code":"TOOL_FAILED","set":[1]}"#;
    assert_eq!(heard(&model), [expected]);
    assert!(!model.request(2).body.contains("UNSEEN"));
    assert!(world.read("b.txt").starts_with("one\nunseen needle"));

    let first = model.request(1);
    assert_eq!(
        first.tools().collect::<Vec<_>>(),
        model.request(2).tools().collect::<Vec<_>>()
    );
    let declared = first.tools().next().unwrap()["description"]
        .as_str()
        .unwrap();
    for part in [
        "matches: {path: string;line: number;text: string}[]",
        "exit_code: number",
        "offset?: number",
    ] {
        assert!(declared.contains(part), "{part} is not in {declared}");
    }
    assert!(!declared.contains("Promise<any>"), "{declared}");

    let events = world.events();
    let mut calls = events.iter().filter(|it| it.body.kind() == "tool/call");
    let parent = calls.next().unwrap().seq;
    assert_eq!(
        calls.map(|it| it.parent.unwrap()).collect::<Vec<_>>(),
        [parent; 7]
    );
    let shown = world.run(&["log", "last"]).ok();
    assert!(
        shown.contains("▸ run_code const") && shown.contains("\n  ✓ write b.txt"),
        "{shown}"
    );
    assert!(shown.contains("\n✓ run_code · 7 calls"), "{shown}");
    world.run(&["revert", "last"]).ok();
    assert!(!world.exists("b.txt"));
}

#[test]
fn a_write_is_a_barrier_and_calls_that_nothing_awaits_are_settled_first() {
    let world = World::new();
    world.write("a", "old");
    let model = run(
        &world,
        &[],
        &[r#"
        const read = () => tools.read({path: "a"});
        const all = await Promise.all([read(), read(), tools.edit({path: "a", old_string: "old", new_string: "new"}), read()]);
        ["b"].forEach(async (path) => tools.write({path, content: (await read()).text}));
        tools.delete({path: "absent"});
        return all.map((it) => it.text ?? "-").join()"#],
    );
    let heard = heard(&model).remove(0);
    assert!(
        heard.starts_with("old,old,-,new\n[Nothing awaited this failure: line 5: TOOL_"),
        "{heard}"
    );
    assert_eq!(world.read("b"), "new");
    let order = order(&world);
    assert!(
        order.ends_with(
            "-read +edit -edit +read -read +read -read +delete -delete +write -write -run_code"
        ),
        "{order}"
    );
}

#[test]
fn each_call_is_judged_and_a_replay_judges_it_again() {
    let world = World::new();
    let write = r#"for (const path of ["in.txt", "../out.txt"])
        console.log(await tools.write({path, content: "x"}).then(() => "ok", (it) => it.code))"#;
    assert_eq!(heard(&run(&world, &[], &[write])), ["ok\nTOOL_DENIED"]);
    assert!(world.exists("in.txt") && !world.exists("../out.txt"));
    assert_eq!(world.data("approval/asked")[0]["tool"], "write");
    let rule = format!(
        "permissions.allow=['write {}']",
        world.workspace.parent().unwrap().display()
    );
    let laxer = world.run(&["replay", "last", "--set", &rule]);
    let same = world.run(&["replay", "last", "--set", "tools.parallel=1"]);
    assert_eq!(
        (laxer.code, same.code),
        (Some(1), Some(0)),
        "{}{}",
        laxer.stdout,
        laxer.stderr
    );
    assert!(laxer.stdout.contains("approval/asked"), "{}", laxer.stdout);
}

#[test]
fn a_script_reaches_no_hidden_tool_no_key_and_nothing_of_its_own() {
    const KEY: &str = "sk-test-4f9a1c7e2b8d6053aa17";
    let world = World::new().with_env("BELAY_API_KEY", KEY);
    world.write("key", KEY);
    let model = run(
        &world,
        &["--preset", "minimal"],
        &[
            "return Promise.all(['grep', 'run_code'].map((it) => tools[it]({}).catch((it) => it.code)))",
            "return [typeof fetch, typeof require, typeof std, typeof os, typeof setTimeout, typeof process].join()",
            "await import('os')",
            "return [...(await tools.read({path: 'key'})).text].join(' ')",
        ],
    );
    let heard = heard(&model);
    assert_eq!(heard[0], r#"["TOOL_NOT_FOUND","TOOL_NOT_FOUND"]"#);
    assert_eq!(heard[1], ["undefined"; 6].join(","));
    assert!(heard[2].starts_with("TOOL_SCRIPT_ERROR"), "{}", heard[2]);
    assert!(
        heard[3].replace(' ', "").starts_with("[masked-key:"),
        "{}",
        heard[3]
    );
    assert!(
        !world
            .run(&["log", "last", "--json"])
            .ok()
            .contains(&KEY[8..24])
    );
}

const SLOW: &str = r#"await tools.write({path: "first", content: "1"});
    await Promise.all([tools.bash({command: "touch began; sleep 90"}), tools.write({path: "never", content: ""})])"#;

#[test]
fn after_a_crash_the_model_learns_which_calls_happened() {
    let model = Model::script([script(SLOW), Reply::text("Done.")]);
    let world = World::new().with_model(&model);
    world.config("tools.presentation = 'code'");
    let running = world.spawn(&["run", "Go.", "--approve", "all"]);
    wait_until("the command", || world.exists("began"));
    running.kill();
    world.run(&["run", "--resume", "last"]).ok();
    let heard = heard(&model);
    let calls = "and no others:\n- write (done): first\n- bash (TOOL_OUTCOME_UNKNOWN): touch began; sleep 90";
    assert!(
        heard[0].starts_with("TOOL_OUTCOME_UNKNOWN") && heard[0].ends_with(calls),
        "{heard:?}"
    );
    assert_eq!(
        order(&world),
        "+run_code +write -write +bash -bash -run_code"
    );
    assert!(heard.len() == 1 && !world.exists("never"));
}

#[test]
fn a_cancel_ends_a_script_that_computes_or_waits() {
    for code in [
        "await tools.write({path: 'began', content: ''}); while (true) {}",
        SLOW,
    ] {
        let model = Model::script([script(code)]);
        let world = World::new().with_model(&model);
        world.config("tools.presentation = 'code'\ncode-mode.time_ms = 600000");
        let running = world.spawn(&["run", "Go.", "--approve", "all"]);
        wait_until("the script", || world.exists("began"));
        running.interrupt().fails(130);
        let ToolResult { text, .. } = world.results().pop().unwrap();
        assert!(
            text.starts_with("TOOL_CANCELLED") && text.contains("- write (done)"),
            "{text}"
        );
        assert!(!world.exists("never"));
    }
}

#[test]
fn search_and_filter_puts_a_tenth_of_the_bytes_into_the_context() {
    let world = World::new();
    let files = Vec::from_iter((0..20).map(|n| format!("src/unit{n:02}.c")));
    for (n, file) in files.iter().enumerate() {
        let body =
            String::from_iter((0..200).map(|at| format!("int value_{at} = compute({n}, {at});\n")));
        let unlock = if n % 7 == 0 { "" } else { "unlock(&state);\n" };
        world.write(file, format!("take_lock(&state);\n{body}{unlock}"));
    }
    let reads = Reply::calls(files.iter().map(|path| ("read", json!({"path": path}))));
    let native = Model::script([
        Reply::call("grep", json!({"pattern": "take_lock"})),
        reads,
        Reply::text("Done."),
    ]);
    world.spawn_with(&native, &["run", "Go."]).wait().ok();
    let scripted = run(
        &world,
        &[],
        &[
            r#"const {matches} = await tools.grep({pattern: "take_lock"});
        const files = await Promise.all(matches.map(({path}) => tools.read({path})));
        return matches.filter((_, at) => !files[at].text.includes("unlock")).map((it) => it.path).join()"#,
        ],
    );
    assert_eq!(heard(&scripted), ["src/unit00.c,src/unit07.c,src/unit14.c"]);
    let [native, scripted] = [native, scripted].map(|it| it.requests().pop().unwrap().body.len());
    assert!(scripted * 10 < native, "{scripted} against {native} bytes");
}
