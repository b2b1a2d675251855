//! The built-in plugins, one folder or file each. They meet only through `belay_seams`.

pub mod file_tools;
pub mod local_fs;
pub mod text;

use belay_kernel::Spec;
use belay_seams::Workspace;

/// The base bundle: what every profile starts from.
pub fn bundle(_workspace: Workspace) -> Vec<Spec> {
    vec![local_fs::LocalFs.into(), file_tools::FileTools.into()]
}
