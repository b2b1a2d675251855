//! Helix's `languages.toml`. Helix has no wildcard, and a language's list of servers replaces the
//! built-in one, so each language gets a copy of its list with belay at the end.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, Value};

use super::{LANGUAGES, health::Helix};
use crate::setup::toml_file::{Stamped, TomlFile, insert, raw};

const SERVERS: &str = "language-servers";
/// Limited, because Helix gives most features only to the first server that has them.
const ATTACHMENT: &str = r#"{ name = "belay", only-features = ["code-action", "workspace-command", "diagnostics", "hover"] }"#;
/// Attached even with no server installed. All of Helix's would make a diff that nobody can read.
const COMMON: &str = "bash c c-sharp cpp css dockerfile go html java javascript json jsx kotlin lua \
    make markdown nix php python ruby rust sql swift toml tsx typescript xml yaml";
/// Helix limits the features of these languages' servers, which `hx --health` does not show.
const LIMITED: [&str; 3] = ["gjs", "gts", "pkgbuild"];

pub fn add(
    file: &mut TomlFile,
    helix: &Helix,
    command: &str,
    asked_for: &[String],
    warnings: &mut Vec<String>,
) -> Result<()> {
    let shipped: DocumentMut = LANGUAGES.1.parse().expect("the shipped file is TOML");
    add_server(file, &shipped["language-server"]["belay"], command)?;

    let mut wanted: BTreeSet<String> = COMMON.split(' ').map(str::to_owned).collect();
    wanted.extend(helix.served()?);
    wanted.extend(asked_for.iter().cloned());
    wanted.extend(entries(file)?.iter().map(|entry| name(entry).to_owned()));
    ensure!(!wanted.contains(""), "each language needs a `name`");
    for own in shipped["language"]
        .as_array_of_tables()
        .into_iter()
        .flatten()
    {
        wanted.remove(name(own));
        add_own_language(file, own)?;
    }
    for language in wanted {
        let entry = entries(file)?
            .iter_mut()
            .find(|entry| name(entry) == language);
        let is_defined = entry
            .as_ref()
            .is_some_and(|entry| entry.contains_key("scope"));
        let list = entry.and_then(|entry| entry.get_mut(SERVERS));
        if let Some(list) = list.filter(|list| !list.as_value().is_some_and(Value::is_untouched)) {
            attach(
                list.as_array_mut()
                    .with_context(|| format!("`{SERVERS}` of {language} must be a list"))?,
                &language,
            );
        } else if LIMITED.contains(&language.as_str()) {
            warnings.push(format!("{language} is left out: give it a `{SERVERS}` list of your own, and run this again."));
        } else if let Some(servers) = helix.servers(&language)?.or(is_defined.then(Vec::new)) {
            let mut list = Array::from_iter(servers);
            attach(&mut list, &language);
            let mut list = Value::from(list);
            list.stamp();
            let entry = entry_of(file, &language)?;
            match entry.get_mut(SERVERS) {
                Some(old) => *old = list.into(),
                None => _ = entry.insert(SERVERS, list.into()),
            }
        } else {
            ensure!(
                !asked_for.contains(&language),
                "Helix has no language `{language}` (`hx --health languages` lists them)"
            );
            // An entry for a language that Helix has dropped would make it refuse the whole file.
            entries(file)?.retain(|entry| name(entry) != language || !is_generated(entry));
        }
    }
    Ok(())
}

pub fn undo(file: &mut TomlFile) -> Result<()> {
    let is_untouched = |server: &Item| match server {
        Item::Table(table) => table.is_untouched(),
        inline => inline
            .as_inline_table()
            .is_some_and(|it| it.len() == 2 && it.get("command").is_some_and(is_belay)),
    };
    file.remove(&["language-server"], "belay", &is_untouched);
    let Some(entries) = file
        .document
        .get_mut("language")
        .and_then(Item::as_array_of_tables_mut)
    else {
        return Ok(());
    };
    entries.retain(|entry| !entry.is_untouched() && !is_generated(entry));
    for entry in entries.iter_mut() {
        entry.unstamp();
        match entry.get_mut(SERVERS).and_then(Item::as_value_mut) {
            Some(list) if list.is_untouched() => _ = entry.remove(SERVERS),
            Some(list) => {
                list.unstamp();
                list.as_array_mut().into_iter().for_each(detach);
            }
            None => {}
        }
    }
    Ok(())
}

/// A definition that the user has written or changed stays as it is.
fn add_server(file: &mut TomlFile, shipped: &Item, command: &str) -> Result<()> {
    let old = file
        .document
        .get("language-server")
        .and_then(|all| all.get("belay"));
    if old.is_some_and(|old| !old.as_table().is_some_and(Table::is_untouched)) {
        return Ok(());
    }
    let server = file
        .table(&["language-server", "belay"])
        .context("`language-server` must be a table")?;
    insert(server, "command", command.into());
    insert(server, "args", shipped["args"].clone());
    if let Some(table) = file.document["language-server"]["belay"].as_table_mut() {
        table.stamp();
    }
    Ok(())
}

