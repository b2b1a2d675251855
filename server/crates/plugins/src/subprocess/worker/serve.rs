//! The worker's loop: one thread that sleeps in `poll` until belay, a pipe or a signal wakes it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;

use belay_seams::{Exit, Program};
use bytes::{Bytes, BytesMut};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, Signal, WaitOptions};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use tokio_util::codec::Decoder;

use super::witness::Witness;
use super::{descendants, terminal};
use crate::subprocess::wire::{CHUNK, Frame, Frames, Kind, WINDOW, encode};

struct Job {
    pid: Pid,
    stdin: Option<mpsc::Sender<Bytes>>,
    untaken: usize,
}

/// It outlives its job while something in the background holds the other end, and is then read only
/// so that the writer is neither blocked nor killed.
struct Pipe {
    id: u32,
    kind: Kind,
    reader: PipeReader,
    is_terminal: bool,
}

struct Server {
    output: File,
    jobs: HashMap<u32, Job>,
    pipes: Vec<Pipe>,
    /// The groups of jobs that have exited and left members behind.
    groups: Vec<Pid>,
    buffer: Vec<u8>,
    witness: Witness,
}

pub fn run() -> io::Result<()> {
    let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut exits = signals(&[SIGCHLD])?;
    let quit = signals(&[SIGTERM, SIGHUP, SIGINT])?;
    let mut server = Server {
        output: io::stdout().as_fd().try_clone_to_owned()?.into(),
        jobs: HashMap::new(),
        pipes: vec![],
        groups: vec![],
        buffer: vec![0; CHUNK],
        witness: Witness::default(),
    };
    let (mut frames, mut received) = (Frames::default(), BytesMut::new());
    server.send(0, Kind::Started, &[])?;
    loop {
        let open: Vec<_> = (0..server.pipes.len())
            .filter(|&at| server.has_room(at))
            .collect();
        let pipes = open.iter().map(|&at| server.pipes[at].reader.as_fd());
        let fds = [quit.as_fd(), input.as_fd(), exits.as_fd()]
            .into_iter()
            .chain(pipes);
        let mut fds: Vec<_> = fds
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .collect();
        retry_on_intr(|| poll(&mut fds, None))?;
        let ready: Vec<_> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();

        if ready[0] {
            return Ok(());
        }
        for (&at, _) in open.iter().zip(&ready[3..]).rev().filter(|it| *it.1) {
            if server.forward(at)? == 0 {
                server.pipes.swap_remove(at);
            }
        }
        if ready[2] && exits.read(&mut server.buffer)? > 0 {
            server.reap()?;
        }
        if ready[1] {
            match input.read(&mut server.buffer)? {
                0 => return Ok(()),
                size => received.extend_from_slice(&server.buffer[..size]),
            }
            while let Some(frame) = frames.decode(&mut received)? {
                server.obey(frame)?;
            }
        }
    }
}

/// A socket that becomes readable when one of these signals arrives.
fn signals(numbers: &[i32]) -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    for &number in numbers {
        signal_hook::low_level::pipe::register(number, writer.try_clone()?)?;
    }
    Ok(reader)
}

impl Server {
    fn send(&mut self, id: u32, kind: Kind, body: &[u8]) -> io::Result<()> {
        self.output.write_all(&encode(id, kind, body))
    }

    fn obey(&mut self, Frame { id, kind, body }: Frame) -> io::Result<()> {
        match (kind, self.jobs.get_mut(&id)) {
            (Kind::Spawn, None) => {
                let program: Program = serde_json::from_slice(&body)?;
                return match self.spawn(id, &program) {
                    Ok(()) => self.send(id, Kind::Started, &[]),
                    Err(error) => {
                        let name = program.argv.first().map_or("", String::as_str);
                        let why =
                            format!("cannot run `{name}` in {}: {error}", program.cwd.display());
                        self.send(id, Kind::Failed, why.as_bytes())
                    }
                };
            }
            (
                Kind::Stdin,
                Some(Job {
                    stdin: Some(stdin), ..
                }),
            ) => drop(stdin.send(body)),
            (Kind::CloseStdin, Some(job)) => job.stdin = None,
            (Kind::Kill, Some(job)) => descendants::kill_tree(job.pid),
            (Kind::Taken, Some(job)) => job.untaken = job.untaken.saturating_sub(CHUNK),
            // The job has exited meanwhile.
            _ => {}
        }
        Ok(())
    }

