//! Finds the program that a plugin's `command` names, and what of the machine any program needs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

pub const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /home/linuxbrew/.linuxbrew \
    /opt/homebrew /System /Library/Developer /Library/Frameworks /private/var/db/timezone";
/// The entries of `/etc` that begin like this. The rest may hold passwords.
const SETTINGS: &str = "alternatives ca-certificates crypto-policies fonts gai.conf group host.conf \
    hosts java ld.so ld-musl locale localtime mime.types nsswitch.conf os-release passwd perl php \
    pki protocols python resolv.conf services ssl timezone";
/// Inside those.
pub const PRIVATE_KEYS: [&str; 2] = ["/etc/ssl/private", "/etc/pki/tls/private"];

/// How an interpreter says where it really is.
const WHEREABOUTS: [(&str, &[&str]); 3] = [
    ("python", &["-ISc", "import sys; print(sys.executable)"]),
    ("node", &["-p", "process.execPath"]),
    ("ruby", &["-e", "puts RbConfig.ruby"]),
];
const PATIENCE: Duration = Duration::from_secs(10);

pub fn system() -> Vec<PathBuf> {
    let is_setting = |name: &str| SETTINGS.split(' ').any(|it| name.starts_with(it));
    let settings = Path::new("/etc").read_dir().into_iter().flatten().flatten();
    let settings = settings.filter(|it| is_setting(&it.file_name().to_string_lossy()));
    let folders = SYSTEM.split(' ').map(PathBuf::from);
    Vec::from_iter(folders.chain(settings.map(|it| it.path())))
}

/// The system takes the CR for a part of the interpreter's name, and says only that a file is missing.
fn has_crlf_shebang(program: &Path) -> io::Result<bool> {
    let mut line = Vec::new();
    BufReader::new(File::open(program)?.take(256)).read_until(b'\n', &mut line)?;
    Ok(line.starts_with(b"#!") && line.ends_with(b"\r\n"))
}

/// The program, and what it needs to read beside the system.
pub async fn find(
    name: &str,
    folder: &Path,
    workspace: &Path,
) -> Result<(PathBuf, Vec<PathBuf>), String> {
    if name.contains('/') {
        let program = folder.join(name);
        if has_crlf_shebang(&program).unwrap_or(false) {
            return Err(format!(
                "the `#!` line of {name} ends in CRLF; save it with LF line ends"
            ));
        }
        return Ok((program, Vec::new()));
    }
    let home = std::env::home_dir().and_then(|it| it.canonicalize().ok());
    // The repository must not supply it. A home folder that is the workspace has the user's own.
    let holds_home = home.as_ref().is_some_and(|it| it.starts_with(workspace));
    let is_foreign = |path: &Path| path.starts_with(workspace) && !holds_home;
    let path = std::env::var_os("PATH").unwrap_or_default();
    for place in std::env::split_paths(&path).chain(std::env::split_paths(SYSTEM_PATH)) {
        let found = place.join(name);
        let runs = |it: std::fs::Metadata| it.is_file() && it.permissions().mode() & 0o111 != 0;
        if !place.is_absolute() || is_foreign(&place) || !found.metadata().is_ok_and(runs) {
            continue;
        }
        let Some(real) = found.canonicalize().ok().filter(|it| !is_foreign(it)) else {
            continue;
        };
        let is_system = |path: &Path| SYSTEM.split(' ').any(|it| path.starts_with(it));
        let real = match place.ends_with("shims") || real.ends_with("volta-shim") {
            // A shim is run outside the sandbox, so it must not be one that a command can change.
            true if found.starts_with(workspace) => None,
            true => behind_shim(&found, name).await,
            // Some programs go by the name that they are called by.
            false if is_system(&found) && is_system(&real) => return Ok((found, Vec::new())),
            false => Some(real),
        };
        let Some(real) = real else { continue };
        let prefix = real.parent().filter(|it| it.ends_with("bin"));
        let prefix = (prefix.and_then(Path::parent)).filter(|it| Some(*it) != home.as_deref());
        let parts = ["lib", "lib64", "ssl", "conf"];
        let needs = prefix.iter().flat_map(|it| parts.map(|part| it.join(part)));
        return Ok((real.clone(), needs.chain([real.clone()]).collect()));
    }
    Err(format!("its program `{name}` is not on PATH"))
}

/// A version manager's shim reads the home folder, so it cannot run in the cell. It is asked once,
/// in a folder of no project, and is given nothing of the plugin's.
async fn behind_shim(shim: &Path, name: &str) -> Option<PathBuf> {
    let language = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let (_, arguments) = WHEREABOUTS.iter().find(|it| it.0 == language)?;
    let mut command = tokio::process::Command::new(shim);
    command.args(*arguments).current_dir("/").env("PWD", "/");
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(PATIENCE, output).await.ok()?.ok()?;
    let real = Path::new(str::from_utf8(&output.stdout).ok()?.trim());
    real.canonicalize().ok().filter(|it| it.is_file())
}
