//! Reads and checks `plugin.toml`, and says in words what it asks for.

use std::path::{Component, Path};

use belay_protocol::plugin::{Hook, INTERFACE, Manifest, Quotas};
use serde::de::DeserializeOwned;

pub const FILE: &str = "plugin.toml";
pub const WORKSPACE: &str = "$WORKSPACE";
/// Every start of belay reads the installed manifests.
const MAX_BYTES: u64 = 64 << 10;
/// Less would not hold the worker that starts the program.
const MIN_MEMORY_MB: u32 = 32;

pub fn read(folder: &Path) -> Result<Manifest, String> {
    let file = folder.join(FILE);
    let size = file.metadata().map_err(|_| format!("it has no {FILE}"))?;
    if size.len() > MAX_BYTES {
        return Err(format!("{FILE} is larger than {} KB", MAX_BYTES >> 10));
    }
    let text = std::fs::read(file).map_err(|error| format!("{FILE}: {error}"))?;
    // First, as another interface may have other keys.
    let table: toml::Table = parse(FILE, &text)?;
    if let Some(needed) = table.get("interface").and_then(toml::Value::as_integer) {
        check_interface(needed)?;
    }
    let manifest = parse(FILE, &text)?;
    check(&manifest).map_err(|why| format!("{FILE}: {why}"))?;
    Ok(manifest)
}

/// An error names the file and the line.
pub fn parse<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<T, String> {
    let text = crate::text::of_config(bytes).map_err(|why| format!("{file} {why}"))?;
    toml::from_str(&text).map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
        format!("{file}:{line}: {}", error.message())
    })
}

pub fn check_interface(needed: i64) -> Result<(), String> {
    match needed == i64::from(INTERFACE) {
        true => Ok(()),
        false => Err(format!(
            "it needs plugin interface {needed}, and this belay has {INTERFACE}"
        )),
    }
}

pub fn check_name(name: &str) -> Result<(), String> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
    let begins = name.starts_with(|c: char| c.is_ascii_lowercase());
    match begins && name.len() <= 40 && name.chars().all(plain) {
        true => Ok(()),
        false => Err(format!(
            "`{name}` cannot name a plugin; use up to 40 of a-z, 0-9, - and _, and begin with a letter"
        )),
    }
}

fn check(manifest: &Manifest) -> Result<(), String> {
    check_name(&manifest.name)?;
    let version = &manifest.version;
    semver::Version::parse(version)
        .map_err(|_| format!("`{version}` is not a semantic version, such as 1.0.0"))?;
    let is_word = |name: &str, more: &str| {
        let plain = |c: char| c.is_ascii_alphanumeric() || more.contains(c);
        (1..=64).contains(&name.len()) && name.chars().all(plain)
    };
    let names = || manifest.tools.keys().chain(manifest.commands.keys());
    if let Some(name) = names().find(|it| !is_word(it, "-_") || it.starts_with("mcp__")) {
        return Err(format!(
            "`{name}` cannot name a tool or a command; use up to 64 letters, digits, - and _, \
             and do not begin with mcp__"
        ));
    }
    if let Some(name) = manifest.models.keys().find(|it| !is_word(it, "-_.:")) {
        return Err(format!(
            "`{name}` cannot name a model; use up to 64 letters, digits and -_.:"
        ));
    }
    let mut tools = manifest.tools.iter();
    if let Some((name, _)) = tools.find(|(_, tool)| tool.parameters["type"] != "object") {
        return Err(format!(
            "`tools.{name}.parameters` must be a table with type = \"object\""
        ));
    }
    let runs = names().count() + manifest.hooks.len() + manifest.models.len() > 0;
    if runs && manifest.command.first().is_none_or(String::is_empty) {
        return Err("`command` is missing, as in command = [\"python3\", \"main.py\"]".into());
    }
    let wanted = &manifest.permissions;
    for path in wanted.read.iter().chain(&wanted.write) {
        let (parts, starts) = (Path::new(path), ["/", "~", WORKSPACE]);
        if !starts.iter().any(|it| parts.starts_with(it))
            || parts.components().any(|it| it == Component::ParentDir)
        {
            return Err(format!(
                "the path `{path}` must begin with /, ~ or {WORKSPACE}, and have no `..`"
            ));
        }
    }
    if let Some(name) = wanted.env.iter().find(|it| !is_word(it, "_")) {
        return Err(format!("`{name}` cannot name an environment variable"));
    }
    if manifest.quotas.memory_mb < MIN_MEMORY_MB {
        return Err(format!(
            "`quotas.memory_mb` must be at least {MIN_MEMORY_MB}"
        ));
    }
    match quotas(manifest.quotas).into_iter().find(|it| it.0 == 0) {
        Some((_, what)) => Err(format!("it cannot run with 0 {what}")),
        None => Ok(()),
    }
}

fn quotas(quotas: Quotas) -> [(u32, &'static str); 4] {
    [
        (quotas.memory_mb, "MB of memory"),
        (quotas.file_mb, "MB for a file"),
        (quotas.timeout_ms, "ms for a call"),
        (quotas.output_kb, "KB of output for a call"),
    ]
}

/// What the user must accept, a line each: its permissions, and quotas above the defaults.
pub fn wants(manifest: &Manifest) -> Vec<String> {
    let wanted = &manifest.permissions;
    let mut lines = Vec::from_iter(wanted.read.iter().map(|it| format!("read {it}")));
    lines.extend(wanted.write.iter().map(|it| format!("read and write {it}")));
    lines.extend(wanted.network.then(|| "use the network".into()));
    lines.extend((wanted.env.iter()).map(|it| format!("see the environment variable {it}")));
    // With a way out, what it is shown matters as much as what it can open.
    if has_effects(manifest) {
        lines.extend(manifest.hooks.iter().map(|hook| {
            String::from(match hook {
                Hook::PreStep => "see your messages",
                Hook::PreExecute => "see every tool call",
                Hook::PostExecute => "see every tool result",
            })
        }));
    }
    let usual = quotas(Quotas::default());
    let raised = quotas(manifest.quotas).into_iter().zip(usual);
    let raised = raised.filter(|(it, usual)| it.0 > usual.0);
    lines.extend(raised.map(|((size, what), _)| format!("take {size} {what}")));
    lines
}

pub fn has_effects(manifest: &Manifest) -> bool {
    manifest.permissions.network || !manifest.permissions.write.is_empty()
}

pub fn provides(manifest: &Manifest) -> Vec<String> {
    let mut parts = Vec::from_iter(manifest.tools.keys().map(|it| format!("tool {it}")));
    let hooks = manifest.hooks.iter().map(|it| serde_json::json!(it));
    parts.extend(hooks.map(|it| format!("policy {}", it.as_str().unwrap_or_default())));
    parts.extend(manifest.commands.keys().map(|it| format!("command /{it}")));
    let provider = super::id(&manifest.name);
    parts.extend((manifest.models.keys()).map(|it| format!("model {provider}/{it}")));
    parts.extend((!manifest.prompt.trim().is_empty()).then(|| "a prompt section".into()));
    parts
}
