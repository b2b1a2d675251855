//! Private files that hold parts of the log, for an editor to open.

use std::io::{self, Write};
use std::path::PathBuf;

use belay_seams::{AgentError, AgentResult, Workspace};

pub const FOLDER: &str = "shown";

/// `name` begins with the session's id and a dash, so that the file goes when the session does.
/// A file that has the text already is left alone, as an editor may have it open.
pub fn save(workspace: &Workspace, name: &str, text: &str) -> AgentResult<PathBuf> {
    let folder = workspace.state_dir().join(FOLDER);
    let path = folder.join(name);
    let write = || {
        crate::disk::private_folder(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(text.as_bytes())?;
        io::Result::Ok(file.persist(&path)?)
    };
    if !std::fs::read(&path).is_ok_and(|known| known == text.as_bytes()) {
        let refuse = |why| AgentError::Invalid(format!("cannot write {}: {why}", path.display()));
        write().map_err(refuse)?;
    }
    Ok(path)
}
