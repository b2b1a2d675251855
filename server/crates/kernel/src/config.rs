//! Layers of TOML, merged key by key. Each value remembers where it came from.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize, de::DeserializeOwned, de::IntoDeserializer};
use serde_json::{Map, Value};
use toml::de::DeTable;

use crate::error::nearest;
use crate::{Error, Origin, Place, Result, Spec};

#[derive(Serialize)]
pub struct Setting {
    pub key: String,
    pub value: Value,
    #[serde(flatten)]
    pub origin: Origin,
}

/// The leaves of all layers; a later layer wins. An array is one leaf.
#[derive(Clone, Default)]
pub struct Config(BTreeMap<Vec<String>, (Value, Origin)>);

impl Config {
    /// Adds a layer from the text of `file`.
    pub fn merge_toml(&mut self, layer: &'static str, file: &Path, text: &str) -> Result<()> {
        let line_ends: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
        let line_at = |offset: usize| line_ends.partition_point(|&end| end < offset);
        let origin = |offset| Origin {
            layer,
            place: Some(Place::File(file.into(), Some(line_at(offset) + 1))),
        };
        let merged = DeTable::parse(text).and_then(|t| self.merge_table(&[], t.get_ref(), &origin));
        merged.map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let line = text.lines().nth(line_at(offset)).unwrap_or_default();
            Error::Config {
                origin: origin(offset),
                message: syntax_error(line, error.message()),
            }
        })
    }

    /// Adds a layer from an object of tables.
    pub fn merge(&mut self, tables: Value, origin: Origin) {
        leaves(Vec::new(), tables, &mut |path, value| {
            if !path.is_empty() {
                self.insert(path, value, origin.clone());
            }
        });
    }

    /// Finds what `specs` would refuse in their tables, and mounts nothing.
    pub fn check(&self, specs: &[Spec]) -> Result<()> {
        self.check_tables(specs)?;
        (specs.iter()).try_for_each(|spec| self.settings(spec).map(drop))
    }

    /// Sets one dotted key.
    pub fn set(&mut self, key: &str, value: Value, origin: Origin) {
        let path: Vec<_> = key.split('.').map(|part| part.trim().to_owned()).collect();
        leaves(path, value, &mut |path, value| {
            self.insert(path, value, origin.clone())
        });
    }

    /// Sets `KEY=VALUE`, where the value is TOML if it parses as such, and else a string.
    pub fn assign(&mut self, layer: &'static str, assignment: &str) -> Result<()> {
        let origin = Origin { layer, place: None };
        let Some((key, text)) = assignment.split_once('=') else {
            let message = format!("`{assignment}` is not of the form KEY=VALUE");
            return Err(Error::Config { origin, message });
        };
        let value = toml::de::ValueDeserializer::parse(text).and_then(Value::deserialize);
        self.set(key, value.unwrap_or_else(|_| text.into()), origin);
        Ok(())
    }

    fn merge_table(
        &mut self,
        prefix: &[String],
        table: &DeTable,
        origin: &dyn Fn(usize) -> Origin,
    ) -> Result<(), toml::de::Error> {
        for (key, value) in table {
            let path = [prefix, &[key.get_ref().to_string()]].concat();
            match value.get_ref().as_table() {
                Some(inner) if !inner.is_empty() => self.merge_table(&path, inner, origin)?,
                _ => {
                    let value = Value::deserialize(value.clone().into_deserializer())?;
                    self.insert(path, value, origin(key.span().start));
                }
            }
        }
        Ok(())
    }

    fn insert(&mut self, path: Vec<String>, value: Value, origin: Origin) {
        // A table header with nothing under it says nothing about the keys of earlier layers.
        if value.is_object() && self.origin(&path).is_some() {
            return;
        }
        let below = self.0.range(path.clone()..).map(|(key, _)| key);
        let below: Vec<_> = below
            .take_while(|key| key.starts_with(&path))
            .cloned()
            .collect();
        for key in below
            .iter()
            .map(Vec::as_slice)
            .chain((1..path.len()).map(|n| &path[..n]))
        {
            self.0.remove(key);
        }
        self.0.insert(path, (value, origin));
    }

    /// The origin of the first leaf at or below `path`.
    fn origin(&self, path: &[String]) -> Option<&Origin> {
        let (key, (_, origin)) = self.0.range(path.to_vec()..).next()?;
        key.starts_with(path).then_some(origin)
    }

    pub(crate) fn error(&self, path: &[String], message: &str) -> Error {
        let origin = (1..=path.len())
            .rev()
            .find_map(|length| self.origin(&path[..length]));
        let (layer, place) = ("config", None);
        Error::Config {
            origin: origin.cloned().unwrap_or(Origin { layer, place }),
            message: format!("`{}`: {message}", path.join(".")),
        }
    }

    pub(crate) fn check_tables(&self, specs: &[Spec]) -> Result<()> {
        for (path, (value, _)) in &self.0 {
            if !specs.iter().any(|spec| spec.id == path[0]) {
                let hint = nearest(&path[0], specs.iter().map(|spec| spec.id));
                return Err(self.error(path, &format!("there is no plugin `{}`{hint}", path[0])));
            }
            // TOML has no null, so this was `nan` or `inf`, which must not pass for "unset".
            if value.is_null() {
                return Err(self.error(path, "must be a finite number"));
            }
            if path.len() == 1 && !value.is_object() {
                return Err(self.error(path, &format!("must be a table, as in [{}]", path[0])));
            }
        }
        Ok(())
    }

    pub(crate) fn enabled(&self, plugin: &str) -> Result<bool> {
        let path = vec![plugin.to_owned(), "enabled".to_owned()];
        let Some((value, _)) = self.0.get(&path) else {
            return Ok(true);
        };
        value
            .as_bool()
            .ok_or_else(|| self.error(&path, "must be true or false"))
    }

    /// A plugin's own keys, as nested objects.
    pub fn table(&self, plugin: &str) -> Value {
        let mut table = Value::Object(Map::new());
        for (path, (value, _)) in self.0.iter().filter(|(path, _)| path[0] == plugin) {
            if path[1..] != ["enabled"] {
                *path[1..]
                    .iter()
                    .fold(&mut table, |table, key| &mut table[key]) = value.clone();
            }
        }
        table
    }

    pub(crate) fn typed<T: DeserializeOwned>(&self, plugin: &str) -> Result<T> {
        serde_path_to_error::deserialize(self.table(plugin)).map_err(|error| {
            let keys = error.path().iter().map(|segment| segment.to_string());
            let path: Vec<_> = std::iter::once(plugin.to_owned()).chain(keys).collect();
            let message = error.inner().to_string();
            // serde quotes the unknown name first, and then every valid one.
            let mut names = message.split('`').skip(1).step_by(2);
            match names.next() {
                Some(name) if message.starts_with("unknown field") => {
                    let hint = nearest(name, names.chain((path.len() == 2).then_some("enabled")));
                    self.error(&path, &format!("unknown key{hint}"))
                }
                _ => self.error(&path, &without_value(message)),
            }
        })
    }

    /// Every value of a plugin's config, defaults included.
    pub(crate) fn settings(&self, spec: &Spec) -> Result<Vec<Setting>> {
        let mut effective = (spec.effective)(self)?;
        if !self.enabled(spec.id)? {
            effective = serde_json::json!({ "enabled": false });
        }
        let mut settings = Vec::new();
        leaves(vec![spec.id.to_owned()], effective, &mut |path, value| {
            let base = Origin {
                layer: "base",
                place: None,
            };
            let origin = self.origin(&path).cloned().unwrap_or(base);
            if path.len() > 1 {
                settings.push(Setting {
                    key: path.join("."),
                    value,
                    origin,
                });
            }
        });
        Ok(settings)
    }
}

