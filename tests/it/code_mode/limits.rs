//! Scripts that are broken or run away.

use super::{heard, run};
use crate::support::World;

/// Each script begins on line 2. It must fail with the code, that line and the words.
fn check(options: &[&str], cases: &[(&str, &str, &str)]) {
    let scripts = Vec::from_iter(
        cases
            .iter()
            .map(|it| format!("const kept = [];\n{}\nreturn 1", it.0)),
    );
    let scripts = Vec::from_iter(scripts.iter().map(String::as_str));
    let heard = heard(&run(&World::new(), options, &scripts));
    assert_eq!(heard.len(), cases.len());
    let wrong = cases.iter().zip(&heard).filter(|((_, code, words), text)| {
        !text.starts_with(&format!("TOOL_{code}: line 2: ")) || !text.contains(words)
    });
    let wrong = Vec::from_iter(wrong.map(|(case, text)| format!("{}\n  {text}", case.0)));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_broken_script_is_an_error_with_its_line() {
    let error = "SCRIPT_ERROR";
    check(
        &[],
        &[
            ("let x: number = 1;", error, "SyntaxError"),
            (
                "console.log('so far'); kept.a.b;",
                error,
                "It printed:\nso far",
            ),
            (
                "await tools.read({path: 'absent'});",
                error,
                "- read (TOOL_FAILED): absent",
            ),
            ("await tools.read('a');", error, "TOOL_INVALID_ARGUMENTS"),
            ("throw'x'", error, "threw \"x\""),
            (
                "if (kept) throw /* why */ 1, {message: 'm'}; else for (;;);",
                error,
                "Error: m",
            ),
            ("await new Promise(() => {});", error, "nothing can settle"),
            (
                "await new Promise((done) => setTimeout(done));",
                error,
                "setTimeout",
            ),
            ("(function deep() { deep(); })();", error, "call stack"),
            (
                "await (async function deep() { await deep(); })();",
                error,
                "call stack",
            ),
            ("JSON.parse('['.repeat(1e6));", error, "Error"),
        ],
    );
}

#[test]
fn an_endless_script_is_stopped_and_cannot_catch_that() {
    let endless = [
        "while (true) {}",
        "for (let i = 0; ; i++) try { for (;;) i++; } catch {}",
        "while (true) await null;",
        "await (function again() { return Promise.resolve().then(() => void again()); })();",
        "for (;;) new Promise(() => { for (;;) kept.length; });",
        "/(a+)+$/.test('a'.repeat(60) + 'b');",
    ];
    check(
        &["--set", "code-mode.time_ms=150"],
        &endless.map(|it| (it, "TIMEOUT", "time_ms")),
    );
}

#[test]
fn runaway_memory_and_calls_are_stopped() {
    let limit = "SCRIPT_LIMIT";
    check(
        &[
            "--set",
            "code-mode.memory_mb=4",
            "--set",
            "code-mode.calls=50",
        ],
        &[
            ("for (;;) kept.push({at: kept.length});", limit, "memory_mb"),
            (
                "for (;;) kept.push('x'.repeat(1e5) + kept.length);",
                limit,
                "memory_mb",
            ),
            (
                "for (;;) try { kept.push(new Array(1e4).fill(0)); } catch {}",
                limit,
                "memory_mb",
            ),
            ("new ArrayBuffer(1e9);", limit, "memory_mb"),
            (
                "for (;;) tools.write({path: 'a', content: ''});",
                limit,
                "more than 50 calls",
            ),
            (
                "for (;;) try { await tools.glob({pattern: 'a'}); } catch {}",
                limit,
                "- glob (done)",
            ),
        ],
    );
}

#[test]
fn values_and_output_are_bounded_and_waiting_takes_no_time() {
    let world = World::new();
    world.write("big", "x".repeat(3000));
    world.config("[code-mode]\nvalue_kb = 2\noutput_kb = 1\ntime_ms = 1000");
    let heard = heard(&run(
        &world,
        &["--approve", "all"],
        &[
            "return Promise.all([tools.read({path: 'big'}), tools.write({path: 'a', content: 'x'.repeat(3000)})].map((it) => it.catch((it) => it.code)))",
            "for (let i = 0; i < 1000; i++) console.log('é'.repeat(9)); return 'y'.repeat(9000) + 'end'",
            "return (await tools.bash({command: 'sleep 1.2'})).exit_code",
        ],
    ));
    assert_eq!(heard[0], r#"["TOOL_TOO_LARGE","TOOL_TOO_LARGE"]"#);
    assert!(!world.exists("a"));
    assert!(
        heard[1].len() < 2300 && heard[1].ends_with("end"),
        "{}",
        heard[1]
    );
    assert_eq!(heard[1].matches("output_kb").count(), 2);
    assert_eq!(heard[2], "0");
}

#[test]
fn loops_keep_their_meaning_and_an_open_end_has_the_last_line() {
    let loops = "let n = 0, text = `\nwhile (n) {}`\nouter: for (const a of [1, 2]) { do { n++; continue outer } while (1) }\n\
        if (!n) while (1); else for (; n < 5;) n++\nswitch (n) { case 5: while (n < 7) n++ }\nreturn n + text";
    let heard = heard(&run(&World::new(), &[], &[loops, "\nreturn (1 +"]));
    assert_eq!(heard[0], "7\nwhile (n) {}");
    assert!(
        heard[1].starts_with("TOOL_SCRIPT_ERROR: line 2: SyntaxError"),
        "{}",
        heard[1]
    );
}

#[test]
fn a_value_that_holds_itself_is_shown_and_one_that_is_only_repeated_is_whole() {
    let code = "const twice = [1], map = new Map(), all = {twice, again: {twice}, map};
        all.self = all; map.set('map', map); return all";
    assert_eq!(
        heard(&run(&World::new(), &[], &[code]))[0],
        r#"{"twice":[1],"again":{"twice":[1]},"map":{"map":"[circular]"},"self":"[circular]"}"#
    );
}

#[test]
fn a_script_gets_the_middle_of_a_long_output() {
    let code =
        "return (await tools.bash({command: 'seq 100000'})).output.trim().split('\\n').length";
    assert_eq!(
        heard(&run(&World::new(), &["--approve", "all"], &[code])),
        ["100000"]
    );
}
