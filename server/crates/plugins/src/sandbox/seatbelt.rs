//! Seatbelt, on macOS: a profile for `sandbox-exec`, in which the last rule that matches holds.

use std::io;
use std::path::Path;
use std::process::Command;

use belay_seams::{Enclosure, Workspace};

use super::{Backend, Layout, Probed, text, try_out};

const PROGRAM: &str = "/usr/bin/sandbox-exec";
const BASE: &str = r#"(version 1)
(deny default)
(allow process-fork process-exec sysctl-read file-read* ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow file-write-data (literal "/dev/null") (subpath "/dev/fd"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
"#;
/// The loader reads the root folder itself.
const CELL: &str = r#"(deny file-read-data)
(allow file-read-data (literal "/" "/dev/null" "/dev/zero" "/dev/random" "/dev/urandom") (subpath "/dev/fd"))
"#;
const NETWORK: &str = r#"(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.SystemConfiguration.configd"))
"#;

struct Seatbelt;

pub fn probe(_: &Workspace) -> Probed {
    try_out(Command::new(PROGRAM).args(["-p", BASE, "/usr/bin/true"]))?;
    Ok(Box::new(Seatbelt))
}

impl Backend for Seatbelt {
    fn protects_inside_writable(&self) -> bool {
        true
    }

    fn enclose(&self, layout: Layout, binary: &Path) -> io::Result<Enclosure> {
        let (mut profile, mut visible) = (BASE.to_owned(), Vec::new());
        if let Some(cell) = &layout.cell {
            profile += CELL;
            profile += if cell.network { NETWORK } else { "" };
            // A rule holds for the real path, and /etc is a link.
            visible.extend(cell.visible.iter().flat_map(|it| it.canonicalize()));
            visible.extend(layout.writable.iter().cloned());
            visible.extend([layout.temp.clone(), binary.into()]);
        }
        let rules = [
            ("allow file-read-data", &visible[..]),
            ("allow file-write*", &layout.writable[..]),
            ("allow file-write*", std::slice::from_ref(&layout.temp)),
            ("deny file-write*", &layout.protected),
            ("deny file-read* file-write*", &layout.secret),
            ("allow file-read*", &layout.readable),
        ];
        let paths = rules
            .iter()
            .flat_map(|(rule, paths)| paths.iter().map(move |it| (rule, it)));
        let mut command = vec![PROGRAM.to_owned()];
        // Paths go in as parameters, so that no name is read as part of the profile.
        for (n, (rule, path)) in paths.enumerate() {
            command.push(format!("-DP{n}={}", text(path)?));
            profile += &format!("({rule} (subpath (param \"P{n}\")))\n");
        }
        command.extend(["-p".into(), profile, text(binary)?]);
        Ok(Enclosure {
            command,
            env: vec![("TMPDIR".into(), text(&layout.temp)?)],
            clear_env: layout.cell.is_some(),
            restriction: layout.restriction(),
            temp: layout.temp,
            ..Enclosure::default()
        })
    }
}

#[test]
fn denials_come_last_and_paths_stay_out_of_the_profile() {
    let layout = Layout {
        workspace: "/w\")".into(),
        writable: vec!["/w\")".into()],
        protected: vec!["/w\")/.git".into()],
        secret: vec!["/keys".into()],
        readable: Vec::new(),
        temp: "/t".into(),
        cell: None,
    };
    let command = Seatbelt
        .enclose(layout, Path::new("/belay"))
        .unwrap()
        .command;
    assert_eq!(
        command[1..5],
        ["-DP0=/w\")", "-DP1=/t", "-DP2=/w\")/.git", "-DP3=/keys"]
    );
    assert!(!command[6].contains("/w\""));
    assert!(command[6].ends_with("(deny file-read* file-write* (subpath (param \"P3\")))\n"));
}
