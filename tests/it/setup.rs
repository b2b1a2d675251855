//! `belay setup helix`, checked against what a real Helix makes of the files.

use std::os::unix::fs::symlink;

use crate::support::{Running, World, terminal};

const LANGUAGES: &str = "../home/.config/helix/languages.toml";
const CONFIG: &str = "../home/.config/helix/config.toml";
const SET_UP: &[&str] = &["setup", "helix", "--yes"];
const UNDO: &[&str] = &["setup", "helix", "--undo", "--yes"];

const OWN_LANGUAGES: &str = r#"# My languages.
[language-server.mine]
command = "sh"   # for now

[[language]]
name = "rust"
auto-format = false

[language.auto-pairs]
'(' = ')'

[[language]]
name = "go"
language-servers = [ "mine", "gopls" ] # in this order

[[language]]
name = "lua"
language-servers = [
  { name = "mine", except-features = ["format"] },
  "lua-language-server" # the usual one
]

[[language]]
name = "notes"
scope = "text.notes"
file-types = ["txt"]

# auto-format = true
"#;

const OWN_CONFIG: &str = r#"theme = "onedark" # easy on the eyes

[keys.normal]
space = { w = ":write", i = ":toggle lsp.display-inlay-hints" }

[keys.select]
space.w = ":write"

[keys.insert]
A-ret = "open_below"

# The end.
"#;

fn world() -> Option<World> {
    terminal::with_editors(World::new())
}

/// The names of a language's servers, as Helix sees them. It also complains here of a bad file.
fn servers(world: &World, language: &str) -> Vec<String> {
    let output = Running::start(world.program("hx").args(["--health", language])).wait();
    assert_eq!(output.stderr, "");
    let report = anstream::adapter::strip_str(&output.ok()).to_string();
    let listed = report
        .lines()
        .skip(1)
        .take_while(|line| line.starts_with(' '));
    listed
        .map(|line| line.split_whitespace().nth(1).unwrap().replace(':', ""))
        .collect()
}

fn files(world: &World) -> [String; 2] {
    [world.read(LANGUAGES), world.read(CONFIG)]
}

#[test]
fn a_first_setup_is_shown_before_it_is_made_and_undo_leaves_no_file() {
    let Some(world) = world() else { return };
    let mut python = servers(&world, "python");

    let shown = world.run(&["setup", "helix"]).ok();
    assert!(shown.contains("+[language-server.belay]") && shown.contains("Nothing was changed"));
    assert!(!world.exists(LANGUAGES) && !world.exists(CONFIG));

    world
        .run(&["setup", "helix", "--yes", "--language", "agda"])
        .ok();
    python.push("belay".into());
    assert_eq!(servers(&world, "python"), python);
    assert_eq!(servers(&world, "agda"), ["belay"]);
    assert_eq!(servers(&world, "belay-chat"), ["belay"]);
    assert!(world.run(SET_UP).ok().starts_with("Nothing to change."));

    world.run(UNDO).ok();
    let mut find = world.program("find");
    let left = Running::start(find.arg(world.home.join(".config")).args(["-type", "f"])).wait();
    assert_eq!(left.ok(), "");
}

#[test]
fn the_users_servers_keys_and_bytes_survive_however_the_files_are_saved() {
    let savings: [fn(&str) -> String; 4] = [
        str::to_owned,
        |text| text.replacen('\n', "\r\n", 2),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |text| text.trim_end().to_owned(),
    ];
    for save in savings {
        let Some(world) = world() else { return };
        world.write(LANGUAGES, save(OWN_LANGUAGES));
        world.write(CONFIG, save(OWN_CONFIG));
        let before = files(&world);

        let said = world.run(SET_UP).ok();
        assert!(said.contains("A-ret keeps your own binding") && said.contains("After `space I`"));
        assert_eq!(servers(&world, "rust"), ["rust-analyzer", "belay"]);
        assert_eq!(servers(&world, "go"), ["mine", "gopls", "belay"]);
        assert_eq!(
            servers(&world, "lua"),
            ["mine", "lua-language-server", "belay"]
        );
        assert_eq!(servers(&world, "notes"), ["belay"]);
        let after = files(&world);
        assert!(
            !after[0].contains("belay-text"),
            "it would take .txt from `notes`"
        );
        let config: toml::Table = after[1].parse().unwrap();
        let space = &config["keys"]["normal"]["space"];
        assert_eq!(space["i"].as_str(), Some(":toggle lsp.display-inlay-hints"));
        assert!(space["I"]["y"].as_str().unwrap().ends_with("belay.approve"));
        for (before, after) in before.iter().zip(&after) {
            let has_bare_line_feed = |text: &str| text.replace("\r\n", "").contains('\n');
            assert_eq!(has_bare_line_feed(before), has_bare_line_feed(after));
        }

        world.run(SET_UP).ok();
        assert_eq!(files(&world), after);
        world.run(UNDO).ok();
        assert_eq!(files(&world), before);
    }
}

