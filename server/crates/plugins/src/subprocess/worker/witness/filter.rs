//! The seccomp filter that holds up a call until the listener has seen it.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter};

use super::calls::{CALLS, Kind, WRITES};

/// `AUDIT_ARCH_*`. Calls of any other architecture pass unseen.
const ARCH: Option<u32> = match () {
    () if cfg!(target_arch = "x86_64") => Some(0xc000_003e),
    () if cfg!(target_arch = "aarch64") => Some(0xc000_00b7),
    () => None,
};
/// Caller and listener take turns on one processor, which is several times quicker (Linux 6.6).
const SYNC_WAKE_UP: libc::c_ulong = 1;

fn program(arch: u32) -> Vec<sock_filter> {
    let op = |code: u32, k, jt, jf| sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    let load = |offset| op(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    let allow = op(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
    let notify = op(BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0, 0);
    let mut program = vec![load(4), op(BPF_JMP | BPF_JEQ, arch, 1, 0), allow, load(0)];
    for &(number, kind, _) in CALLS {
        let body = match kind {
            Kind::Open { flags } => {
                let writes = op(BPF_JMP | BPF_JSET, WRITES as u32, 0, 1);
                vec![load(16 + 8 * flags as u32), writes, notify, allow]
            }
            _ => vec![notify],
        };
        program.push(op(BPF_JMP | BPF_JEQ, number as u32, 0, body.len() as u8));
        program.extend(body);
    }
    program.push(allow);
    program
}

pub struct Listener(OwnedFd);

#[expect(unsafe_code)]
impl Listener {
    /// Binds the calling thread and what it spawns. It fails before Linux 5.19, below another
    /// listener, and for a thread that is neither root's nor has no_new_privs set already.
    pub fn install() -> io::Result<Self> {
        let mut program = program(ARCH.ok_or(io::ErrorKind::Unsupported)?);
        let program = libc::sock_fprog {
            len: program.len() as u16,
            filter: program.as_mut_ptr(),
        };
        // Once the listener has a call, no signal handler interrupts it.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
            | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
            | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: the kernel copies the program, and returns a new descriptor that nobody else owns.
        unsafe {
            let mode = libc::SECCOMP_SET_MODE_FILTER;
            let fd = libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) as i32;
            if fd < 0 {
                return Err(io::Error::last_os_error());
            }
            libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP);
            Ok(Self(OwnedFd::from_raw_fd(fd)))
        }
    }

    /// Lets each call go on after `hear`, for as long as any thread bears the filter.
    pub fn serve(self, mut hear: impl FnMut(&libc::seccomp_notif)) {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        let fd = self.0.as_raw_fd();
        loop {
            // SAFETY: it is all integers, and the kernel wants it zeroed.
            let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: the request's number fixes the size of what it writes.
            if unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) } < 0 {
                let mut fds = [PollFd::new(&self.0, PollFlags::IN)];
                poll(&mut fds, Some(&Timespec::default())).ok();
                if fds[0].revents().contains(PollFlags::HUP) {
                    return;
                }
                // The caller was interrupted, or this thread.
                continue;
            }
            hear(&call);
            let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
            let answer = libc::seccomp_notif_resp {
                id: call.id,
                val: 0,
                error: 0,
                flags,
            };
            // SAFETY: as above. It fails otherwise only if the caller has been killed.
            while unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer) } < 0
                && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
            {}
        }
    }
}

/// Reads another process's memory, up to the first page that it does not have.
#[expect(unsafe_code)]
pub fn peek(pid: u32, address: u64, buffer: &mut [u8]) -> io::Result<&[u8]> {
    let iov_len = buffer.len();
    let local = libc::iovec {
        iov_base: buffer.as_mut_ptr().cast(),
        iov_len,
    };
    let remote = libc::iovec {
        iov_base: address as _,
        iov_len,
    };
    // SAFETY: the kernel writes only to `buffer`, and checks the other address itself.
    let size = unsafe { libc::process_vm_readv(pid as i32, &local, 1, &remote, 1, 0) };
    let size = usize::try_from(size).map_err(|_| io::Error::last_os_error())?;
    Ok(&buffer[..size])
}
