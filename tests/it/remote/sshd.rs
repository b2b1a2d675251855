//! An OpenSSH server of the test's own, on a loopback port, with its keys and config in one folder.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Running, wait_for};

const SSHD: &str = "/usr/sbin/sshd";

pub struct Sshd {
    client_config: PathBuf,
    _server: Running,
}

impl Sshd {
    /// A login gets this `home` and `path`. Without sshd the test should return early; in CI it fails.
    pub fn start(folder: &Path, home: &Path, path: &str) -> Option<Self> {
        if !Path::new(SSHD).exists() {
            assert_ne!(
                std::env::var("CI").as_deref(),
                Ok("true"),
                "{SSHD} is missing"
            );
            return None;
        }
        for key in ["host", "user"] {
            let mut keygen = Command::new("ssh-keygen");
            keygen
                .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                .arg(folder.join(key));
            Running::start(&mut keygen).wait().ok();
        }
        let host_key = fs::read_to_string(folder.join("host.pub")).unwrap();
        fs::write(folder.join("known_hosts"), format!("far {host_key}")).unwrap();
        let (at, home) = (folder.display(), home.display());
        // Another test may take the port between the look and the start.
        let (port, server) = wait_for("a free port", || {
            let port = TcpListener::bind("127.0.0.1:0")
                .unwrap()
                .local_addr()
                .unwrap()
                .port();
            let config = format!(
                "ListenAddress 127.0.0.1:{port}\nHostKey {at}/host\nAuthorizedKeysFile {at}/user.pub\n\
                 PidFile none\nStrictModes no\nUsePAM no\nPermitUserRC no\nAuthenticationMethods publickey\n\
                 SetEnv \"HOME={home}\" \"PATH={path}\"\n"
            );
            fs::write(folder.join("sshd_config"), config).unwrap();
            let server = Running::start(
                server()
                    .args(["-D", "-e", "-f"])
                    .arg(folder.join("sshd_config")),
            );
            let said = wait_for("sshd", || {
                Some(server.stderr()).filter(|it| it.ends_with('\n'))
            });
            assert!(
                said.contains("listening") || said.contains("in use"),
                "{said}"
            );
            said.contains("listening").then_some((port, server))
        });
        let client_config = folder.join("ssh_config");
        let config = format!(
            "HostName 127.0.0.1\nPort {port}\nHostKeyAlias far\nIdentityFile {at}/user\nIdentitiesOnly yes\n\
             IdentityAgent none\nUserKnownHostsFile {at}/known_hosts\nGlobalKnownHostsFile /dev/null\n\
             StrictHostKeyChecking yes\nUpdateHostKeys no\nBatchMode yes\n"
        );
        fs::write(&client_config, config).unwrap();
        Some(Self {
            client_config,
            _server: server,
        })
    }

    pub fn command(&self) -> Vec<String> {
        ["ssh", "-F", self.client_config.to_str().unwrap(), "far"]
            .map(Into::into)
            .into()
    }
}

/// Run by root, sshd wants a folder that only its service makes. It gets a private one.
fn server() -> Command {
    if !rustix::process::geteuid().is_root() || Path::new("/run/sshd").exists() {
        return Command::new(SSHD);
    }
    let mut command = Command::new("unshare");
    let script = r#"mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd && exec "$@""#;
    command.args(["--mount", "sh", "-c", script, "sh", SSHD]);
    command
}
