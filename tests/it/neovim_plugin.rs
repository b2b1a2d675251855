//! The plugin in a real Neovim, driven by keys and read from the screen.

mod back;
mod faults;
mod install;

use serde_json::{Value, json};

use crate::support::terminal::{self, Terminal};
use crate::support::{Gate, Model, Reply, World, repository, wait_until};

const INIT: &str = "../home/.config/nvim/init.lua";
const WIDE: u16 = 180;
const POEM: &str = "one\ntwo\nthree\nfour\nfive\nsix\nseven\n";

/// The plugin is on the runtime path, and `setup()` is never called.
fn bare_world() -> Option<World> {
    let world = terminal::with_editors(World::new())?;
    let plugin = repository().join("editors/neovim");
    let statusline = "%t %m %{mode()}-mode %{v:lua.require'belay'.statusline()}";
    let init = format!("vim.opt.rtp:append({plugin:?})\nvim.o.statusline = {statusline:?}\n");
    world.write(INIT, init + "vim.o.autoread = false\n");
    world.write("poem.txt", POEM);
    Some(world)
}

fn world(model: &Model) -> Option<World> {
    Some(bare_world()?.with_model(model))
}

fn start(world: &World, columns: u16) -> Terminal<'_> {
    let nvim = Terminal::start(world, columns, &["nvim", "poem.txt"]);
    nvim.shows("n-mode");
    nvim
}

/// Unlike Escape, these keys cannot merge with the next one.
fn normal(nvim: &Terminal) {
    nvim.press(&["C-\\", "C-n"]);
}

fn edit(old: &str, new: &str) -> (&'static str, Value) {
    let arguments = json!({"path": "poem.txt", "old_string": old, "new_string": new});
    ("edit", arguments)
}

#[test]
fn an_unsaved_buffer_is_read_edited_and_saved_while_the_user_types() {
    let gate = Gate::default();
    let model = Model::script([
        Reply::call("read", json!({"path": "poem.txt"})).held(&gate),
        Reply::calls([edit("two", "TWO")]),
        Reply::text("All done."),
    ]);
    let Some(world) = world(&model) else { return };
    let nvim = start(&world, WIDE);
    nvim.write("Aself");
    normal(&nvim);
    nvim.enter(":1,2Belay send Shout the second line.");
    let asked = model.request(1).texts("user").concat();
    assert!(
        asked.contains("oneself\ntwo") && !asked.contains("three"),
        "{asked}"
    );

    nvim.write("GAth");
    nvim.shows("seventh");
    gate.open();
    nvim.shows("All done.");
    assert!(model.request(2).texts("tool")[0].contains("oneself"));
    assert_eq!(
        world.read("poem.txt"),
        "oneself\nTWO\nthree\nfour\nfive\nsix\nseventh\n"
    );
    // The keys still go where they went.
    nvim.write(" heaven");
    nvim.shows("seventh heaven");
    nvim.shows("i-mode");
}

#[test]
fn a_steer_joins_the_turn_and_follow_ups_wait_to_be_edited_or_dropped() {
    let (gate, never) = (Gate::default(), Gate::default());
    let model = Model::script([
        Reply::reasoning("Private musing.")
            .and_text("Looking.")
            .and_wait(&gate)
            .and_call("read", json!({"path": "poem.txt"})),
        Reply::text("Seen."),
        Reply::text("Going on for ever").and_wait(&never),
    ]);
    let Some(world) = world(&model) else { return };
    let nvim = start(&world, WIDE);
    nvim.enter(":Belay");
    nvim.write("Read @poe");
    wait_until("the menu", || nvim.screen().matches("poem.txt").count() > 1);
    nvim.press(&["C-n", "C-s"]);
    assert!(!nvim.shows("Looking.").contains("Private musing."));
    assert!(model.request(1).texts("user").concat().contains("seven"));

    for (text, key) in [
        ("In French.", "C-t"),
        ("Then rhyme", "C-s"),
        ("Forget it.", "C-s"),
    ] {
        nvim.write(text);
        nvim.press(&[key]);
    }
    nvim.shows("next turn  Forget it.");
    normal(&nvim);
    nvim.press(&["C-w", "k"]);
    nvim.enter("/Forget");
    nvim.write("dd");
    nvim.hides("next turn  Forget it.");
    nvim.enter("?Then rhyme");
    nvim.press(&["Enter"]);
    nvim.enter(" twice.");
    nvim.shows("next turn  Then rhyme twice.");
    nvim.enter("?Reasoning");
    nvim.press(&["Tab"]);
    nvim.shows("Private musing.");

    gate.open();
    assert!(
        model
            .request(2)
            .texts("user")
            .last()
            .unwrap()
            .contains("In French.")
    );
    assert!(
        model
            .request(3)
            .texts("user")
            .last()
            .unwrap()
            .contains("Then rhyme twice.")
    );
    nvim.shows("Going on for ever");
    nvim.press(&["C-c"]);
    nvim.shows("Cancelled.");
    assert_eq!(world.data("turn/start").len(), 2);
    never.open();
}

