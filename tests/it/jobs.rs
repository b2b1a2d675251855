//! Background jobs and terminals, with a real REPL and a real server.
#![cfg(target_os = "linux")]

use std::fs::File;

use serde_json::{Value, json};

use crate::shell::{bash, sandboxed, with_backend};
use crate::support::lsp::Lsp;
use crate::support::*;

const APPROVE: &[&str] = &["--approve", "all"];
/// Holds the lock on the file `lock` for as long as it lives.
const HOLDER: &str = "exec 9>lock; flock 9; echo up; sleep 600";
const GATED: &str = "echo up; while [ ! -e go ]; do sleep 0.01; done; echo last words; exit 3";

fn job(arguments: Value) -> Reply {
    Reply::call("job", arguments)
}

fn start(command: &str) -> Reply {
    job(json!({"command": command, "tty": true, "until": "up"}))
}

fn typed(input: &str, until: &str) -> Reply {
    job(json!({"id": 1, "input": input, "until": until}))
}

fn is_locked(world: &World) -> bool {
    File::open(world.path("lock")).unwrap().try_lock().is_err()
}

fn news(request: &Request) -> Vec<&str> {
    let mut texts = request.texts("user");
    texts.retain(|text| text.contains("has ended"));
    texts
}

/// An editor's session, after a turn that made these calls.
fn editor(replies: impl IntoIterator<Item = Reply>) -> (World, Model, Lsp, String) {
    let model = Model::script(replies);
    let world = with_backend("bubblewrap").with_model(&model);
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "Go.");
    lsp.event(&session, "turn/end");
    (world, model, lsp, session)
}

#[test]
fn a_repl_keeps_its_state_and_obeys_control_keys() {
    for world in sandboxed() {
        world.write(world.belay_home.join("private"), "hidden");
        let facts = "print(x * 7, os.get_terminal_size().columns, open('/dev/tty').isatty())";
        let results = world.turn(
            APPROVE,
            [
                job(json!({"command": "python3 -q", "tty": true, "until": ">>> "})),
                typed("import os, time; x = 6", ">>> "),
                typed("print('begun'); time.sleep(600)", "begun"),
                typed("^C", ">>> "),
                typed(facts, ">>> "),
                typed("open(os.environ['BELAY_HOME'] + '/private').read()", ">>> "),
                typed("with open('made', 'w') as f: f.write('x')\n\n", ">>> "),
                typed("^D", "exit"),
            ],
        );
        assert!(
            results[3].text.contains("KeyboardInterrupt"),
            "{results:#?}"
        );
        assert_eq!(results[4].text, "42 200 True\n>>> \n[job 1 is running]");
        assert!(results[5].text.contains("Error"), "{results:#?}");
        assert!(results[7].text.ends_with("[job 1 has ended: exit 0]"));
        let writes = world.data("fs/write");
        assert!(writes[0]["path"].as_str().unwrap().ends_with("made"));
        assert_eq!(world.data("inbox/add").len(), 1, "the end was seen");
    }
}

#[test]
fn a_later_command_reaches_a_dev_server() {
    let world = with_backend("bubblewrap");
    world.write("page.txt", "served");
    let serve = "python3 -u -m http.server 8123 --bind 127.0.0.1";
    let get = "python3 -c \"import urllib.request as r; print(r.urlopen('http://127.0.0.1:8123/page.txt').read())\"";
    let results = world.turn(
        &[],
        [
            job(json!({"command": serve, "until": "Serving HTTP"})),
            bash(get),
            job(json!({"id": 1, "until": "GET /page.txt"})),
            job(json!({})),
            job(json!({"id": 1, "kill": true})),
            bash(get),
        ],
    );
    assert_eq!(results[1].text, "b'served'\n");
    assert!(results[2].text.contains("\" 200") && !results[2].text.contains("Serving"));
    assert_eq!(results[3].text, format!("Running: job 1 ({serve})."));
    assert!(results[5].text.contains("refused"), "{results:#?}");
}

