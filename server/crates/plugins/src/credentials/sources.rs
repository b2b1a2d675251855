//! Keys from `credentials.toml` and from key commands.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

/// Long enough to unlock a password manager.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_OUTPUT: u64 = 64 << 10;

pub struct Found {
    file: BTreeMap<String, String>,
    /// Why the file must not be used. Its keys are masked all the same.
    file_fault: Option<String>,
    commands: BTreeMap<String, Result<String, String>>,
}

impl Found {
    pub fn read(folder: &Path, commands: &BTreeMap<String, String>) -> Self {
        let path = folder.join("credentials.toml");
        let mut file = BTreeMap::new();
        let file_fault = read_file(&path, &mut file)
            .err()
            .map(|why| format!("{}{why}", path.display()));
        let run = |(provider, command): (&String, &String)| {
            let failed = |why| {
                format!("the key command for `{provider}` {why}; check `credentials.commands`")
            };
            (provider.clone(), run(command).map_err(failed))
        };
        Self {
            file,
            file_fault,
            commands: commands.iter().map(run).collect(),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.file.values().chain(self.commands.values().flatten())
    }

    pub fn key(&self, provider: &str) -> Result<Option<String>, String> {
        match (self.commands.get(provider), &self.file_fault) {
            (Some(printed), _) => printed.clone().map(Some),
            (None, Some(fault)) => Err(fault.clone()),
            (None, None) => Ok(self.file.get(provider).cloned()),
        }
    }
}

/// An error is what follows the file's name, and never quotes its content.
fn read_file(path: &Path, keys: &mut BTreeMap<String, String>) -> Result<(), String> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        read => read.map_err(|error| format!(": {error}"))?,
    };
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let read: BTreeMap<String, String> = toml::from_str(&text).map_err(|error| {
        let line = text[..error.span().map_or(0, |span| span.start)]
            .matches('\n')
            .count()
            + 1;
        format!(":{line}: each line must have the form \"provider\" = \"key\", in UTF-8")
    })?;
    keys.extend(
        read.into_iter()
            .map(|(provider, key)| (provider.to_lowercase(), key.trim().into())),
    );
    match path
        .metadata()
        .is_ok_and(|file| file.permissions().mode() & 0o077 == 0)
    {
        true => Ok(()),
        false => Err(" can be read by others; run `chmod 600` on it".into()),
    }
}

/// The first line that the command prints.
fn run(command: &str) -> Result<String, String> {
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", command])
        .stdin(Stdio::null())
        .stdout(Stdio::piped());
    let mut child = shell
        .spawn()
        .map_err(|error| format!("did not start: {error}"))?;
    let (stdout, (sender, printed)) = (child.stdout.take(), mpsc::channel());
    std::thread::spawn(move || {
        sender.send(stdout.and_then(|out| io::read_to_string(out.take(MAX_OUTPUT)).ok()))
    });
    let printed = printed
        .recv_timeout(COMMAND_TIMEOUT)
        .inspect_err(|_| _ = child.kill());
    let status = child.wait().map_err(|error| format!("failed: {error}"))?;
    let printed = printed.map_err(|_| "took too long")?.unwrap_or_default();
    match printed
        .lines()
        .next()
        .map(str::trim)
        .filter(|key| !key.is_empty())
    {
        _ if !status.success() => Err(format!("failed with {status}")),
        Some(key) => Ok(key.into()),
        None => Err("printed nothing".into()),
    }
}
