//! Only Linux says which files a job writes.

use std::io;
use std::path::Path;
use std::process::{Child, Command};

#[derive(Default)]
pub struct Witness(());

impl Witness {
    pub fn spawn(&self, _: u32, mut command: Command, _: &Path) -> io::Result<Child> {
        command.spawn()
    }

    pub fn finish(&self, _: u32, _: rustix::process::Pid) -> Option<belay_seams::Touched> {
        None
    }
}
