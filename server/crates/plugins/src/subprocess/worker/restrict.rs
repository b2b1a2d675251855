//! What a worker on Linux gives up, for itself and all that it spawns: capabilities, files (Landlock)
//! and system calls (seccomp). None of it can be taken back.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use belay_seams::{FileRules, Restriction};
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// All of `/dev` that is open under Landlock. The rest holds disks and the user's terminals.
/// `/dev/tty` is a program's own terminal, which it has only if the worker gave it one.
const DEVICES: [&str; 6] = [
    "/dev/tty",
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];

pub fn apply(restriction: &Restriction) -> io::Result<()> {
    close_inherited()?;
    // Keeps commands out of this process's memory and its connection to belay.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    drop_capabilities()?;
    if let Some(rules) = &restriction.files {
        super::terminal::keep_opener();
        restrict_files(rules).map_err(io::Error::other)?;
    }
    let filter = filter(restriction.network).map_err(io::Error::other)?;
    // This also sets no_new_privs, without which root would regain its capabilities at exec.
    seccompiler::apply_filter(&filter).map_err(io::Error::other)
}

/// A file or socket that belay's own parent left open would be a way out, as only opening is judged.
#[expect(unsafe_code)]
fn close_inherited() -> io::Result<()> {
    let names = Path::new("/proc/self/fd")
        .read_dir()?
        .flatten()
        .map(|it| it.file_name());
    for fd in names
        .filter_map(|it| it.to_str()?.parse().ok())
        .filter(|&fd: &i32| fd > 2)
    {
        // SAFETY: this only marks the descriptor to be closed at exec, and takes no pointer.
        unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    Ok(())
}

/// Root keeps only its right to ignore file modes, as in a container the workspace is often another
/// user's. That gets past neither mounts nor Landlock.
#[expect(unsafe_code)]
fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    const DAC_OVERRIDE: u32 = 1 << 1;
    let (mut header, mut sets) = ([VERSION_3, 0], [0u32; 6]);
    let mut call = |number, sets: &mut [u32; 6]| {
        // SAFETY: both calls take a header of two words and, in version 3, two sets of three.
        match unsafe { libc::syscall(number, header.as_mut_ptr(), sets.as_mut_ptr()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    call(libc::SYS_capget, &mut sets)?;
    let kept = sets[1] & DAC_OVERRIDE;
    call(libc::SYS_capset, &mut [kept, kept, 0, 0, 0, 0])
}

fn restrict_files(rules: &FileRules) -> Result<(), RulesetError> {
    let mut unreadable = rules.unreadable.clone();
    unreadable.push("/dev".into());
    let mut readable = rules.exceptions.clone();
    let mut trees = rules.visible.clone().unwrap_or(vec!["/".into()]);
    for tree in &trees {
        all_but(tree, &unreadable, &mut readable);
    }
    trees.retain(|it| it.is_dir());
    let all = AccessFs::from_all(ABI::V5);
    let write = all & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    Ruleset::default()
        // Before version 3 any file could be truncated.
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V3))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(all)?
        .scope(Scope::from_all(ABI::V6))?
        .create()?
        .add_rules(path_beneath_rules(trees, AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(ABI::V5)))?
        .add_rules(path_beneath_rules(DEVICES, write))?
        .add_rules(path_beneath_rules(&rules.writable, write))?
        .restrict_self()
        .map(drop)
}

/// Landlock can only allow. So it is given whatever stands beside the way to each excluded path.
fn all_but(path: &Path, excluded: &[PathBuf], found: &mut Vec<PathBuf>) {
    if !excluded.iter().any(|it| it.starts_with(path)) {
        found.push(path.into());
    } else if !excluded.iter().any(|it| it == path) {
        for entry in path.read_dir().into_iter().flatten().flatten() {
            // A rule on a link would open its target, which is judged where it lies.
            if entry.file_type().is_ok_and(|it| !it.is_symlink()) {
                all_but(&entry.path(), excluded, found);
            }
        }
    }
}

/// A call is refused if any of its rules holds, or if it has none.
fn filter(network: bool) -> Result<BpfProgram, BackendError> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let rule = |tests: &[(u8, SeccompCmpOp, i32)]| {
        let tests = tests.iter().cloned().map(|(argument, op, value)| {
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, op, value as u64)
        });
        SeccompRule::new(tests.collect::<Result<_, _>>()?)
    };
    // A Unix socket would reach the host's services through the file system, from any network.
    let mut socket = vec![];
    if network {
        socket.push(rule(
            &[libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|it| (0, Ne, it)),
        )?);
    }
    // One end of a datagram pair can be pointed at another socket. A raw pair is a datagram pair.
    let pair = vec![
        rule(&[(0, Ne, libc::AF_UNIX)])?,
        rule(&[(1, MaskedEq(0xf), libc::SOCK_DGRAM)])?,
        rule(&[(1, MaskedEq(0xf), libc::SOCK_RAW)])?,
    ];
    let typing = vec![
        rule(&[(1, Eq, libc::TIOCSTI as _)])?,
        rule(&[(1, Eq, libc::TIOCLINUX as _)])?,
    ];
    let mut refused = BTreeMap::from([
        (libc::SYS_socket, socket),
        (libc::SYS_socketpair, pair),
        (libc::SYS_ioctl, typing),
        // io_uring makes sockets without a system call.
        (libc::SYS_io_uring_setup, vec![]),
        (libc::SYS_io_uring_enter, vec![]),
        (libc::SYS_io_uring_register, vec![]),
        // The kernel's key rings are a credential store.
        (libc::SYS_keyctl, vec![]),
        (libc::SYS_add_key, vec![]),
        (libc::SYS_request_key, vec![]),
    ]);
    if cfg!(target_arch = "x86_64") {
        // x32 has the same calls under other numbers.
        const X32: i64 = 0x4000_0000;
        const X32_IOCTL: i64 = 514;
        let numbers: Vec<_> = refused.keys().copied().chain([X32_IOCTL]).collect();
        refused.extend(numbers.into_iter().map(|number| (X32 | number, vec![])));
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(
        refused,
        SeccompAction::Allow,
        refuse,
        std::env::consts::ARCH.try_into()?,
    )?
    .try_into()
}
