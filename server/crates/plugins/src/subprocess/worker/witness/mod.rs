//! Finds out which files a job writes. It is attribution and no guard: every call goes ahead.
//!
//! One thread bears a seccomp filter and spawns the jobs, which inherit it, so a job pays for no
//! filter of its own. Another thread hears of each call that writes, and takes notes.

mod calls;
mod filter;
mod notes;

use std::collections::{HashMap, HashSet};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use belay_seams::Touched;
use parking_lot::Mutex;
use rustix::process::{self, Pid, WaitId, WaitIdOptions};

use filter::Listener;
use notes::Notes;

/// Starts nothing until its first job.
#[derive(Default)]
pub struct Witness {
    spawner: OnceLock<Option<Spawner>>,
    jobs: Arc<Mutex<Jobs>>,
}

type Spawner = (mpsc::Sender<Command>, mpsc::Receiver<io::Result<Child>>);

#[derive(Default)]
struct Jobs {
    running: HashMap<u32, Notes>,
    /// Each running job by its group.
    groups: HashMap<Pid, u32>,
    /// The job that is being spawned, which may write before its group is known.
    starting: Option<u32>,
    /// The groups of jobs that have exited and left members behind.
    left: HashSet<Pid>,
    /// For the next job, as closing a watcher takes milliseconds.
    spare: Option<notes::Watcher>,
}

impl Witness {
    /// Where the system allows no filter, the job runs without one.
    pub fn spawn(&self, id: u32, mut command: Command, root: &Path) -> io::Result<Child> {
        let Some((commands, children)) = self.spawner.get_or_init(|| start(self.jobs.clone()))
        else {
            return command.spawn();
        };
        let mut jobs = self.jobs.lock();
        let notes = Notes::new(root, jobs.spare.take());
        jobs.running.insert(id, notes);
        jobs.starting = Some(id);
        drop(jobs);
        commands.send(command).map_err(io::Error::other)?;
        let child = children.recv().map_err(io::Error::other)?;
        let mut jobs = self.jobs.lock();
        jobs.starting = None;
        match &child {
            Ok(child) => drop(jobs.groups.insert(Pid::from_child(child), id)),
            Err(_) => drop(jobs.running.remove(&id)),
        }
        child
    }

    /// For a job that has exited.
    pub fn finish(&self, id: u32, group: Pid) -> Option<Touched> {
        let mut jobs = self.jobs.lock();
        jobs.groups.remove(&group);
        let (touched, watcher) = jobs.running.remove(&id)?.finish();
        jobs.spare = watcher;
        jobs.left.insert(group);
        jobs.left
            .retain(|&it| process::test_kill_process_group(it).is_ok());
        Some(touched)
    }
}

fn start(jobs: Arc<Mutex<Jobs>>) -> Option<Spawner> {
    let (commands, inbox) = mpsc::channel::<Command>();
    let (outbox, children) = mpsc::channel();
    let (installed, listener) = mpsc::channel();
    let waiting = jobs.clone();
    let spawner = move || {
        installed.send(Listener::install()).ok();
        while let Some(mut command) = next(&inbox, &waiting) {
            let child = command.spawn();
            // It holds the job's ends of the pipes.
            drop(command);
            outbox.send(child).ok();
        }
    };
    std::thread::Builder::new().spawn(spawner).ok()?;
    let listener = listener.recv().ok()?.ok()?;
    let listen = move || listener.serve(|call| jobs.lock().hear(call));
    std::thread::Builder::new().spawn(listen).ok()?;
    Some((commands, children))
}

/// Meanwhile it empties the watchers' queues. It makes no call that the filter holds up.
fn next(inbox: &mpsc::Receiver<Command>, jobs: &Mutex<Jobs>) -> Option<Command> {
    while !jobs.lock().running.is_empty() {
        match inbox.recv_timeout(Duration::from_millis(20)) {
            Err(mpsc::RecvTimeoutError::Timeout) => {
                jobs.lock().running.values_mut().for_each(Notes::drain)
            }
            received => return received.ok(),
        }
    }
    inbox.recv().ok()
}

impl Jobs {
    /// `None` for a group that a job's program has made for itself.
    fn owner(&self, group: Pid) -> Option<u32> {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let is_child = |_: &u32| process::waitid(WaitId::Pid(group), peek).is_ok();
        let known = self.groups.get(&group).copied();
        known.or_else(|| self.starting.filter(is_child))
    }

    fn hear(&mut self, call: &libc::seccomp_notif) {
        let group = || process::getpgid(Pid::from_raw(call.pid as i32));
        if self.running.is_empty()
            || !self.left.is_empty() && group().is_ok_and(|it| self.left.contains(&it))
        {
            return;
        }
        let several = self.running.len() > 1;
        let owner = several.then(|| self.owner(group().ok()?)).flatten();
        let shared = several && owner.is_none();
        let suspects = self.running.iter_mut();
        for (_, notes) in suspects.filter(|(id, _)| owner.is_none_or(|it| it == **id)) {
            // With the listener gone, every later call would fail.
            let noted = catch_unwind(AssertUnwindSafe(|| {
                calls::decode(call).map(|act| notes.note(act, shared))
            }));
            notes.partial |= !matches!(noted, Ok(Ok(())));
        }
    }
}
