//! `belay worker`: spawns programs for belay, and ends them all when its input closes.
//!
//! Workers come in pairs. The inner one serves; the outer one builds its sandbox, if it has one, and
//! clears up after it.

mod descendants;
#[cfg(target_os = "linux")]
mod restrict;
mod serve;
mod supervise;
mod terminal;
#[cfg_attr(not(target_os = "linux"), path = "no_witness.rs")]
mod witness;

use std::ffi::OsStr;
use std::io::{self, Write};
use std::process::{Command, ExitCode};

use belay_seams::{Enclosure, Limits, Restriction};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use super::wire::{Kind, encode};

/// The variable that holds a worker's [`Role`]. Without it, belay is on another machine.
const ROLE: &str = "BELAY_WORKER_ROLE";

#[derive(Serialize, Deserialize)]
pub(super) enum Role {
    Serve(Option<Restriction>),
    Supervise(Enclosure),
    /// Runs an unconfined worker, and ends what that leaves behind if it is killed.
    Guard,
}

/// Call it first thing, with no other thread running: restrictions bind only the calling thread.
pub fn main(remote: impl FnOnce() -> io::Result<()>) -> ExitCode {
    if rustix::termios::isatty(io::stdin()) {
        eprintln!("belay starts `belay worker` itself, without a terminal; try `belay run`.");
        return 2.into();
    }
    let Some(role) = std::env::var_os(ROLE) else {
        return remote().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    };
    match run(&role) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let frame = encode(0, Kind::Failed, error.to_string().as_bytes());
            io::stdout().write_all(&frame).ok();
            ExitCode::FAILURE
        }
    }
}

fn run(role: &OsStr) -> io::Result<()> {
    let role = serde_json::from_slice(role.as_encoded_bytes())?;
    let _descendants = descendants::Adopted::new()?;
    if let Role::Serve(Some(restriction)) = &role {
        restriction.limits.map_or(Ok(()), limit)?;
    }
    match role {
        Role::Guard => command(Vec::<&str>::new(), &Role::Serve(None))?
            .status()
            .map(drop),
        Role::Supervise(enclosure) => supervise::run(enclosure),
        #[cfg(target_os = "linux")]
        Role::Serve(Some(restriction)) => restrict::apply(&restriction).and_then(|()| serve::run()),
        Role::Serve(_) => serve::run(),
    }
}

/// Memory is limited as data and not as address space, of which V8 and Go reserve gigabytes.
fn limit(limits: Limits) -> io::Result<()> {
    for (resource, size) in [
        // macOS does not hold a process to this one.
        #[cfg(target_os = "linux")]
        (Resource::Data, limits.memory),
        (Resource::Fsize, limits.file),
        (Resource::Core, 0),
    ] {
        let maximum = Some(size.min(getrlimit(resource).maximum.unwrap_or(u64::MAX)));
        let current = maximum;
        setrlimit(resource, Rlimit { current, maximum })?;
    }
    Ok(())
}

/// Runs a worker with `argv`, or with this very program if that is empty. On Linux that is the file
/// that runs now and not what its path names, which a command may have replaced.
pub(super) fn command(argv: Vec<impl AsRef<OsStr>>, role: &Role) -> io::Result<Command> {
    use std::os::unix::process::CommandExt;
    let mut command = match argv.first() {
        Some(program) => Command::new(program),
        None if cfg!(target_os = "linux") => Command::new("/proc/self/exe"),
        None => Command::new(std::env::current_exe()?),
    };
    if argv.is_empty() {
        command.arg0("belay");
    }
    command
        .args(argv.iter().skip(1))
        .arg("worker")
        .current_dir("/");
    command.env(ROLE, serde_json::to_string(role)?);
    Ok(command)
}
