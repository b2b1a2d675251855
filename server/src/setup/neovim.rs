//! Installs the plugin in `editors/neovim` as a package that Neovim loads by itself.
//!
//! A manifest holds the hash of each file as belay wrote it. So an upgrade removes the files that a
//! newer plugin lacks, and neither an upgrade nor `--undo` touches a file that the user has edited.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use belay_seams::{FileSystem, hash};

use super::{MAX_SETTINGS, Plan, belay_command, xdg_folder};
use crate::exit::usage;

macro_rules! shipped {
    ($($path:literal,)*) => {
        &[$(($path, include_str!(concat!("../../../editors/neovim/", $path)))),*]
    };
}

const FILES: &[(&str, &str)] = shipped![
    "doc/belay.txt",
    "doc/tags",
    "lua/belay/approval.lua",
    "lua/belay/buffers.lua",
    "lua/belay/chat.lua",
    "lua/belay/commands.lua",
    "lua/belay/config.lua",
    "lua/belay/disk.lua",
    "lua/belay/health.lua",
    "lua/belay/highlights.lua",
    "lua/belay/init.lua",
    "lua/belay/markdown.lua",
    "lua/belay/messages.lua",
    "lua/belay/places.lua",
    "lua/belay/prompt.lua",
    "lua/belay/render.lua",
    "lua/belay/review.lua",
    "lua/belay/server.lua",
    "lua/belay/session.lua",
    "lua/belay/status.lua",
    "lua/belay/text.lua",
    "lua/belay/transcript.lua",
    "lua/belay/view.lua",
    "plugin/belay.lua",
];
const MANIFEST: &str = ".belay-setup";
/// Tells the plugin where a belay is that `PATH` does not find.
const PROGRAM: &str = "lua/belay/program.lua";

pub async fn plan(plan: &mut Plan, undo: bool) -> Result<()> {
    let app = std::env::var_os("NVIM_APPNAME").filter(|name| !name.is_empty());
    let data = xdg_folder("XDG_DATA_HOME", ".local/share")?.join(app.unwrap_or("nvim".into()));
    let folder = data.join("site/pack/belay/start/belay");
    if folder.is_symlink() {
        return Err(usage(format!(
            "{} is a link, so it is yours; nothing was changed. Remove it to use belay's copy",
            folder.display()
        )));
    }
    let folder = plan.disk.resolve(&folder).await?;
    let wanted = if undo { BTreeMap::new() } else { files()? };
    let manifest = plan.disk.read(&folder.join(MANIFEST), MAX_SETTINGS).await?;
    let manifest = String::from_utf8_lossy(&manifest.unwrap_or_default()).into_owned();
    let written = BTreeMap::from_iter(manifest.lines().filter_map(|line| line.rsplit_once(' ')));

    for name in BTreeSet::from_iter(wanted.keys().chain(written.keys())) {
        let (path, mut edited) = (folder.join(name), false);
        let new = wanted.get(name).map_or("", String::as_str);
        let replace = |old: &str| {
            let ours = written.get(name) == Some(&&*hash(old.as_bytes()));
            edited = !(ours || old.is_empty() || old == new);
            Ok(if edited { old } else { new }.into())
        };
        plan.change(&path, replace).await?;
        if edited {
            let path = path.display();
            plan.warnings
                .push(format!("{path} has your edits, so it stays as it is."));
        }
    }
    let line = |(name, text): (_, &String)| format!("{name} {}\n", hash(text.as_bytes()));
    let list = |_: &str| Ok(wanted.iter().map(line).collect());
    plan.change(&folder.join(MANIFEST), list).await?;
    plan.own_folder = folder.ancestors().nth(2).map(Into::into);
    if !undo {
        plan.next.push(
            "Restart Neovim (0.11 or later) and run :Belay. :help belay has the rest.".into(),
        );
    }
    Ok(())
}

fn files() -> Result<BTreeMap<&'static str, String>> {
    let mut files = BTreeMap::from_iter(FILES.iter().map(|&(name, text)| (name, text.into())));
    let command = belay_command()?;
    if command != "belay" {
        let quote = |c: char| match c.is_alphanumeric() || "/._- ".contains(c) {
            true => c.to_string(),
            false => c.escape_unicode().to_string(),
        };
        let quoted = String::from_iter(command.chars().map(quote));
        files.insert(PROGRAM, format!("return \"{quoted}\"\n"));
    }
    Ok(files)
}
