//! Helix's `config.toml`: a menu under `space`, on a key that the user has left free.

use anyhow::Result;
use toml_edit::{DocumentMut, Item};

use super::CONFIG;
use crate::setup::toml_file::{TomlFile, insert};

/// None has a meaning after `space` in Helix. The first is the one in the shipped file.
const MENUS: [&str; 4] = ["i", "I", "B", "A"];
const MODES: [&str; 2] = ["normal", "select"];

/// Each binding: its table, key and command.
fn bindings(file: &TomlFile, menu: &'static str) -> Vec<(Vec<&'static str>, String, Item)> {
    let shipped: DocumentMut = CONFIG.1.parse().expect("the shipped file is TOML");
    let (in_menu, typing) = (
        &shipped["keys"]["normal"]["space"][MENUS[0]],
        &shipped["keys"]["insert"],
    );
    let menus = MODES.map(|mode| (vec!["keys", mode, space(file, mode), menu], in_menu));
    let mut bindings = Vec::new();
    for (path, table) in menus.into_iter().chain([(vec!["keys", "insert"], typing)]) {
        for (key, command) in table.as_table().into_iter().flatten() {
            bindings.push((path.clone(), key.to_owned(), command.clone()));
        }
    }
    bindings
}

/// Helix takes two spellings of the key, and of two tables for one key it keeps only one.
fn space(file: &TomlFile, mode: &str) -> &'static str {
    if find(file, &["keys", mode, " "]).is_some() {
        " "
    } else {
        "space"
    }
}

fn find<'a>(file: &'a TomlFile, path: &[&str]) -> Option<&'a Item> {
    path.iter()
        .try_fold(file.document.as_item(), |item, key| item.get(key))
}

/// Gives the menu's key, if one was free.
pub fn add(file: &mut TomlFile, warnings: &mut Vec<String>) -> Option<&'static str> {
    let bound = |menu| MODES.map(|mode| find(file, &["keys", mode, space(file, mode), menu]));
    let is_ours = |menu: &Item| {
        let mut commands = menu
            .as_table_like()
            .into_iter()
            .flat_map(|menu| menu.iter());
        commands.any(|(_, command)| {
            command
                .as_str()
                .is_some_and(|it| it.contains("command belay."))
        })
    };
    let ours = MENUS
        .into_iter()
        .find(|menu| bound(menu).into_iter().flatten().any(is_ours));
    let menu = ours.or_else(|| {
        MENUS
            .into_iter()
            .find(|menu| bound(menu).iter().all(Option::is_none))
    });
    let mut bound_menu = None;
    for (path, key, command) in bindings(file, menu.unwrap_or(MENUS[0])) {
        let in_menu = path.len() > 2;
        let table = if in_menu && menu.is_none() {
            None
        } else {
            file.table(&path)
        };
        let Some(table) = table else {
            warnings.push(format!(
                "`space` has no free key in {} mode; docs/editors.md lists the commands to bind.",
                path[1]
            ));
            continue;
        };
        if path[1] == MODES[0] {
            bound_menu = menu;
        }
        match table.get(&key) {
            None => insert(table, &key, command),
            Some(own) if own.as_str() == command.as_str() => {}
            Some(_) => warnings.push(format!("{}.{key} keeps your own binding.", path.join("."))),
        }
    }
    warnings.dedup();
    bound_menu
}

/// A binding that the user has changed or added stays.
pub fn undo(file: &mut TomlFile) -> Result<()> {
    for menu in MENUS {
        for (path, key, command) in bindings(file, menu) {
            file.remove(&path, &key, &|own| own.as_str() == command.as_str());
        }
    }
    Ok(())
}
