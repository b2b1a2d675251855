//! Edits a TOML file that belongs to the user, so that their lines keep their bytes.
//!
//! What belay adds whole carries a stamp: a comment with a hash of the content. While the hash
//! fits, belay may refresh or remove the item. After the user edits it, it is theirs.

use anyhow::{Result, anyhow};
use belay_seams::hash;
use similar::{DiffTag, TextDiff};
use toml_edit::{Decor, DocumentMut, Item, RawString, Table, TableLike, Value};

const STAMP: &str = "# belay setup ";

pub struct TomlFile {
    pub document: DocumentMut,
    /// Past the place of every table in the file.
    end: isize,
}

impl TomlFile {
    pub fn edit(old: &str, edit: impl FnOnce(&mut Self) -> Result<()>) -> Result<String> {
        let body = old.trim_start_matches('\u{feff}');
        let document = body.parse().map_err(|error: toml_edit::TomlError| {
            let before = &body.as_bytes()[..error.span().map_or(0, |span| span.start)];
            let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
            anyhow!("line {line} is not TOML ({})", error.message().trim())
        })?;
        let mut file = Self {
            document,
            end: body.len() as isize,
        };
        let unedited = file.document.to_string();
        edit(&mut file)?;
        let edited = file.document.to_string();
        if edited == unedited {
            return Ok(old.into());
        }
        let new = restore(body, &edited);
        anyhow::ensure!(
            new.parse::<DocumentMut>().is_ok(),
            "belay cannot edit this layout safely; see docs/editors.md for a setup by hand"
        );
        Ok(format!("{}{new}", &old[..old.len() - body.len()]))
    }

    /// An empty table that goes after everything in the file, closing comments included.
    pub fn new_table(&mut self) -> Table {
        let first = self.document.to_string().is_empty();
        let mut above = raw(Some(self.document.trailing())).to_owned();
        if !above.is_empty() && !above.ends_with('\n') {
            above.push('\n');
        }
        self.document.set_trailing("");
        let mut table = Table::new();
        table
            .decor_mut()
            .set_prefix(if first { above } else { above + "\n" });
        self.end += 1;
        table.set_position(Some(self.end));
        table
    }

    /// Makes the table at `path`, in the style of what holds it, unless it is there. `None` means
    /// that a key on the way holds something else.
    pub fn table(&mut self, path: &[&str]) -> Option<&mut dyn TableLike> {
        let (mut item, mut found) = (self.document.as_item(), 0);
        while let Some(below) = path.get(found).and_then(|key| item.get(key)) {
            (item, found) = (below, found + 1);
        }
        let hidden = |table: &Table| table.is_implicit() && !table.is_dotted();
        let needs_header = item
            .as_table()
            .is_some_and(|table| found < path.len() || hidden(table));
        let header = needs_header.then(|| self.new_table());
        let mut item = self.document.as_item_mut();
        for key in path {
            let holder = item.as_table_like_mut()?;
            if !holder.contains_key(key) {
                let mut table = Table::new();
                table.set_implicit(true);
                insert(holder, key, table.into());
            }
            item = holder.get_mut(key)?;
        }
        if let (Some(mut header), Some(table)) = (header, item.as_table_mut()) {
            header.extend(std::mem::take(table));
            *table = header;
        }
        item.as_table_like_mut()
    }

    /// Removes `key` from the table at `path` if `is_ours`, and the tables that this leaves empty.
    pub fn remove(&mut self, path: &[&str], key: &str, is_ours: &dyn Fn(&Item) -> bool) {
        let root = self.document.as_table_mut() as &mut dyn TableLike;
        let holder = path
            .iter()
            .try_fold(root, |table, key| table.get_mut(key)?.as_table_like_mut());
        let Some(holder) = holder.filter(|holder| holder.get(key).is_some_and(is_ours)) else {
            return;
        };
        let removed = holder.remove(key);
        let suffix = removed
            .as_ref()
            .and_then(Item::as_value)
            .map(|it| raw(it.decor().suffix()));
        if let (Some(" "), Some(last)) = (suffix, last_value(holder))
            && raw(last.decor().suffix()).is_empty()
        {
            last.decor_mut().set_suffix(" ");
        }
        if let (true, Some((key, path))) = (holder.is_empty(), path.split_last()) {
            self.remove(path, key, &|_| true);
        }
    }
}