#[test]
fn an_edit_is_approved_from_its_diff_and_one_hunk_is_reverted() {
    let model = Model::script([
        Reply::calls([edit(
            "two\nthree\nfour\nfive\nsix",
            "TWO\nthree\nfour\nfive\nSIX",
        )]),
        Reply::calls([edit("seven", "SEVEN")]),
        Reply::text("As you wish."),
    ]);
    let Some(world) = world(&model) else { return };
    let nvim = start(&world, WIDE);
    // In one burst: each command must take effect ahead of the next.
    nvim.enter(":Belay new\r:Belay mode ask\r:Belay send Shout.");
    nvim.shows("belay: needs approval");
    nvim.enter(":Belay diff");
    nvim.shows(" before");
    let side_by_side = |line: &str| line.contains("two") && line.contains("TWO");
    wait_until("the diff", || nvim.screen().lines().any(side_by_side));
    assert_eq!(world.read("poem.txt"), POEM);
    nvim.write("ga");
    nvim.shows("+SEVEN");
    nvim.enter(":Belay reject Leave the end.");
    nvim.shows("As you wish.");
    assert!(model.request(3).texts("tool")[1].contains("Leave the end."));

    // The clean buffer was reloaded, and shows the old line above the new one.
    nvim.enter(":Belay");
    nvim.hides("As you wish.");
    nvim.shows("▎ SIX");
    nvim.shows("six");
    nvim.enter(":Belay next");
    nvim.enter(":Belay revert");
    nvim.shows("1 to review");
    nvim.hides("TWO");
    assert_eq!(world.read("poem.txt"), POEM.replace("six", "SIX"));
    nvim.enter(":Belay next");
    nvim.enter(":Belay keep");
    wait_until("the keep", || world.data("review/keep").len() == 1);
    nvim.hides("▎");
    assert_eq!(world.read("poem.txt"), POEM.replace("six", "SIX"));
}

#[test]
fn pickers_switch_sessions_and_a_long_one_loads_from_its_end() {
    let model = Model::script([]);
    let Some(world) = world(&model) else { return };
    let steps = (1..=120).map(|n| {
        Reply::text(&format!("Step {n}.")).and_call("glob", json!({"pattern": format!("{n}*")}))
    });
    world.turn(&[], steps);
    let nvim = start(&world, WIDE);
    nvim.enter(":Belay sessions");
    nvim.shows("2: ");
    nvim.enter("2");
    nvim.shows("Step 120.");
    nvim.enter(":wincmd l | wincmd k | echo 'found' search('Step 1\\.', 'n')");
    nvim.shows("found 0");
    wait_until("the first step", || {
        nvim.write("gg");
        nvim.screen().contains("Step 1.")
    });
}

