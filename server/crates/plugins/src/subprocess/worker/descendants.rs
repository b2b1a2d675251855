//! Finds and ends processes, also those that left their group or lost their parent.

use std::collections::HashSet;
use std::io;

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};

/// While one exists, orphaned descendants become this process's children (Linux only). Dropping it
/// ends them all.
pub struct Adopted(());

impl Adopted {
    pub fn new() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        process::set_child_subreaper(Some(process::getpid()))?;
        Ok(Self(()))
    }
}

impl Drop for Adopted {
    fn drop(&mut self) {
        end_all();
    }
}

/// Each death hands this process more orphans, so it goes on until none is left that it may kill.
pub fn end_all() {
    while !matches!(process::wait(WaitOptions::NOHANG), Err(Errno::CHILD)) {
        let mut killed = below(process::getpid());
        killed.retain(|&pid| process::kill_process(pid, Signal::KILL).is_ok());
        let waited = killed
            .iter()
            .filter(|&&pid| process::waitpid(Some(pid), WaitOptions::empty()).is_ok());
        if waited.count() == 0 {
            break;
        }
    }
}

/// Kills a group's leader, its descendants and the rest of the group.
pub fn kill_tree(leader: Pid) {
    // Stopped first, so that none starts or orphans another while they are listed.
    process::kill_process_group(leader, Signal::STOP).ok();
    for pid in below(leader).into_iter().chain([leader]) {
        process::kill_process(pid, Signal::KILL).ok();
    }
    process::kill_process_group(leader, Signal::KILL).ok();
}

/// Descendants, parents first. Empty where there is no `/proc`.
fn below(root: Pid) -> Vec<Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut rest: Vec<(Pid, Pid)> = entries
        .filter_map(|it| with_parent(it.file_name().to_str()?))
        .collect();
    let (mut found, mut generation) = (vec![], HashSet::from([root]));
    while !generation.is_empty() {
        let children = rest.extract_if(.., |(_, parent)| generation.contains(parent));
        generation = children.map(|(pid, _)| pid).collect();
        found.extend(&generation);
    }
    found
}

fn with_parent(name: &str) -> Option<(Pid, Pid)> {
    let pid = Pid::from_raw(name.parse().ok()?)?;
    let stat = std::fs::read(format!("/proc/{name}/stat")).ok()?;
    // The program's name, in brackets, may hold any bytes.
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let parent = fields.split_whitespace().nth(1)?.parse().ok()?;
    Some((pid, Pid::from_raw(parent)?))
}
