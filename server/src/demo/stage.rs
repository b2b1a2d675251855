//! The demo's scratch workspace and data folder, and the processes that run in them.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use belay_protocol::Event;
use tempfile::TempDir;
use tokio::process::{Child, Command};

const FILES: [(&str, &str); 4] = [
    ("ropes/ropes.sh", include_str!("sample/ropes.sh")),
    ("ropes/test.sh", include_str!("sample/test.sh")),
    ("ropes/publish.sh", include_str!("sample/publish.sh")),
    ("home/config.toml", include_str!("script.toml")),
];

pub struct Stage {
    folder: TempDir,
    /// Whether a person is watching, who needs time to read.
    watched: bool,
}

impl Stage {
    pub fn new(watched: bool) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("belay-demo-").tempdir();
        let folder = folder.context("cannot make the demo's scratch folder; set TMPDIR")?;
        for name in ["ropes", "home"] {
            fs::create_dir(folder.path().join(name))?;
        }
        for (path, text) in FILES {
            fs::write(folder.path().join(path), text)?;
        }
        Ok(Self { folder, watched })
    }

    /// `belay run ARGS` with the scripted model. All that it prints goes to the demo's stdout.
    pub fn agent(&self, args: &[&str]) -> Result<Child> {
        let mut command = self.belay()?;
        command.args(["demo-agent", "--approve", "all"]).args(args);
        if self.watched {
            command.args(["--set", "scripted.word_delay_ms=35"]);
        }
        command.stderr(io::stdout().as_fd().try_clone_to_owned()?);
        Ok(command.spawn()?)
    }

    pub async fn events(&self) -> Result<Vec<Event>> {
        // The script has done its work, and only the demo's profile knows its table.
        fs::remove_file(self.folder.path().join("home/config.toml"))?;
        let log = self
            .belay()?
            .args(["log", "last", "--json"])
            .output()
            .await?;
        let complaint = String::from_utf8_lossy(&log.stderr);
        ensure!(log.status.success(), "cannot read the log: {complaint}");
        let events = serde_json::Deserializer::from_slice(&log.stdout).into_iter();
        Ok(events.collect::<Result<_, _>>()?)
    }

    pub async fn tests_pass(&self) -> Result<bool> {
        let mut test = Command::new("sh");
        let test = test.arg("test.sh").current_dir(self.workspace()).output();
        Ok(test.await.context("the demo needs `sh`")?.status.success())
    }

    pub fn releases(&self) -> usize {
        let log = fs::read_to_string(self.workspace().join("releases.log"));
        log.map_or(0, |log| log.lines().count())
    }

    pub async fn pause(&self) {
        if self.watched {
            tokio::time::sleep(Duration::from_millis(1200)).await;
        }
    }

    fn workspace(&self) -> PathBuf {
        self.folder.path().join("ropes")
    }

    /// This program, with none of the user's settings.
    fn belay(&self) -> Result<Command> {
        let mut command = Command::new(env::current_exe()?);
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"BELAY_") {
                command.env_remove(name);
            }
        }
        command.env("BELAY_HOME", self.folder.path().join("home"));
        command.arg("-C").arg(self.workspace());
        command.stdin(Stdio::null()).kill_on_drop(true);
        Ok(command)
    }
}
