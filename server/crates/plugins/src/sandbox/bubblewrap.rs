//! bubblewrap: a read-only view of the machine with holes for what is writable, and namespaces of its
//! own for processes and the network.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use belay_seams::{Enclosure, Restriction, Workspace};

use super::layout::{Layout, is_below};
use super::{Backend, Probed, text, try_out};

/// As the namespace's first process the worker cannot be killed from inside, and its end is the end
/// of all the others.
const BASE: &str = "--unshare-pid --unshare-ipc --as-pid-1 --die-with-parent";
const OWN_NETWORK: &str = "--unshare-net";
const MACHINE: [&str; 3] = ["--ro-bind", "/", "/"];
const KERNEL: [&str; 4] = ["--dev", "/dev", "--proc", "/proc"];
/// Where the worker's binary is inside, as its own folder may be hidden.
const BINARY: &str = "/dev/.belay";

struct Bubblewrap(PathBuf);

pub fn probe(workspace: &Workspace) -> Probed {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).filter(|it| it.is_absolute());
    // It runs unconfined, so it must not be one that the repository or a command supplied.
    let program = folders
        .filter(|it| !it.starts_with(&workspace.root))
        .filter_map(|it| it.join("bwrap").canonicalize().ok())
        .find(|it| !it.starts_with(&workspace.root))
        .ok_or("`bwrap` is not on PATH; install the package bubblewrap")?;
    try_out(
        Command::new(&program)
            .args(BASE.split(' '))
            .arg(OWN_NETWORK)
            .args(MACHINE)
            .args(KERNEL)
            .args(["/bin/sh", "-c", ":"]),
    )?;
    Ok(Box::new(Bubblewrap(program)))
}

#[derive(Clone, Copy, PartialEq)]
enum Mount {
    Writable,
    ReadOnly,
    Hidden,
}

impl Backend for Bubblewrap {
    fn protects_inside_writable(&self) -> bool {
        true
    }

    fn enclose(&self, layout: Layout, binary: &Path) -> io::Result<Enclosure> {
        // Only what exists can be mounted over, so a missing path is held at its first missing part.
        let first_missing = |path: &PathBuf| {
            let missing = path.ancestors().take_while(|it| !it.exists());
            missing.last().unwrap_or(path).to_owned()
        };
        let placeholders: Vec<_> = layout.protected.iter().map(first_missing).collect();

        let mut command = vec![text(&self.0)?];
        let mut add = |arguments: &[&str]| command.extend(arguments.iter().map(|&it| it.into()));
        add(&BASE.split(' ').collect::<Vec<_>>());
        let restriction = layout.restriction();
        if !restriction.network {
            add(&[OWN_NETWORK]);
        }
        let root = Path::new("/");
        let is_bare = layout
            .cell
            .iter()
            .any(|it| !it.visible.iter().any(|it| it == root));
        if !is_bare {
            add(&MACHINE);
        }
        add(&KERNEL);
        add(&["--bind", &text(&layout.temp)?, "/tmp"]);
        let mut empty = Vec::from_iter(is_bare.then(|| "/".to_owned()));
        for (path, mount) in mounts(&layout, &placeholders) {
            let at = text(&path)?;
            match mount {
                // Mounted now, it would cover /dev, /proc and /tmp.
                Mount::ReadOnly if path == root => {}
                Mount::Writable => add(&["--bind", &at, &at]),
                Mount::ReadOnly => add(&["--ro-bind-try", &at, &at]),
                Mount::Hidden if path.is_dir() => {
                    add(&["--tmpfs", &at]);
                    empty.push(at);
                }
                Mount::Hidden => add(&["--ro-bind", "/dev/null", &at]),
            }
        }
        // Last, as a writable folder inside a hidden one needs its mount point made.
        empty.iter().for_each(|at| add(&["--remount-ro", at]));
        add(&["--ro-bind", &text(binary)?, BINARY, BINARY]);
        Ok(Enclosure {
            command,
            clear_env: layout.cell.is_some(),
            temp: layout.temp,
            placeholders,
            env: vec![("TMPDIR".into(), "/tmp".into())],
            restriction: Restriction {
                network: true,
                ..restriction
            },
        })
    }
}

/// Outer paths come first, so the innermost rule holds. For one path the strictest does.
fn mounts(layout: &Layout, protected: &[PathBuf]) -> BTreeMap<PathBuf, Mount> {
    let mut mounts = BTreeMap::new();
    // The sandbox's own /tmp hides the machine's. Of that, the trees with the workspace and the home
    // folder stay in view.
    let home = std::env::home_dir();
    for path in layout
        .writable
        .iter()
        .chain([&layout.workspace])
        .chain(&home)
        .filter(|_| layout.cell.is_none())
    {
        let top = path
            .ancestors()
            .find(|it| it.parent() == Some(Path::new("/tmp")));
        mounts.extend(top.map(|it| (it.into(), Mount::ReadOnly)));
    }
    let visible = layout.cell.iter().flat_map(|it| &it.visible);
    mounts.extend(visible.map(|it| (it.clone(), Mount::ReadOnly)));
    mounts.extend(
        layout
            .writable
            .iter()
            .map(|it| (it.clone(), Mount::Writable)),
    );
    mounts.extend(protected.iter().map(|it| (it.clone(), Mount::ReadOnly)));
    let secret: Vec<_> = layout
        .secret
        .iter()
        .filter(|it| it.exists())
        .cloned()
        .collect();
    mounts.extend(secret.iter().map(|it| (it.clone(), Mount::Hidden)));
    mounts.extend(
        layout
            .readable
            .iter()
            .map(|it| (it.clone(), Mount::ReadOnly)),
    );

    // A mount point cannot be renamed. Were a folder on the way to a guarded path not one, a command
    // could move it aside and make the path anew.
    let guarded = [protected, &secret].concat();
    for folder in guarded.iter().flat_map(|it| it.ancestors()) {
        if is_below(folder, &layout.writable) && !is_below(folder, &guarded) {
            mounts.entry(folder.into()).or_insert(Mount::Writable);
        }
    }
    mounts
}
