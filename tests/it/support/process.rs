//! A process that a test started. It ends with the test at the latest.

use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::wait_for;

#[derive(Debug)]
pub struct Output {
    /// `None` after death by a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The stdout of a process that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// The stderr of a process that must have ended with `code`.
    #[track_caller]
    pub fn fails(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self.stderr
    }
}

/// Its output goes to files, so it never blocks on a full pipe and can be read at any time.
pub struct Running {
    pub child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self {
            child,
            stdout,
            stderr,
        }
    }

    pub fn stdout(&self) -> String {
        so_far(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        so_far(&self.stderr)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Of its resident memory so far, where the system tells.
    #[track_caller]
    pub fn assert_peak_below(&self, kb: u32) {
        if let Ok(status) = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())) {
            let peak = status
                .split_once("VmHWM:")
                .unwrap()
                .1
                .split_whitespace()
                .next();
            let peak: u32 = peak.unwrap().parse().unwrap();
            assert!(peak < kb, "{peak} kB");
        }
    }

    /// Ctrl-C.
    pub fn interrupt(self) -> Output {
        self.signal(Signal::INT);
        self.wait()
    }

    /// `kill -9`.
    pub fn kill(self) -> Output {
        self.signal(Signal::KILL);
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        let status = wait_for("a process to end", || self.child.try_wait().unwrap());
        Output {
            code: status.code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("stdout:\n{}\nstderr:\n{}", self.stdout(), self.stderr());
        }
    }
}

fn so_far(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned()
}
