//! Picks the best sandbox that works on this machine, and turns a confinement into its terms.

#[cfg(target_os = "linux")]
mod bubblewrap;
#[cfg(target_os = "linux")]
mod landlock;
mod layout;
mod nested;
#[cfg(any(target_os = "macos", test))]
#[cfg_attr(not(target_os = "macos"), expect(dead_code))]
mod seatbelt;

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use belay_kernel::{Mount, Plugin, Result, View, seams};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use layout::Layout;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// `auto` takes the best that works. With `none`, each command needs an approval.
    backend: Choice,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Choice {
    #[default]
    Auto,
    Bubblewrap,
    Landlock,
    Seatbelt,
    None,
}

pub struct Sandboxes;

impl Plugin for Sandboxes {
    const ID: &str = "sandbox";
    const PROVIDES: &[&str] = seams![dyn Sandbox];
    const NEEDS: &[&str] = seams![Workspace];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        let platform = Arc::new(Platform {
            choice: config.backend,
            workspace: cx.need()?,
            probed: OnceLock::new(),
        });
        cx.provide::<dyn Sandbox>(platform.clone());
        cx.add::<dyn Checkup>(Self::ID, platform);
        Ok(())
    }
}

trait Backend: Send + Sync {
    fn protects_inside_writable(&self) -> bool;
    fn enclose(&self, layout: Layout, binary: &Path) -> io::Result<Enclosure>;
}

/// A back end that works, or why it does not.
type Probed = std::result::Result<Box<dyn Backend>, String>;
type Probe = fn(&Workspace) -> Probed;

/// Best first.
const BACKENDS: &[(Choice, &str, Probe)] = &[
    #[cfg(target_os = "linux")]
    (Choice::Bubblewrap, "bubblewrap", bubblewrap::probe),
    #[cfg(target_os = "linux")]
    (Choice::Landlock, "landlock", landlock::probe),
    #[cfg(target_os = "macos")]
    (Choice::Seatbelt, "seatbelt", seatbelt::probe),
];

struct Platform {
    choice: Choice,
    workspace: Arc<Workspace>,
    probed: OnceLock<(SandboxStatus, Option<Box<dyn Backend>>)>,
}

impl Platform {
    fn probed(&self) -> &(SandboxStatus, Option<Box<dyn Backend>>) {
        self.probed.get_or_init(|| {
            let (mut reasons, mut found) = (vec![], None);
            if self.choice != Choice::Auto {
                reasons.push(format!(
                    "sandbox.backend is {}",
                    serde_json::json!(self.choice)
                ));
            }
            let allowed = |choice| [Choice::Auto, choice].contains(&self.choice);
            for (_, name, probe) in BACKENDS.iter().filter(|it| allowed(it.0)) {
                match probe(&self.workspace) {
                    Ok(backend) => {
                        reasons.push(format!("{name} works"));
                        found = Some((*name, backend));
                        break;
                    }
                    Err(why) => reasons.push(format!("{name} does not work: {why}")),
                }
            }
            let (name, backend) = found.unzip();
            let status = SandboxStatus {
                backend: name,
                protects_inside_writable: backend.iter().any(|it| it.protects_inside_writable()),
                reason: reasons.join("; "),
            };
            (status, backend)
        })
    }
}

impl Sandbox for Platform {
    fn status(&self) -> SandboxStatus {
        self.probed().0.clone()
    }

    fn enclose(&self, confinement: &Confinement, binary: &Path) -> io::Result<Enclosure> {
        match self.probed() {
            (_, Some(backend)) => {
                let (root, mut confinement) = (&self.workspace.root, confinement.clone());
                let writable = confinement.writable.iter().any(|it| root.starts_with(it));
                if writable && backend.protects_inside_writable() {
                    let nested = nested::repositories(root, &confinement.secret);
                    confinement.protected.extend(nested);
                }
                let layout = Layout::of(&confinement, root)?;
                layout.occupy(&self.workspace.config_dir)?;
                layout.occupy(&self.workspace.data_dir)?;
                backend.enclose(layout, binary)
            }
            (status, None) => Err(io::Error::other(format!(
                "there is no sandbox ({})",
                status.reason
            ))),
        }
    }
}

#[async_trait]
impl Checkup for Platform {
    async fn examine(&self, _: &View, _: bool) -> Finding {
        finding(&self.status())
    }
}

pub(crate) fn finding(status: &SandboxStatus) -> Finding {
    let (health, text) = match (status.backend, status.protects_inside_writable) {
        (Some(name), true) => (Health::Ok, format!("{name} confines commands")),
        (Some(name), false) => (
            Health::Warning,
            format!("{name} confines commands, but cannot protect .git and .belay"),
        ),
        (None, _) => (
            Health::Warning,
            "none, so each command needs an approval".into(),
        ),
    };
    health.because(format!("{text} ({})", status.reason))
}

/// Runs a back end's program to see whether it may do its work here.
fn try_out(command: &mut std::process::Command) -> std::result::Result<(), String> {
    let output = command
        .env_clear()
        .output()
        .map_err(|error| error.to_string())?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    match complaint.lines().next() {
        _ if output.status.success() => Ok(()),
        Some(line) => Err(line.into()),
        None => Err(output.status.to_string()),
    }
}

/// A path as an argument. A lossy conversion would guard some other path.
fn text(path: &Path) -> io::Result<String> {
    let invalid = || io::Error::other(format!("{} is not valid UTF-8; rename it", path.display()));
    path.to_str().map(Into::into).ok_or_else(invalid)
}