/// Leaves the language out if another has its file type, which it would take away.
fn add_own_language(file: &mut TomlFile, shipped: &Table) -> Result<()> {
    fn file_types(entry: &Table) -> impl Iterator<Item = &str> {
        let types = entry.get("file-types").and_then(Item::as_array);
        types.into_iter().flatten().filter_map(Value::as_str)
    }
    let is_in_the_way = |entry: &Table| match name(entry) == name(shipped) {
        true => !entry.is_untouched(),
        false => file_types(entry).any(|kind| file_types(shipped).any(|own| own == kind)),
    };
    if let Some(theirs) = entries(file)?.iter_mut().find(|entry| is_in_the_way(entry)) {
        theirs
            .get_mut(SERVERS)
            .and_then(Item::as_array_mut)
            .into_iter()
            .for_each(|list| attach(list, name(shipped)));
        return Ok(());
    }
    let entry = entry_of(file, name(shipped))?;
    entry.clear();
    entry.extend(shipped.clone());
    entry.stamp();
    Ok(())
}

fn entries(file: &mut TomlFile) -> Result<&mut ArrayOfTables> {
    let entries = file
        .document
        .entry("language")
        .or_insert(toml_edit::array());
    entries
        .as_array_of_tables_mut()
        .context("write each `language` as a [[language]] table, so that belay can add to it")
}

fn entry_of<'a>(file: &'a mut TomlFile, language: &str) -> Result<&'a mut Table> {
    if !entries(file)?.iter().any(|entry| name(entry) == language) {
        let mut entry = file.new_table();
        entry.insert("name", language.into());
        entries(file)?.push(entry);
    }
    let entry = entries(file)?
        .iter_mut()
        .find(|entry| name(entry) == language);
    Ok(entry.expect("it was there or has been added"))
}

fn name(entry: &Table) -> &str {
    entry.get("name").and_then(Item::as_str).unwrap_or_default()
}

/// Whether it holds only a name and the list that belay wrote.
fn is_generated(entry: &Table) -> bool {
    entry.len() == 2
        && entry
            .get(SERVERS)
            .and_then(Item::as_value)
            .is_some_and(Value::is_untouched)
}

/// Takes an item of a list of servers, or a command.
fn is_belay(server: &Value) -> bool {
    let name = server.as_inline_table().and_then(|table| table.get("name"));
    name.unwrap_or(server)
        .as_str()
        .is_some_and(|name| name.rsplit('/').next() == Some("belay"))
}

/// Adds belay last, and on a line of its own if the others have theirs.
fn attach(list: &mut Array, language: &str) {
    if list.iter().any(is_belay) {
        return;
    }
    // Only in TOML, for belay's own config: elsewhere its triggers would open empty menus.
    let text = match language {
        "toml" => ATTACHMENT.replace(r#""hover""#, r#""hover", "completion""#),
        _ => ATTACHMENT.to_owned(),
    };
    let mut belay: Value = text.parse().expect("the attachment is TOML");
    let mut end = raw(Some(list.trailing())).to_owned();
    let mut before = String::new();
    let has_comma = list.trailing_comma();
    if let Some(last) = list.iter_mut().last() {
        if !has_comma {
            end.insert_str(0, raw(last.decor().suffix()));
            last.decor_mut().set_suffix("");
        }
        let indent = raw(last.decor().prefix()).rsplit_once('\n');
        before = indent.map_or(" ".into(), |(_, indent)| format!("\n{indent}"));
    }
    // A comment stays on the line of the server that it is about.
    if let Some(line_end) = end.rfind('\n').filter(|_| before.starts_with('\n')) {
        before.insert_str(0, end.drain(..line_end).as_str());
    }
    belay = belay.decorated(before, "");
    list.push_formatted(belay);
    list.set_trailing(end);
}

fn detach(list: &mut Array) {
    let Some(at) = list.iter().position(is_belay) else {
        return;
    };
    let belay = list.remove(at);
    let above = raw(belay.decor().prefix()).rsplit_once('\n');
    let kept = format!(
        "{}{}",
        above.map_or("", |(above, _)| above),
        raw(belay.decor().suffix())
    );
    let ends_in_comment = kept.rsplit('\n').next().is_some_and(|it| it.contains('#'));
    let joined = |rest: &str| match ends_in_comment && !rest.contains('\n') {
        true => format!("{kept}\n{rest}"),
        false => format!("{kept}{rest}"),
    };
    match list.get_mut(at) {
        Some(next) => {
            let prefix = joined(raw(next.decor().prefix()));
            next.decor_mut().set_prefix(prefix);
        }
        None => list.set_trailing(joined(raw(Some(list.trailing())))),
    }
}
