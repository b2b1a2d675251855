//! The built-in plugins, one folder or file each. They meet only through `belay_seams`.

use belay_kernel::Spec;
use belay_seams::Workspace;

/// The base bundle: what every profile starts from.
pub fn bundle(_workspace: Workspace) -> Vec<Spec> {
    vec![]
}