#[test]
fn output_is_plain_masked_and_bounded() {
    let key = "sk-test-0123456789abcdef";
    let world = with_backend("bubblewrap").with_env("BELAY_API_KEY", key);
    world.write("key", key);
    let script = r"printf '1%%\r\033[32m99%%\033[0m\nup \033['; read; printf '1m';
        head -c 12 key; read; printf '\033[0m'; tail -c 12 key; echo;
        until [ -e go ]; do sleep 0.01; done; seq 300000; touch end";
    let results = world.turn(
        &[],
        [
            start(script),
            job(json!({"id": 1, "input": "\n"})),
            typed("\n", "\n"),
            // Nobody reads, and the job must get to its end all the same.
            bash("touch go; while [ ! -e end ]; do sleep 0.01; done"),
            job(json!({"id": 1, "until": "exit"})),
        ],
    );
    assert!(
        results[0].text.starts_with("99%\nup \n[job 1 is running]"),
        "{results:#?}"
    );
    assert_eq!(results[1].text, "[no new output; job 1 is running]");
    let log = world.run(&["log", "last", "--json"]).ok();
    assert!(!log.contains(&key[..12]) && !log.contains(&key[12..]));
    let flood = &results[4].text;
    assert!(flood.len() < 31_000 && flood.contains(" bytes omitted; "));
    assert!(flood.ends_with("\n300000\n[job 1 has ended: exit 0]"));
}

#[test]
fn bad_calls_are_refused_and_a_pipe_takes_input() {
    let world = with_backend("bubblewrap");
    let results = world.turn(
        &["--set", "jobs.max_running=1"],
        [
            job(json!({"command": "wc -l", "timeout_ms": 1, "id": 0, "input": "", "until": ""})),
            job(json!({"command": "touch second"})),
            job(json!({"id": 7})),
            job(json!({"id": 1, "until": "("})),
            job(json!({"input": "a"})),
            typed("^C", ""),
            job(json!({"id": 1, "input": "a\nb", "timeout_ms": 1})),
            typed("^D", "exit"),
        ],
    );
    let why = [
        "At most 1",
        "never ran",
        "valid regex",
        "Give `command`",
        "only key",
    ];
    for (result, why) in results[1..].iter().zip(why) {
        assert!(
            result.code.is_some() && result.text.contains(why),
            "{result:?}"
        );
    }
    assert_eq!(results[7].text, "2\n[job 1 has ended: exit 0]");
    assert!(!world.exists("second"));
}

#[test]
fn input_is_asked_about_whatever_the_rules_allow() {
    let world = World::new();
    world.config("[permissions]\nmode = 'ask'\nallow = ['run bash', 'run touch *']");
    let calls = [
        job(json!({"command": "sh"})),
        job(json!({"command": "bash", "timeout_ms": 1})),
        typed("touch typed", ""),
    ];
    let results = world.turn(&["--approve", "none"], calls);
    let codes = Vec::from_iter(results.iter().map(|it| it.code.as_deref()));
    assert_eq!(codes, [Some("TOOL_DENIED"), None, Some("TOOL_DENIED")]);
    let asked = world.data("approval/asked");
    assert_eq!(asked[1]["command"], "# input for job 1 (bash)\ntouch typed");
    assert!(!world.exists("typed"));
}

#[test]
fn each_input_for_an_escalated_job_is_asked_about() {
    let world = with_backend("bubblewrap");
    let calls = [
        job(json!({"command": "bash", "escalate": "It is needed.", "timeout_ms": 1})),
        typed("touch ~/typed; exit", "exit"),
    ];
    world.turn(APPROVE, calls);
    let asked = world.data("approval/asked");
    assert!(
        asked[1]["reason"]
            .as_str()
            .unwrap()
            .contains("outside the sandbox")
    );
    assert!(world.exists(world.home.join("typed")));
}

#[test]
fn input_does_not_reach_a_sandbox_that_misses_a_new_secret() {
    let (world, _model, mut lsp, session) = editor([
        start("echo up; exec bash"),
        Reply::text("Started."),
        typed("cat ~/.aws/credentials", "hidden"),
        Reply::text("Done."),
    ]);
    world.write(world.home.join(".aws/credentials"), "hidden");
    lsp.say("followUp", &session, "Go on.");
    wait_until("the result", || world.results().len() == 2);
    let text = &world.results()[1].text;
    assert!(
        text.contains("has ended") && !text.contains("hidden"),
        "{text}"
    );
}

