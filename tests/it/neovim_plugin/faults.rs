//! What the plugin does when the server, the setup or the model's text is bad.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{POEM, WIDE, bare_world, edit, normal, start, world};
use crate::support::{Gate, Model, Reply, wait_for};

#[test]
fn a_killed_server_comes_back_with_what_recovery_found_and_takes_no_keys() {
    let command = "echo ran >>count; echo warming up; sleep 300";
    let model = Model::script([
        Reply::call("bash", json!({"command": command})),
        Reply::text("Back again."),
    ]);
    let Some(world) = world(&model) else { return };
    world.config("permissions.mode = 'full'");
    // So narrow that any long message would raise a prompt.
    let nvim = start(&world, 50);
    nvim.enter(":Belay send Run it.");
    nvim.shows("│ warming up");
    nvim.enter(":call writefile(nvim_get_proc_children(getpid()), 'pid')");
    let pid = wait_for("the server's pid", || {
        let text = std::fs::read_to_string(world.path("pid")).ok()?;
        Pid::from_raw(text.strip_suffix('\n')?.parse().ok()?)
    });
    nvim.write("A, before");
    nvim.shows("one, before");
    kill_process(pid, Signal::KILL).unwrap();
    nvim.shows("TOOL_OUTCOME_UNKNOWN");
    nvim.write(" and after");
    nvim.shows("one, before and after");
    normal(&nvim);
    nvim.enter(":Belay send Go on with @poem.txt");
    nvim.shows("Back again.");
    let request = model.request(2);
    assert!(request.texts("tool")[0].starts_with("TOOL_OUTCOME_UNKNOWN"));
    assert!(request.texts("user").concat().contains("before and after"));
    assert_eq!(world.read("count"), "ran\n");
}

#[test]
fn markup_from_the_model_stays_text() {
    let item = "%{writefile([],'hit')}";
    let answer = format!(
        "<b>bold</b> [here](http://a.invalid/x) {item} \u{1b}[2J\u{0}\nvim: set tabstop=3 :\n```\nunclosed"
    );
    let write = json!({"path": format!("{item}.txt"), "content": "vim: set tabstop=3 :\n"});
    let model = Model::script([Reply::text(&answer).and_call("write", write)]);
    let Some(world) = world(&model) else { return };
    world.config("permissions.mode = 'ask'");
    let nvim = start(&world, 250);
    nvim.enter(":set modeline");
    nvim.enter(&format!(":Belay model {item}"));
    nvim.shows(&format!("{item} · ask"));
    nvim.enter(":Belay send Go.");
    nvim.shows("ga allow");
    let line = format!("<b>bold</b> [here](http://a.invalid/x) {item} ^[[2J^@");
    nvim.shows(&line);
    nvim.enter(":Belay diff");
    nvim.shows("no file before");
    nvim.shows(&format!("{item}.txt"));
    nvim.enter(":doautoall BufRead");
    nvim.enter(":echo 'narrow' len(filter(getbufinfo(), 'getbufvar(v:val.bufnr, \"&ts\") == 3'))");
    nvim.shows("narrow 0");
    assert!(!world.exists("hit"));
}

#[test]
fn a_missing_program_or_model_is_explained_and_the_message_is_kept() {
    let Some(world) = bare_world() else { return };
    let nvim = start(&world, 250);
    nvim.enter(":lua require('belay').setup({cmd = {'no-such-belay'}})");
    nvim.enter(":Belay send Precious words.");
    nvim.shows("Cannot find `no-such-belay`");
    nvim.enter(":echo 'draft:' getbufline('belay://prompt', 1)");
    nvim.shows("draft: ['Precious words.']");

    nvim.enter(":lua require('belay').setup({cmd = {'belay', '--no-such-option'}})");
    nvim.enter(":Belay send");
    nvim.shows("cannot keep running (status 2)");
    nvim.enter(":lua require('belay').setup()");
    nvim.enter(":Belay chat");
    nvim.shows("BELAY_BASE_URL");
    nvim.shows("Precious words.");
    normal(&nvim);
    nvim.enter(":checkhealth belay");
    nvim.shows("ERROR model");
    nvim.shows("OK belay ");
}

#[test]
fn changes_on_disk_raise_no_question_and_cost_no_text() {
    let gate = Gate::default();
    let model = Model::script([
        Reply::calls([
            ("write", json!({"path": "new.txt", "content": "fresh\n"})),
            edit("two", "TWO"),
        ])
        .held(&gate),
        Reply::text("All done."),
    ]);
    let Some(world) = world(&model) else { return };
    let nvim = start(&world, WIDE);
    nvim.enter(":split new.txt | wincmd j");
    nvim.enter(":Belay send Go.");
    model.request(1);
    nvim.write("GAth");
    nvim.shows("seventh");
    let outside = POEM.replace("seven", "SEVEN");
    world.write("poem.txt", &outside);
    normal(&nvim);
    nvim.enter(":Belay steer Quickly.");
    nvim.shows("next step  Quickly.");
    nvim.write("A");
    gate.open();
    nvim.shows("All done.");
    nvim.shows("▎ fresh");
    nvim.write(" heaven");
    nvim.shows("seventh heaven");
    assert_eq!(world.read("poem.txt"), outside);
}
