//! `belay rules`: lists and removes what the user has allowed for always.

use std::process::ExitCode;

use anyhow::Result;
use belay_kernel::View;
use belay_seams::Rules;

use crate::exit::usage;
use crate::render::{Screen, style};

pub fn rules(view: &View, remove: Option<&str>) -> Result<ExitCode> {
    let stored = view.get::<dyn Rules>()?;
    let mut numbered = (1..)
        .map(|number: usize| number.to_string())
        .zip(stored.list()?)
        .peekable();
    let mut screen = Screen::stdout();
    if let Some(name) = remove {
        let unknown = || {
            usage(format!(
                "there is no rule `{name}`; `belay rules` lists them"
            ))
        };
        let (_, rule) = numbered
            .find(|(number, rule)| number == name || rule == name)
            .ok_or_else(unknown)?;
        stored.update(&mut |rules| rules.retain(|other| *other != rule))?;
        screen.line(&[(style::DIM, "Removed: "), (style::PLAIN, &rule)]);
    } else if numbered.peek().is_none() {
        eprintln!("Nothing is allowed for always in this workspace.");
    } else {
        for (number, rule) in numbered {
            screen.line(&[
                (style::DIM, &format!("{number:>3}  ")),
                (style::PLAIN, &rule),
            ]);
        }
    }
    screen.finish()
}