/// serde quotes a value that it refuses, which may be a secret that was put under the wrong key.
fn without_value(message: String) -> String {
    let mut faults = ["invalid type", "invalid value", "unknown variant"].into_iter();
    let fault = faults.find(|fault| message.starts_with(fault));
    match fault.zip(message.rsplit_once(", expected ")) {
        Some((fault, (_, expected))) => format!("{fault}, expected {expected}"),
        None => message,
    }
}

/// Only the line's key is quoted, since anything else on it may be a secret.
fn syntax_error(line: &str, message: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let key = line.split_once('=').map(|(key, _)| key.trim());
    let key = key.filter(|key| !key.is_empty() && key.chars().all(is_plain));
    let key = key.map_or_else(String::new, |key| format!("`{key}`: "));
    // Text pasted from a web page holds characters that only look like spaces and quotes.
    let lookalike = |c: &char| !c.is_ascii() && (c.is_whitespace() || "‘’“”\u{200b}".contains(*c));
    let hint = line.chars().find(lookalike).map_or_else(String::new, |c| {
        format!(
            "; the line holds U+{:04X}, which is not a plain space or quote",
            c as u32
        )
    });
    format!("{key}{message}{hint}")
}

fn leaves(path: Vec<String>, value: Value, each: &mut dyn FnMut(Vec<String>, Value)) {
    match value {
        Value::Object(map) if !map.is_empty() => {
            map.into_iter()
                .for_each(|(key, value)| leaves([&path[..], &[key]].concat(), value, each));
        }
        value => each(path, value),
    }
}