/// In an inline table, the space before the closing brace belongs to the last value.
pub fn insert(table: &mut dyn TableLike, key: &str, item: Item) {
    if let Some(last) = last_value(table).filter(|last| raw(last.decor().suffix()) == " ") {
        let prefix = raw(last.decor().prefix()).to_owned();
        last.decor_mut().clear();
        last.decor_mut().set_prefix(prefix);
    }
    table.insert(key, item);
}

fn last_value(table: &mut dyn TableLike) -> Option<&mut Value> {
    table.iter_mut().last()?.1.as_value_mut()
}

pub fn raw(text: Option<&RawString>) -> &str {
    text.and_then(RawString::as_str).unwrap_or_default()
}

/// Something that can end its first line with a comment.
pub trait Stamped {
    fn content(&self) -> String;
    fn comments(&self) -> &Decor;
    fn comments_mut(&mut self) -> &mut Decor;

    /// Spaces, commas and quotes do not count, so a formatter does not break a stamp.
    fn fitting_stamp(&self) -> String {
        let content = self
            .content()
            .replace(|c: char| c.is_whitespace() || ",'\"".contains(c), "");
        format!("{STAMP}{}", &hash(content.as_bytes())[..6])
    }

    fn stamp(&mut self) {
        let stamp = self.fitting_stamp();
        self.comments_mut().set_suffix(format!(" {stamp}"));
    }

    fn is_untouched(&self) -> bool {
        raw(self.comments().suffix()).trim() == self.fitting_stamp()
    }

    fn unstamp(&mut self) {
        let words = raw(self.comments().suffix()).trim().strip_prefix(STAMP);
        if words.is_some_and(|words| !words.contains(' ')) {
            self.comments_mut().set_suffix("");
        }
    }
}

impl Stamped for Value {
    fn content(&self) -> String {
        self.clone().decorated("", "").to_string()
    }
    fn comments(&self) -> &Decor {
        self.decor()
    }
    fn comments_mut(&mut self) -> &mut Decor {
        self.decor_mut()
    }
}

impl Stamped for Table {
    fn content(&self) -> String {
        self.iter()
            .map(|(key, item)| format!("{key}={item}"))
            .collect()
    }
    fn comments(&self) -> &Decor {
        self.decor()
    }
    fn comments_mut(&mut self) -> &mut Decor {
        self.decor_mut()
    }
}

/// Gives back what toml_edit drops: the line ends, and the comments above what it removes.
fn restore(old: &str, edited: &str) -> String {
    let ending_of = |line: &str| if line.ends_with("\r\n") { "\r\n" } else { "\n" };
    let ending = ending_of(old.split_inclusive('\n').next().unwrap_or_default());
    let unfinished = !old.is_empty() && !old.ends_with('\n');
    let old = format!("{old}{}", if unfinished { ending } else { "" });
    let whole: Vec<_> = old.split_inclusive('\n').collect();
    let (before, after): (Vec<_>, Vec<_>) = (old.lines().collect(), edited.lines().collect());
    let is_remark = |at: usize| {
        before
            .get(at)
            .is_none_or(|line| matches!(line.trim().chars().next(), None | Some('#')))
    };
    // A blank line directly above a header or key goes with it.
    let stays = |&at: &usize| is_remark(at) && (!before[at].trim().is_empty() || is_remark(at + 1));
    let mut new = String::new();
    for op in TextDiff::from_slices(&before, &after).ops() {
        if op.tag() == DiffTag::Equal {
            new.extend(op.old_range().map(|at| whole[at]));
            continue;
        }
        let added = &after[op.new_range()];
        let lost = op
            .old_range()
            .filter(stays)
            .filter(|&at| !added.contains(&before[at]));
        new.extend(lost.map(|at| whole[at]));
        let mut replaced = whole[op.old_range()].iter().map(|line| ending_of(line));
        new.extend(
            added
                .iter()
                .flat_map(|line| [line, replaced.next().unwrap_or(ending)]),
        );
    }
    if unfinished && let Some(line) = new.strip_suffix('\n') {
        return line.strip_suffix('\r').unwrap_or(line).into();
    }
    new
}