#[test]
fn a_tighter_mode_and_the_user_end_jobs_without_waking_the_agent() {
    for (command, why) in [
        ("/mode read-only", "permissions"),
        ("/jobs kill 1", "the user"),
    ] {
        let (world, _model, mut lsp, session) = editor([start(HOLDER), Reply::text("Started.")]);
        assert!(is_locked(&world));
        lsp.say("followUp", &session, command);
        wait_until("the job's end", || !is_locked(&world));
        let added = wait_for("the news", || world.data("inbox/add").get(1).cloned());
        assert_eq!(added["kind"], "inject");
        assert!(added["text"].as_str().unwrap().contains(why), "{added}");
    }
}

#[test]
fn the_end_of_a_job_wakes_an_idle_agent_in_an_editor() {
    let (world, model, _lsp, _) =
        editor([start(GATED), Reply::text("Started."), Reply::text("Seen.")]);
    world.write("go", "");
    wait_until("a second turn", || world.data("turn/end").len() == 2);
    let request = model.requests().pop().unwrap();
    let [news] = news(&request)[..] else {
        panic!("{}", request.body)
    };
    assert!(
        news.contains("exit 3") && news.contains("last words"),
        "{news}"
    );
}

#[test]
fn news_that_the_model_has_read_meanwhile_is_withdrawn() {
    let gate = Gate::default();
    let read = job(json!({"id": 1})).held(&gate);
    let model = Model::script([start(GATED), read, Reply::text("Done.")]);
    let world = with_backend("bubblewrap");
    let running = world.spawn_with(&model, &["run", "Go."]);
    wait_until("the second request", || model.requests().len() == 2);
    world.write("go", "");
    wait_until("the news", || world.data("inbox/add").len() == 2);
    gate.open();
    running.wait().ok();
    assert!(world.results()[1].text.contains("last words\n[exit 3]"));
    assert!(news(&model.requests().pop().unwrap()).is_empty());
}

#[test]
fn cancel_ends_a_wait_and_leaves_the_job() {
    let model = Model::script([start(HOLDER), job(json!({"id": 1, "until": "exit"}))]);
    let world = with_backend("bubblewrap").with_model(&model);
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "Go.");
    wait_until("the wait", || world.data("tool/start").len() == 2);
    lsp.notify("agent/cancel", json!({"sessionId": session}));
    lsp.event(&session, "turn/end");
    assert!(world.results()[1].text.contains("Job 1 keeps running"));
    assert!(is_locked(&world));
}

#[test]
fn jobs_end_with_belay_and_the_model_hears_of_it_once() {
    for world in sandboxed() {
        let model = Model::script([start(HOLDER), Reply::text("No.").held(&Gate::default())]);
        let running = world.spawn_with(&model, &["run", "Go.", "--approve", "all"]);
        wait_until("the job", || model.requests().len() == 2);
        assert!(is_locked(&world));
        running.kill();
        wait_until("the job's end", || !is_locked(&world));

        let model = Model::script([start(HOLDER), Reply::text("Done.")]);
        let resume = ["run", "Again.", "--resume", "last", "--approve", "all"];
        let output = world.spawn_with(&model, &resume).wait();
        assert!(output.stderr.contains("Ending job 2 (exec"), "{output:?}");
        let body = model.requests().pop().unwrap().body;
        assert_eq!(body.matches("gone: job 1.").count(), 1, "{body}");
        wait_until("the second job's end", || !is_locked(&world));
    }
}

#[test]
fn an_escape_that_is_never_closed_hides_no_later_line() {
    let command = r"printf '\033]0;t\n'; echo build failed; exit 1";
    let call = job(json!({"command": command, "until": "exit"}));
    let results = with_backend("bubblewrap").turn(&[], [call]);
    assert!(results[0].text.contains("build failed"), "{results:?}");
}
