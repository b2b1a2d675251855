//! Starts `belay worker` through the user's command, and explains why that failed.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use belay_seams::LastWords;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::Config;
use super::protocol::{GREETING, VERSION};
use crate::text::one_line;

const MAX_NOISE: u64 = 1 << 20;
/// How long a command whose streams have closed gets to end by itself.
const ENDING: Duration = Duration::from_secs(1);

pub struct Prefix {
    child: Child,
    /// The end of its standard error.
    said: Arc<Mutex<Vec<u8>>>,
    listening: JoinHandle<()>,
    /// The end of its output before the greeting.
    noise: Vec<u8>,
    /// A worker ends by itself when its input closes, and has a sandbox to clear away first.
    pub has_worker: bool,
}

impl Prefix {
    /// It gets a terminal session of its own, so Ctrl-C does not cut the link, and it cannot prompt.
    #[expect(unsafe_code)]
    pub fn start(
        config: &Config,
        hidden: &[String],
    ) -> Result<(Self, ChildStdin, BufReader<ChildStdout>), String> {
        let mut command = Command::new(&config.command[0]);
        command
            .args(&config.command[1..])
            .args([config.program.as_str(), "worker"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        for name in hidden {
            command.env_remove(name);
        }
        // SAFETY: `setsid` is one system call, which is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        let mut child = command
            .spawn()
            .map_err(|error| format!("it did not start ({error}). Check `remote.command`."))?;
        let streams = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(input), Some(output), Some(mut errors)) = streams else {
            unreachable!("all three are piped");
        };
        let said = Arc::new(Mutex::new(Vec::new()));
        let tail = said.clone();
        let listening = tokio::spawn(async move {
            let mut buffer = [0; 4096];
            while let Ok(size @ 1..) = errors.read(&mut buffer).await {
                LastWords::keep_tail(&mut tail.lock(), &buffer[..size]);
            }
        });
        let prefix = Self {
            child,
            said,
            listening,
            noise: Vec::new(),
            has_worker: false,
        };
        Ok((prefix, input, BufReader::new(output)))
    }

    /// Reads up to the worker's greeting.
    pub async fn greeting(
        &mut self,
        output: &mut BufReader<ChildStdout>,
        config: &Config,
    ) -> Result<(), String> {
        let (mut output, mut line) = (output.take(MAX_NOISE), Vec::new());
        while let Ok(1..) = output.read_until(b'\n', &mut line).await {
            match line
                .strip_prefix(GREETING.as_bytes())
                .map(<[u8]>::trim_ascii)
            {
                Some(version) if version == VERSION.as_bytes() => return Ok(()),
                Some(other) => {
                    let other = String::from_utf8_lossy(&other[..other.len().min(40)]);
                    return Err(format!("the belay there is version {other}. {}", install()));
                }
                None => LastWords::keep_tail(&mut self.noise, &std::mem::take(&mut line)),
            }
        }
        let (status, words) = (self.end().await, self.words());
        let ended = status.map_or("no worker answered".into(), |it| format!("it ended ({it})"));
        // Shells and `env` use these two for a program that they cannot run. Others only say so.
        let missing = status.is_none_or(|it| matches!(it.code(), Some(0 | 2 | 126 | 127)))
            || words.contains(&config.program);
        let advice = match missing {
            true => install(),
            false => "The command must work without a prompt; try it by hand.".into(),
        };
        Err(format!("{ended}{words}. {advice}"))
    }

    /// Gives it a moment to exit and to finish what it is saying.
    pub async fn end(&mut self) -> Option<std::process::ExitStatus> {
        let status = timeout(ENDING, self.child.wait()).await.ok();
        self.has_worker = false;
        let status = status?.ok();
        if !self.listening.is_finished() {
            timeout(ENDING, &mut self.listening).await.ok();
        }
        status
    }

    /// What it has said, as a clause on one line. Its output counts only until a worker answers.
    pub fn words(&self) -> String {
        let said = [&self.said.lock()[..], b"\n", &self.noise].concat();
        match one_line(&String::from_utf8_lossy(&said)).as_str() {
            "" => String::new(),
            said => format!(", saying \"{said}\""),
        }
    }

    pub fn answered(&mut self) {
        self.has_worker = true;
        self.noise.clear();
        self.said.lock().clear();
    }
}

impl Drop for Prefix {
    fn drop(&mut self) {
        self.listening.abort();
        let pid = self.child.id().and_then(|id| Pid::from_raw(id as i32));
        if let Some(pid) = pid.filter(|_| !self.has_worker) {
            kill_process_group(pid, Signal::KILL).ok();
        }
    }
}

fn install() -> String {
    format!(
        "Install belay {VERSION} on that machine: copy this binary there if the system is the same, or \
         run `cargo install --locked --path server` in belay's source. Put it on the PATH of a \
         non-interactive shell, or name it in `remote.program`."
    )
}