#[test]
fn a_path_in_an_answer_opens_and_diagnostics_reach_the_model() {
    let model = Model::script([Reply::text("See `src/a|b.txt:2`.")]);
    let Some(world) = world(&model) else { return };
    world.write("src/a|b.txt", "first\nsecond\n");
    let nvim = start(&world, WIDE);
    nvim.enter(":lua vim.diagnostic.set(vim.api.nvim_create_namespace('lint'), 0, {{lnum = 2, col = 0, message = 'no rhyme'}})");
    nvim.enter(":Belay diagnostics");
    nvim.shows("1 diagnostic in poem.txt");
    nvim.write("Why?");
    nvim.press(&["C-s"]);
    let asked = model.request(1).texts("user").concat();
    assert!(asked.contains("poem.txt:3:1: error: no rhyme"), "{asked}");
    nvim.shows("See src/a|b.txt:2.");
    normal(&nvim);
    nvim.press(&["C-w", "k"]);
    nvim.enter("?src");
    nvim.press(&["Enter"]);
    nvim.shows("second");
    nvim.enter(":echo 'at' expand('%:t') line('.')");
    nvim.shows("at a|b.txt 2");
}

#[test]
fn planning_in_neovim_shows_the_list_the_question_and_the_plan() {
    let model = Model::script(crate::planning::tour());
    let Some(world) = world(&model) else { return };
    let nvim = start(&world, WIDE);
    nvim.enter(":Belay send /plan Add a cache.");
    nvim.shows("needs an answer");
    nvim.shows("[>] Choose a store");
    nvim.shows("2. Redis");
    nvim.enter(":Belay approve");
    nvim.shows("3: Another answer");
    nvim.enter("2");
    // The call's title has the same words before the question is asked.
    nvim.shows("▌ For how long?");
    nvim.enter(":Belay approve");
    nvim.shows("Answer:");
    nvim.enter("A week");
    nvim.shows("Keep entries for ever.");
    nvim.shows("ask for changes");
    nvim.enter(":Belay send Let them expire");
    nvim.shows("Expire entries.");
    nvim.enter(":Belay approve");
    nvim.shows("All done.");
    crate::planning::toured(&world, &model);
}

#[test]
fn the_calls_of_a_workflow_stand_indented_under_it() {
    let model = Model::script([]);
    let Some(world) = world(&model) else { return };
    world.write(
        ".belay/workflows/count.js",
        "return `${(await tools.read({path: args})).count} verses`",
    );
    let nvim = start(&world, WIDE);
    nvim.enter(":Belay send /count poem.txt");
    nvim.shows("7 verses");
    let column = |text| {
        nvim.shows(text)
            .lines()
            .find_map(|line| Some(line.split_once(text)?.0.chars().count()))
    };
    assert_eq!(column("✓ read").unwrap(), column("✓ workflow").unwrap() + 2);
}

#[test]
fn each_file_of_a_diff_has_a_heading_and_code_is_never_taken_for_one() {
    let rename =
        json!({"action": "rename", "path": "a.txt", "line": 1, "symbol": "one", "new_name": "uno"});
    let model = Model::script([
        Reply::call("lsp", rename),
        Reply::calls([edit("-- old", "++ new")]),
        Reply::text("All done."),
    ]);
    let Some(world) = world(&model) else { return };
    crate::language_servers::add_small_server(&world, "well", "");
    world.write("poem.txt", "one\n-- old\n");
    let nvim = start(&world, WIDE);
    nvim.enter(":Belay send Go.");
    let screen = nvim.shows("All done.");
    for row in ["│ a.txt", "│ poem.txt", "│ --- old", "│ +++ new"] {
        assert_eq!(screen.matches(row).count(), 1, "{row} in {screen}");
    }
    assert!(!screen.contains("+++ b/"), "{screen}");
}

#[test]
fn a_bare_command_answers_and_a_rejected_message_stays_in_sight() {
    let model = Model::script([]);
    let Some(world) = world(&model) else { return };
    let hook = crate::command_hooks::REJECT_PROMPTS;
    world.config(&format!("mcp.servers.gone.command = 'false'\n{hook}"));
    let nvim = start(&world, WIDE);
    nvim.enter(":Belay mcp");
    nvim.shows("· gone: ");
    nvim.enter(":Belay send Long in the making.");
    let screen = nvim.shows("! The UserPromptSubmit hook");
    assert!(screen.contains("  Long in the making."), "{screen}");
}