    /// Without a terminal, it sets nothing that would move `Command` off its `posix_spawn` path.
    fn spawn(&mut self, id: u32, program: &Program) -> io::Result<()> {
        let (name, arguments) = program
            .argv
            .split_first()
            .ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(name);
        command
            .args(arguments)
            .current_dir(&program.cwd)
            .env_remove(super::ROLE)
            .env("PWD", &program.cwd)
            .envs(program.env.iter().cloned());
        let stdin = self.connect(id, program, &mut command)?;
        let child = match program.witness {
            true => self.witness.spawn(id, command, &program.cwd)?,
            false => command.spawn()?,
        };
        // A thread, so that a program that does not read holds nothing else up.
        let stdin = stdin.map(File::from).map(|mut stdin| {
            let (sender, input) = mpsc::channel::<Bytes>();
            std::thread::spawn(move || input.iter().try_for_each(|bytes| stdin.write_all(&bytes)));
            sender
        });
        let pid = Pid::from_child(&child);
        self.jobs.insert(
            id,
            Job {
                pid,
                stdin,
                untaken: 0,
            },
        );
        Ok(())
    }

    /// Gives `command` its streams, and returns where its input is written.
    fn connect(
        &mut self,
        id: u32,
        program: &Program,
        command: &mut Command,
    ) -> io::Result<Option<OwnedFd>> {
        let is_terminal = program.terminal.is_some();
        let mut listen = |kind, reader| {
            self.pipes.push(Pipe {
                id,
                kind,
                reader,
                is_terminal,
            })
        };
        if let Some(size) = program.terminal {
            let ours = terminal::attach(command, size)?;
            listen(Kind::Stdout, ours.try_clone()?.into());
            return Ok(Some(ours));
        }
        let mut pipe = |kind| {
            let (reader, writer) = io::pipe()?;
            listen(kind, reader);
            io::Result::Ok(writer)
        };
        let stdout = pipe(Kind::Stdout)?;
        let stderr = if program.merge_stderr {
            stdout.try_clone()?
        } else {
            pipe(Kind::Stderr)?
        };
        command
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(stderr)
            .process_group(0);
        if !program.stdin {
            return Ok(None);
        }
        let (reader, writer) = io::pipe()?;
        command.stdin(reader);
        Ok(Some(writer.into()))
    }

    fn has_room(&self, at: usize) -> bool {
        let job = self.jobs.get(&self.pipes[at].id);
        job.is_none_or(|job| job.untaken < WINDOW)
    }

    /// Reads a pipe once, and returns the size. It blocks unless the pipe is ready.
    fn forward(&mut self, at: usize) -> io::Result<usize> {
        let Pipe {
            id,
            kind,
            reader,
            is_terminal,
        } = &mut self.pipes[at];
        let size = match reader.read(&mut self.buffer) {
            // That is how a terminal ends.
            Err(_) if *is_terminal => 0,
            size => size?,
        };
        if let Some(job) = self.jobs.get_mut(id).filter(|_| size > 0) {
            job.untaken += size;
            self.output
                .write_all(&encode(*id, *kind, &self.buffer[..size]))?;
        }
        Ok(size)
    }

    fn drain(&mut self, at: usize) -> io::Result<()> {
        // A terminal does not count all that it holds, which is less than this.
        let mut left = match self.pipes[at].is_terminal {
            true => WINDOW,
            false => rustix::io::ioctl_fionread(&self.pipes[at].reader)? as usize,
        };
        while left > 0 {
            let mut fds = [PollFd::new(&self.pipes[at].reader, PollFlags::IN)];
            if retry_on_intr(|| poll(&mut fds, Some(&Timespec::default())))? == 0 {
                break;
            }
            left = match self.forward(at)? {
                0 => 0,
                size => left.saturating_sub(size),
            };
        }
        Ok(())
    }

    /// A job's output is what its pipes hold when it exits: waiting for their end would wait for
    /// whatever it left in the background.
    fn reap(&mut self) -> io::Result<()> {
        loop {
            let (pid, status) = match process::wait(WaitOptions::NOHANG) {
                Ok(Some(ended)) => ended,
                Ok(None) | Err(Errno::CHILD) => break,
                Err(error) => return Err(error.into()),
            };
            let Some((&id, _)) = self.jobs.iter().find(|(_, job)| job.pid == pid) else {
                continue;
            };
            for at in 0..self.pipes.len() {
                if self.pipes[at].id == id {
                    self.drain(at)?;
                }
            }
            self.jobs.remove(&id);
            if cfg!(not(target_os = "linux")) {
                self.groups.push(pid);
            }
            let signal = Exit::Signal(status.terminating_signal().unwrap_or_default());
            let exit = status.exit_status().map_or(signal, Exit::Code);
            let touched = self.witness.finish(id, pid);
            self.send(id, Kind::Exited, &serde_json::to_vec(&(exit, touched))?)?;
        }
        self.groups
            .retain(|&group| process::test_kill_process_group(group).is_ok());
        Ok(())
    }
}

/// Where orphans cannot be adopted, their groups are the only way to reach them.
impl Drop for Server {
    fn drop(&mut self) {
        for &group in self.jobs.values().map(|job| &job.pid).chain(&self.groups) {
            process::kill_process_group(group, Signal::KILL).ok();
        }
    }
}
