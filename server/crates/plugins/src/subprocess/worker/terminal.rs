//! Pseudo-terminals for the programs that ask for one.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{OnceLock, mpsc};

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, OptionalActions, Winsize};

/// The worker's end and the program's.
type Pair = io::Result<(OwnedFd, OwnedFd)>;

static OPENER: OnceLock<mpsc::Sender<mpsc::Sender<Pair>>> = OnceLock::new();

/// Landlock cannot admit new terminals without admitting the user's own. So before it binds this
/// thread, another is left outside, which takes no argument and does nothing but open new ones.
#[cfg(target_os = "linux")]
pub fn keep_opener() {
    let (sender, requests) = mpsc::channel::<mpsc::Sender<Pair>>();
    std::thread::spawn(move || requests.iter().for_each(|to| drop(to.send(open()))));
    OPENER.set(sender).ok();
}

fn open() -> Pair {
    let ours = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    fcntl_setfd(&ours, FdFlags::CLOEXEC)?;
    pty::grantpt(&ours)?;
    pty::unlockpt(&ours)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
    Ok((ours, theirs))
}

/// Makes `command` lead a session on a new terminal, and returns the other end of that.
#[expect(unsafe_code)]
pub fn attach(command: &mut Command, (columns, rows): (u16, u16)) -> io::Result<OwnedFd> {
    let (ours, theirs) = match OPENER.get() {
        Some(opener) => {
            let (sender, answer) = mpsc::channel();
            opener.send(sender).ok();
            answer.recv().map_err(io::Error::other)??
        }
        None => open()?,
    };
    let size = Winsize {
        ws_col: columns,
        ws_row: rows,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    termios::tcsetwinsize(&theirs, size)?;
    let mut modes = termios::tcgetattr(&theirs)?;
    modes.local_modes.remove(LocalModes::ECHO);
    termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    command
        .stdin(theirs.try_clone()?)
        .stdout(theirs.try_clone()?)
        .stderr(theirs);
    // SAFETY: these are two system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        })
    };
    Ok(ours)
}