#[test]
fn undo_keeps_what_the_user_has_written_since() {
    let Some(world) = world() else { return };
    world.run(SET_UP).ok();
    let edit = |path, from: &str, to: &str| {
        assert!(world.read(path).contains(from));
        world.write(path, world.read(path).replacen(from, to, 1));
    };
    edit(
        LANGUAGES,
        "name = \"c\"\n",
        "name = \"c\"\nauto-format = true\n",
    );
    edit(
        LANGUAGES,
        "name = \"java\"\n",
        "# Try another server.\nname = \"java\"\n",
    );
    edit(
        LANGUAGES,
        "[\"rust-analyzer\", ",
        "[\"rust-analyzer\", \"clangd\", ",
    );
    edit(CONFIG, "belay.cancel\"", "belay.cancel\"\nw = \":write\"");
    let edited = files(&world);
    world.run(SET_UP).ok();
    assert_eq!(files(&world), edited);

    world.run(UNDO).ok();
    let [languages, config] = files(&world);
    let written: Vec<_> = languages.lines().filter(|line| !line.is_empty()).collect();
    let code: Vec<_> = written
        .iter()
        .filter(|line| !line.starts_with('#'))
        .copied()
        .collect();
    assert_eq!(
        code.join("\n"),
        "[[language]]\nname = \"c\"\nauto-format = true\n\
         [[language]]\nname = \"rust\"\nlanguage-servers = [\"rust-analyzer\", \"clangd\"]"
    );
    assert!(written.contains(&"# Try another server."));
    assert_eq!(config, "[keys.normal.space.i]\nw = \":write\"\n");
}

#[test]
fn a_linked_file_stays_a_link() {
    let Some(world) = world() else { return };
    world.write("dotfiles/languages.toml", OWN_LANGUAGES);
    world.write(CONFIG, "");
    symlink(world.path("dotfiles/languages.toml"), world.path(LANGUAGES)).unwrap();
    world.run(SET_UP).ok();
    assert!(world.path(LANGUAGES).is_symlink());
    assert!(world.read("dotfiles/languages.toml").contains("belay-chat"));
}

#[test]
fn bad_input_is_named_and_nothing_is_written() {
    let Some(world) = world() else { return };
    let cases: [(&str, &[u8], &str); 5] = [
        (LANGUAGES, b"[[language]]\n", "needs a `name`"),
        (
            CONFIG,
            b"theme = 'a'\n[keys\n",
            "config.toml: line 2 is not TOML",
        ),
        (
            CONFIG,
            b"# caf\xe9\n",
            "config.toml: the file must be saved as UTF-8",
        ),
        (
            LANGUAGES,
            b"[language]\nname = 'c'\n",
            "as a [[language]] table",
        ),
        (
            LANGUAGES,
            b"[[language]]\nname = 'c'\nlanguage-servers = 'a'\n",
            "of c must be a list",
        ),
    ];
    for (path, content, message) in cases {
        world.write(path, content);
        let error = world.run(SET_UP).fails(2);
        assert!(error.contains(message), "{error}");
        assert_eq!(world.bytes(path), content);
        std::fs::remove_file(world.path(path)).unwrap();
        assert!(!world.exists(LANGUAGES) && !world.exists(CONFIG));
    }
    let unknown = world
        .run(&["setup", "helix", "--language", "rsut"])
        .fails(2);
    assert!(unknown.contains("no language `rsut`"));
    let without_helix = world.with_env("PATH", "/nowhere").run(SET_UP).fails(2);
    assert!(without_helix.contains("neither `hx` nor `helix`"));
}

#[test]
fn a_terminal_is_asked() {
    let Some(world) = world() else { return };
    for (reply, made) in [("", false), ("y", true)] {
        let command = ["sh", "-c", "belay setup helix; cat"];
        let terminal = terminal::Terminal::start(&world, 100, &command);
        terminal.shows("Make these changes?");
        terminal.enter(reply);
        terminal.shows(if made { "Done." } else { "Nothing was changed" });
        assert_eq!(world.exists(LANGUAGES), made);
    }
}
