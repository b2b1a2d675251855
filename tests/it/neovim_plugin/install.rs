//! `belay setup neovim` and the manual's line for `vim.pack`, checked by what Neovim then loads.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::INIT;
use crate::support::{Running, World, repository, terminal, tool};

const PACKAGE: &str = "../home/.local/share/nvim/site/pack/belay";
const SET_UP: &[&str] = &["setup", "neovim", "--yes"];
const UNDO: &[&str] = &["setup", "neovim", "--undo", "--yes"];

fn tree(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut files, mut left) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(path) = left.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => left.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => {
                let name = path.strip_prefix(root).unwrap().into();
                files.insert(name, fs::read_to_string(&path).unwrap());
            }
        }
    }
    files
}

/// Starts Neovim as the user would, and expects the help and a session.
fn check_loads(world: &World, nvim: &Path) {
    let wait = "lua vim.wait(80000, function() return require('belay').statusline() ~= '' end)";
    let print = "lua io.write(require('belay').statusline(), ' in ', vim.fn.expand('%:t'))";
    let mut command = world.program(nvim);
    command.arg("--headless");
    for line in ["Belay", "help belay-keys", wait, print, "qall!"] {
        command.args(["-c", line]);
    }
    let printed = Running::start(&mut command).wait().ok();
    assert_eq!(printed, "belay: needs setup in belay.txt");
}

#[test]
fn setup_installs_the_whole_plugin_once_and_takes_it_back() {
    let Some(nvim) = tool("editors/bin/nvim") else {
        return;
    };
    let world = World::new().with_env("PATH", "/usr/bin:/bin");
    assert!(world.run(&SET_UP[..2]).ok().contains("--yes"));
    assert!(!world.exists(PACKAGE));
    world.run(SET_UP).ok();
    assert!(world.run(SET_UP).ok().starts_with("Nothing to change."));
    check_loads(&world, &nvim);

    // Fresh tags, so that stale ones in the repository show as a difference.
    let tags = ["--headless", "-c", "helptags doc", "-c", "qall"];
    let folder = world.path(PACKAGE).join("start/belay");
    let mut command = world.program(&nvim);
    command.current_dir(&folder).args(tags);
    Running::start(&mut command).wait().ok();
    let mut installed = tree(&folder);
    installed.retain(|name, _| !name.ends_with(".belay-setup") && !name.ends_with("program.lua"));
    let source = tree(&repository().join("editors/neovim"));
    assert!(installed.keys().eq(source.keys()), "{:?}", installed.keys());
    assert!(installed == source, "run :helptags editors/neovim/doc");

    world.run(UNDO).ok();
    assert!(!world.exists(PACKAGE));
    assert!(world.run(UNDO).ok().starts_with("Nothing to change."));
}

#[test]
fn setup_keeps_what_is_the_users() {
    let world = World::new();
    let (folder, config) = (
        world.path(PACKAGE).join("start/belay"),
        "lua/belay/config.lua",
    );
    world.run(SET_UP).ok();
    world.write(folder.join(config), "-- mine\n");
    for command in [SET_UP, UNDO] {
        assert!(
            world
                .run(command)
                .ok()
                .contains("config.lua has your edits")
        );
    }
    assert_eq!(tree(&folder), [(config.into(), "-- mine\n".into())].into());

    fs::rename(&folder, world.path("checkout")).unwrap();
    std::os::unix::fs::symlink(world.path("checkout"), &folder).unwrap();
    assert!(world.run(SET_UP).fails(2).contains("is a link"));
    assert_eq!(tree(&world.path("checkout")).len(), 1);
}

#[test]
fn the_manuals_line_for_vim_pack_loads_the_plugin() {
    let Some(world) = terminal::with_editors(World::new()) else {
        return;
    };
    let checkout = world.home.join("src/belay");
    for (name, text) in tree(&repository().join("editors/neovim")) {
        world.write(checkout.join("editors/neovim").join(name), text);
    }
    let commit =
        "git init -q && git add . && git -c user.name=t -c user.email=t@t.invalid commit -qm t";
    let mut git = world.program("sh");
    Running::start(git.current_dir(&checkout).args(["-c", commit]))
        .wait()
        .ok();

    let manual = fs::read_to_string(repository().join("docs/neovim.md")).unwrap();
    let mut blocks = manual
        .split("```")
        .filter_map(|it| it.strip_prefix("lua\n"));
    let lines = blocks.find(|it| it.contains("vim.pack.add")).unwrap();
    world.write(INIT, lines);
    check_loads(&world, Path::new("nvim"));
}
