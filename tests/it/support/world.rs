//! A scratch workspace, home and data folder, and the real binary running in them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use belay_protocol::{Body, Event, ToolResult};
use serde_json::Value;
use tempfile::TempDir;

use super::{Model, Output, Reply, Running};

pub struct World {
    pub workspace: PathBuf,
    /// `HOME`.
    pub home: PathBuf,
    /// `BELAY_HOME`.
    pub belay_home: PathBuf,
    env: BTreeMap<String, OsString>,
    replays: bool,
    _root: TempDir,
}

impl World {
    /// Of the test's own environment, only `PATH` gets in.
    pub fn new() -> Self {
        Self::within(
            tempfile::Builder::new()
                .prefix("belay-test-")
                .tempdir()
                .unwrap(),
        )
    }

    /// A world at `/tmp/NAME`.
    pub fn named(name: &str) -> Self {
        Self::within(
            tempfile::Builder::new()
                .prefix(name)
                .rand_bytes(0)
                .tempdir_in("/tmp")
                .unwrap(),
        )
    }

    fn within(root: TempDir) -> Self {
        let [workspace, home, belay_home] = ["workspace", "home", "belay"].map(|name| {
            let folder = root.path().canonicalize().unwrap().join(name);
            fs::create_dir(&folder).unwrap();
            folder
        });
        let env = BTreeMap::from([
            ("PATH".into(), std::env::var_os("PATH").unwrap_or_default()),
            ("HOME".into(), home.clone().into()),
            ("BELAY_HOME".into(), belay_home.clone().into()),
        ]);
        Self {
            workspace,
            home,
            belay_home,
            env,
            replays: true,
            _root: root,
        }
    }

    /// For a test that damages its log, or writes it with other plugins than the binary's.
    pub fn unreplayed(mut self) -> Self {
        self.replays = false;
        self
    }

    pub fn with_env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn with_model(self, model: &Model) -> Self {
        self.with_env("BELAY_BASE_URL", model.url())
            .with_env("BELAY_MODEL", "scripted")
    }

    /// Writes the user's config file.
    pub fn config(&self, toml: &str) {
        self.write(self.belay_home.join("config.toml"), toml);
    }

    /// A relative path is in the workspace.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.workspace.join(path)
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8(self.bytes(path)).unwrap()
    }

    #[track_caller]
    pub fn bytes(&self, path: impl AsRef<Path>) -> Vec<u8> {
        let path = self.path(path);
        fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).exists()
    }

    /// Any program, in the workspace, with this world's environment and no input.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.workspace)
            .env_clear()
            .envs(&self.env)
            .stdin(Stdio::null());
        command
    }

    /// `belay ARGS`, not started yet.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_belay"));
        command.args(args);
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(&mut self.command(args))
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).wait()
    }

    /// Starts `belay ARGS` against `model`, whichever one the world has.
    pub fn spawn_with(&self, model: &Model, args: &[&str]) -> Running {
        let env = [
            ("BELAY_BASE_URL", model.url()),
            ("BELAY_MODEL", "scripted".into()),
        ];
        Running::start(self.command(args).envs(env))
    }

    /// The log of the last session.
    #[track_caller]
    pub fn events(&self) -> Vec<Event> {
        self.events_of("last")
    }

    #[track_caller]
    pub fn events_of(&self, session: &str) -> Vec<Event> {
        let lines = self.run(&["log", session, "--json"]).ok();
        lines
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The `data` of the last session's events of one type.
    #[track_caller]
    pub fn data(&self, kind: &str) -> Vec<Value> {
        let of_kind = self
            .events()
            .into_iter()
            .filter(|event| event.body.kind() == kind);
        of_kind
            .map(|event| serde_json::to_value(event).unwrap()["data"].take())
            .collect()
    }

    /// The tool results of the last session.
    #[track_caller]
    pub fn results(&self) -> Vec<ToolResult> {
        let results = self
            .events()
            .into_iter()
            .filter_map(|event| match event.body {
                Body::ToolResult(result) => Some(result),
                _ => None,
            });
        results.collect()
    }

    /// Runs one call in a new session, approved if it asks.
    #[track_caller]
    pub fn call(&self, name: &str, arguments: Value) -> ToolResult {
        self.calls([(name, arguments)]).remove(0)
    }

    /// Runs the calls in a new session, a step each, approved if they ask.
    #[track_caller]
    pub fn calls<'a>(&self, calls: impl IntoIterator<Item = (&'a str, Value)>) -> Vec<ToolResult> {
        let steps = calls
            .into_iter()
            .map(|(name, arguments)| Reply::call(name, arguments));
        self.turn(&["--approve", "all"], steps)
    }

    /// Runs `belay run OPTIONS` on these replies and a closing answer, and gives the session's results.
    #[track_caller]
    pub fn turn(
        &self,
        options: &[&str],
        replies: impl IntoIterator<Item = Reply>,
    ) -> Vec<ToolResult> {
        let model = Model::script(replies.into_iter().chain([Reply::text("Done.")]));
        self.spawn_with(&model, &[&["run", "Go."], options].concat())
            .wait()
            .ok();
        self.results()
    }
}

/// Every session that a test made in the workspace must replay as it was recorded.
impl Drop for World {
    fn drop(&mut self) {
        let has_log = self.belay_home.join("workspaces").exists();
        if !self.replays || !has_log || std::thread::panicking() {
            return;
        }
        for line in self.run(&["sessions", "--json"]).stdout.lines() {
            let session: Value = serde_json::from_str(line).unwrap();
            let replay = self.run(&["replay", session["id"].as_str().unwrap()]);
            assert_eq!(replay.code, Some(0), "{}{}", replay.stdout, replay.stderr);
        }
    }
}
