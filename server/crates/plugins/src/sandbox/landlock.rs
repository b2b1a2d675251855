//! Landlock: the kernel's own file rules, for machines where namespaces are not permitted. The worker
//! applies them to itself.

use std::io;
use std::path::Path;

use belay_seams::{Enclosure, FileRules, Restriction, Workspace};
use landlock::{ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};

use super::{Backend, Layout, Probed, text};

struct Landlock;

pub fn probe(_: &Workspace) -> Probed {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V3))
        .and_then(Ruleset::create)
        .map_err(|_| "it takes Linux 6.2 or later, with Landlock turned on")?;
    Ok(Box::new(Landlock))
}

impl Backend for Landlock {
    fn protects_inside_writable(&self) -> bool {
        false
    }

    fn enclose(&self, layout: Layout, _: &Path) -> io::Result<Enclosure> {
        let restriction = layout.restriction();
        let Layout {
            cell,
            mut writable,
            secret,
            readable,
            temp,
            ..
        } = layout;
        let exposed = |path: &&std::path::PathBuf| {
            path.exists() && writable.iter().any(|it| path.starts_with(it))
        };
        if let Some(path) = secret.iter().find(exposed) {
            return Err(io::Error::other(format!(
                "Landlock cannot hide {}, which is inside a writable folder; move it, or install bubblewrap",
                path.display()
            )));
        }
        writable.push(temp.clone());
        let clear_env = cell.is_some();
        let files = FileRules {
            visible: cell.map(|it| it.visible),
            writable,
            unreadable: secret,
            exceptions: readable,
        };
        Ok(Enclosure {
            env: vec![("TMPDIR".into(), text(&temp)?)],
            clear_env,
            temp,
            restriction: Restriction {
                files: Some(files),
                ..restriction
            },
            ..Enclosure::default()
        })
    }
}
