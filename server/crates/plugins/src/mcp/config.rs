//! The servers' tables, `.mcp.json`, and the variables in both.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use belay_seams::ForeignConfig;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::secrets::{in_args, in_url, in_value};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub servers: BTreeMap<String, Table>,
    /// The servers of `.mcp.json`, with the keys of `servers`. One there with the same name takes its place.
    #[schemars(with = "Map<String, Value>")]
    pub project: BTreeMap<String, Table>,
    /// With more tools than this, the model finds them by search.
    pub search_above: usize,
    /// The same, for the bytes of their descriptions and schemas.
    pub search_above_bytes: usize,
    /// More certificate authorities to trust, in PEM form.
    pub ca_file: Option<PathBuf>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            servers: BTreeMap::new(),
            project: BTreeMap::new(),
            search_above: 40,
            search_above_bytes: 40_000,
            ca_file: None,
        }
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    /// The program of a server that speaks on standard input and output.
    pub command: Option<String>,
    /// The program's arguments.
    pub args: Vec<String>,
    /// More environment variables for the program.
    pub env: BTreeMap<String, String>,
    /// The program's folder, from the workspace.
    pub cwd: Option<String>,
    /// Runs the program in the sandbox: it can change only the workspace, and has no network.
    pub sandbox: bool,
    /// The address of a server that speaks streamable HTTP.
    pub url: Option<String>,
    /// Headers for each request to `url`.
    pub headers: BTreeMap<String, String>,
    /// `stdio` or `http`. Without it, `command` or `url` tells.
    pub r#type: Option<String>,
    /// The longest that the server may take to start and list what it has.
    start_timeout_ms: NonZeroU32,
    /// The longest that a call may take.
    timeout_ms: NonZeroU32,
    /// `false` leaves the server out.
    pub enabled: bool,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
            sandbox: false,
            url: None,
            headers: BTreeMap::new(),
            r#type: None,
            start_timeout_ms: const { NonZeroU32::new(60_000).unwrap() },
            timeout_ms: const { NonZeroU32::new(300_000).unwrap() },
            enabled: true,
        }
    }
}

impl Table {
    pub fn start_timeout(&self) -> Duration {
        Duration::from_millis(self.start_timeout_ms.get().into())
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms.get().into())
    }

    pub fn argv(&self) -> Vec<String> {
        self.command.iter().chain(&self.args).cloned().collect()
    }

    /// Fills in the variables and returns the secrets, or says why the table cannot work.
    pub fn resolve(&mut self) -> Result<Vec<String>, String> {
        let kind = self.r#type.as_deref();
        match (&self.command, &self.url, kind) {
            (Some(_), None, None | Some("stdio")) => {}
            (None, Some(_), None | Some("http" | "streamable-http" | "streamableHttp")) => {}
            (Some(_), None, Some(kind)) | (None, Some(_), Some(kind)) => {
                return Err(format!(
                    "its type is `{kind}`; belay speaks `stdio` to a command and `http` to a url"
                ));
            }
            _ => return Err("it needs either `command` or `url`".into()),
        }
        let mut secrets = Vec::new();
        let single = [&mut self.command, &mut self.cwd, &mut self.url];
        let maps = self.env.values_mut().chain(self.headers.values_mut());
        for text in single
            .into_iter()
            .flatten()
            .chain(&mut self.args)
            .chain(maps)
        {
            *text = expand(text, &mut |name| {
                let value = std::env::var(name).ok()?;
                secrets.extend(in_value(name, &value).into_iter().map(String::from));
                Some(value)
            })?;
        }
        let values = self.env.iter().chain(&self.headers);
        let found = (values.map(|(name, value)| in_value(name, value)))
            .chain(in_args(&self.args))
            .chain(self.url.as_deref().map(in_url));
        secrets.extend(found.flatten().map(String::from));
        Ok(secrets)
    }
}

/// What to write in a server's table for it to get exactly `text`.
pub fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

/// `${NAME}`, `${NAME:-default}`, and `$${` for `${`. Anything else stays, such as a shell's `${1}`.
fn expand(text: &str, lookup: &mut dyn FnMut(&str) -> Option<String>) -> Result<String, String> {
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            (done, rest) = (done + before + "${", after);
            continue;
        }
        let Some((inner, after)) = after.split_once('}') else {
            break;
        };
        let (name, default) = inner
            .split_once(":-")
            .map_or((inner, None), |it| (it.0, Some(it.1)));
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let value = match is_name {
            true => lookup(name).filter(|it| !it.is_empty() || default.is_none()),
            false => Some(format!("${{{inner}}}")),
        };
        let value = value.as_deref().or(default);
        done += before;
        done += value.ok_or_else(|| format!("the environment variable {name} is not set"))?;
        rest = after;
    }
    Ok(done + rest)
}

/// Its servers have a table of their own: merged key by key with the user's server of the same
/// name, one file's address would get the other's headers.
pub const MCP_JSON: ForeignConfig = ForeignConfig {
    name: ".mcp.json",
    convert: |text| convert(serde_json::from_str(text)?).map_err(serde::de::Error::custom),
};

fn convert(file: Value) -> Result<Value, String> {
    let servers = match &file["mcpServers"] {
        Value::Object(servers) if !servers.is_empty() => servers,
        Value::Object(_) => return Ok(json!({})),
        Value::Null if file == json!({}) => return Ok(file),
        _ => return Err("it needs an object `mcpServers`, with an entry for each server".into()),
    };
    let mut project = Map::new();
    for (name, server) in servers {
        let mut table = json!({"enabled": server["disabled"] != true});
        for key in ["type", "command", "args", "env", "cwd", "url", "headers"] {
            if !server[key].is_null() {
                table[key] = server[key].clone();
            }
        }
        let env = table.get_mut("env").and_then(Value::as_object_mut);
        for value in env.into_iter().flat_map(Map::values_mut) {
            if value.is_number() || value.is_boolean() {
                *value = value.to_string().into();
            }
        }
        project.insert(name.clone(), table);
    }
    Ok(json!({"mcp": {"project": project}}))
}

#[test]
fn variables_expand_as_in_a_shell() {
    let mut lookup = |name: &str| match name {
        "A" => Some("${B}".to_owned()),
        "EMPTY" => Some(String::new()),
        _ => None,
    };
    for (text, expected) in [
        ("x${A}y${B:-b}${EMPTY:-e}${EMPTY}", Some("x${B}ybe")),
        (
            "$A ${1} ${} ${A%x} ${open",
            Some("$A ${1} ${} ${A%x} ${open"),
        ),
        ("${B}", None),
        ("$${B} ${A} $$${B} $$ $${", Some("${B} ${B} $${B} $$ ${")),
    ] {
        assert_eq!(expand(&literal(text), &mut lookup).as_deref(), Ok(text));
        assert_eq!(
            expand(text, &mut lookup).ok().as_deref(),
            expected,
            "{text}"
        );
    }
}
