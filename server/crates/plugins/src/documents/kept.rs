//! The bases of stale buffers, on disk. Without them, a restarted server would take a stale buffer
//! for the user's own undoing of the disk's change. They are a help only, so failures are ignored.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use ropey::Rope;

pub struct Kept(pub PathBuf);

impl Kept {
    fn file(&self, path: &Path) -> PathBuf {
        self.0
            .join(belay_seams::hash(path.as_os_str().as_encoded_bytes()))
    }

    pub fn get(&self, path: &Path) -> Option<Rope> {
        fs::read_to_string(self.file(path)).ok().map(Rope::from)
    }

    pub fn set(&self, path: &Path, base: Option<&Rope>) {
        let write = |base: &Rope| -> io::Result<()> {
            crate::disk::private_folder(&self.0)?;
            let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(&self.0)?);
            base.write_to(&mut file)?;
            file.flush()?;
            file.into_inner()?.persist(self.file(path))?;
            Ok(())
        };
        _ = base.map_or_else(|| fs::remove_file(self.file(path)), write);
    }
}
