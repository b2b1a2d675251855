//! `belay plugin install`: finds the source, checks its hash, and gets the user's consent.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use belay_plugins::installed::manifest::{FILE, check_name, provides, wants};
use belay_plugins::installed::package::Package;
use belay_plugins::installed::store::Shelf;
use belay_seams::Workspace;

use super::registry;
use crate::exit::usage;
use crate::render::{Screen, style};

#[derive(clap::Args)]
pub struct Install {
    /// A folder, a .tar.gz or .tar.zst, or NAME[@VERSION] in the registry
    source: PathBuf,
    /// Refuse it unless it has this hash
    #[arg(long)]
    hash: Option<String>,
    /// The folder with the registry's index.toml [default: `registry`, beside your config.toml]
    #[arg(long, value_name = "DIR")]
    registry: Option<PathBuf>,
    /// Grant the permissions that it wants without asking
    #[arg(long, short)]
    yes: bool,
}

pub fn fetch(shelf: &Shelf, source: &Path) -> Result<Package> {
    let unusable = |why| usage(format!("cannot use `{}`: {why}", source.display()));
    shelf.fetch(source).map_err(unusable)
}

impl Install {
    /// A repository's folder must not pass for the registry's plugin of that name.
    fn package(&self, shelf: &Shelf, workspace: &Workspace) -> Result<Package> {
        let text = self.source.to_string_lossy();
        let (name, version) = super::name_and_version(&text);
        let is_here = self.source.is_file() || self.source.join(FILE).exists();
        if check_name(name).is_err() {
            return fetch(shelf, &self.source);
        }
        let folder = (self.registry.clone()).unwrap_or(workspace.config_dir.join("registry"));
        let listed = registry::find(&folder, name, version);
        let listed = match (is_here && self.registry.is_none(), listed) {
            (true, Err(why)) if registry::is_broken(&folder) => {
                return Err(usage(format!("{why}\nFor the one here, name ./{text}")));
            }
            (true, Err(_)) => return fetch(shelf, &self.source),
            (true, Ok(listed)) => {
                let version = listed.version;
                return Err(usage(format!(
                    "`{text}` is both here and in the registry; name ./{text} or {name}@{version}"
                )));
            }
            (false, listed) => listed.map_err(usage)?,
        };
        let package = fetch(shelf, &folder.join(&listed.path))?;
        check_hash(&package, &listed.hash, "the registry")?;
        let (release, promised) = (&package.release, format!("{name} {}", listed.version));
        if release.to_string() != promised {
            bail!("the registry lists {promised}, but its package is {release}");
        }
        Ok(package)
    }
}

fn check_hash(package: &Package, expected: &str, by: &str) -> Result<()> {
    let (release, expected) = (&package.release, expected.trim());
    if !release.hash.eq_ignore_ascii_case(expected) {
        let hash = &release.hash;
        bail!("{release} has the hash {hash}, but {by} gives {expected}; nothing was installed");
    }
    Ok(())
}

pub fn install(
    args: &Install,
    shelf: &Shelf,
    workspace: &Workspace,
    screen: &mut Screen,
) -> Result<String> {
    let package = args.package(shelf, workspace)?;
    if let Some(expected) = &args.hash {
        check_hash(&package, expected, "--hash")?;
    }
    let release = package.release.clone();
    let (manifest, name) = (&release.manifest, &release.manifest.name);
    screen.line(&[
        (style::ACCENT, &format!("{release}  ")),
        (style::PLAIN, &manifest.description),
    ]);
    let mut fact = |label: &str, text: &str| {
        screen.line(&[(style::DIM, &format!("  {label:6}")), (style::PLAIN, text)]);
    };
    fact("hash", &release.hash);
    provides(manifest).iter().for_each(|it| fact("gives", it));

    // Only the newest version's grants count: the user may have upgraded to be rid of the others'.
    let index = shelf.read().map_err(usage)?;
    let newest = index.get(name).and_then(|it| it.releases.last());
    let (granted, wanted) = (newest.map(|it| wants(&it.manifest)), wants(manifest));
    let is_new = |want: &String| granted.as_ref().is_none_or(|it| !it.contains(want));
    for want in &wanted {
        match is_new(want) && granted.is_some() {
            true => fact("wants", &format!("to {want} (new)")),
            false => fact("wants", &format!("to {want}")),
        }
    }
    if wanted.iter().any(is_new) && !args.yes && !screen.agreed("Allow this?")? {
        screen.flush();
        bail!("nothing was installed; answer yes at a terminal, or grant this with --yes");
    }

    let index = shelf.install(package).map_err(anyhow::Error::msg)?;
    let entry = &index[name];
    let newest = entry.releases.last().filter(|it| it.hash != release.hash);
    Ok(match newest {
        _ if !entry.enabled => {
            format!("Installed {release}. It stays disabled until `belay plugin enable {name}`.")
        }
        Some(newest) => format!("Installed {release}. New sessions still get {newest}."),
        None if entry.releases.len() > 1 => {
            format!("Installed {release}. New sessions get it, and the others keep what they have.")
        }
        None => format!("Installed {release}."),
    })
}
