//! Remote execution: through a real sshd, and through `env` where the way there does not matter.

mod cases;
mod faults;
mod features;
mod sshd;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;

use crate::support::{Reply, World};
use sshd::Sshd;

/// Another machine's workspace and home folder, and a PATH with belay on it.
struct Far {
    root: PathBuf,
    home: PathBuf,
    path: String,
    folder: TempDir,
}

impl Far {
    fn new() -> Self {
        let folder = tempfile::Builder::new()
            .prefix("belay-far-")
            .tempdir()
            .unwrap();
        let [root, home] = ["the work's $root", "home"].map(|name| {
            let made = folder.path().canonicalize().unwrap().join(name);
            fs::create_dir(&made).unwrap();
            made
        });
        let binaries = Path::new(env!("CARGO_BIN_EXE_belay")).parent().unwrap();
        let path = format!("{}:/usr/bin:/bin", binaries.display());
        Self {
            root,
            home,
            path,
            folder,
        }
    }

    fn sshd(&self) -> Option<Sshd> {
        Sshd::start(self.folder.path(), &self.home, &self.path)
    }

    fn env(&self) -> Vec<String> {
        let home = format!("HOME={}", self.home.display());
        vec![
            "env".into(),
            "-i".into(),
            home,
            format!("PATH={}", self.path),
        ]
    }

    fn table(&self, name: &str, command: &[String]) -> String {
        format!(
            "[{name}]\ncommand = {}\nroot = {}\n",
            json!(command),
            json!(self.root)
        )
    }

    fn world(&self, command: &[String], more: &str) -> World {
        let world = World::new();
        world.config(&(self.table("remote", command) + more));
        world
    }
}

fn read(path: &str) -> Reply {
    Reply::call("read", json!({"path": path}))
}
