//! Sets up Helix from the files in `editors/helix`.

mod health;
mod keys;
mod languages;

use anyhow::Result;

use super::toml_file::TomlFile;
use super::{Plan, belay_command, config_home};

macro_rules! shipped {
    ($path:literal) => {
        (
            $path,
            include_str!(concat!("../../../../editors/helix/", $path)),
        )
    };
}

const LANGUAGES: (&str, &str) = shipped!("languages.toml");
const CONFIG: (&str, &str) = shipped!("config.toml");
const QUERIES: [(&str, &str); 2] = [
    shipped!("runtime/queries/belay-chat/highlights.scm"),
    shipped!("runtime/queries/belay-chat/injections.scm"),
];

pub async fn add(plan: &mut Plan, asked_for: &[String]) -> Result<()> {
    let (folder, command) = (config_home()?.join("helix"), belay_command()?);
    let helix = health::Helix::find()?;
    let (mut warnings, mut menu) = (Vec::new(), None);
    let attach = |file: &mut _| languages::add(file, &helix, &command, asked_for, &mut warnings);
    plan.change(&folder.join(LANGUAGES.0), |old| TomlFile::edit(old, attach))
        .await?;
    let bind = |file: &mut _| {
        menu = keys::add(file, &mut warnings);
        Ok(())
    };
    plan.change(&folder.join(CONFIG.0), |old| TomlFile::edit(old, bind))
        .await?;
    for (path, query) in QUERIES {
        let fill = |old: &str| Ok(if old.is_empty() { query } else { old }.into());
        plan.change(&folder.join(path), fill).await?;
    }
    plan.warnings = warnings;
    plan.next
        .push("Restart Helix and open a file. `space a` lists belay's code actions.".into());
    plan.next.extend(menu.map(|key| {
        format!("After `space {key}`: i ask, c chat, Enter send, s steer, y approve, n reject, d diff, x cancel.")
    }));
    Ok(())
}

pub async fn undo(plan: &mut Plan) -> Result<()> {
    let folder = config_home()?.join("helix");
    let detach = |old: &str| TomlFile::edit(old, languages::undo);
    plan.change(&folder.join(LANGUAGES.0), detach).await?;
    let unbind = |old: &str| TomlFile::edit(old, keys::undo);
    plan.change(&folder.join(CONFIG.0), unbind).await?;
    for (path, query) in QUERIES {
        let empty = |old: &str| Ok(if old == query { "" } else { old }.into());
        plan.change(&folder.join(path), empty).await?;
    }
    Ok(())
}
