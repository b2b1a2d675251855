//! `belay revert`: takes back what a session did to files, and names what had to stay.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use belay_kernel::View;
use belay_seams::{Agents, Rewind, Store, Stretch, Workspace};

use crate::args::Revert;
use crate::exit::FAILED;
use crate::render::{Screen, style, text};

pub async fn revert(view: &View, args: Revert) -> Result<ExitCode> {
    let id = view.get::<dyn Store>()?.resolve(&args.session)?;
    let stretch = match (args.step, args.turn) {
        (Some(step), _) => Stretch::Step(step),
        (_, Some(turn)) => Stretch::Turn(turn),
        _ if args.undo => Stretch::LastRevert,
        _ => Stretch::After(args.to.unwrap_or(0)),
    };
    let rewind = view.get::<dyn Rewind>()?;
    let decided = rewind
        .take_back(&id, stretch, args.doubtful, args.reason)
        .await;
    view.get::<dyn Agents>()?.shutdown().await;
    let (decided, workspace) = (decided?, view.get::<Workspace>()?);

    let mut screen = Screen::stdout();
    let verb = if args.undo { "Restored " } else { "Reverted " };
    for path in &decided.files {
        screen.line(&[(style::DIM, verb), (style::PLAIN, &workspace.display(path))]);
    }
    if decided.files.is_empty() && decided.left.is_empty() {
        let nothing = match args.undo {
            true => "There is nothing to bring back; only the latest revert can be undone.",
            false => "There is nothing to take back.",
        };
        screen.line(&[(style::DIM, nothing)]);
    } else if !decided.files.is_empty() && !args.undo && screen.is_terminal() {
        let hint = format!("`belay revert {id} --undo` brings that back.");
        screen.line(&[(style::DIM, &hint)]);
    }
    let status = screen.finish()?;
    for left in &decided.left {
        writeln!(io::stderr(), "belay: {}", text::line(left))?;
    }
    Ok(if decided.left.is_empty() {
        status
    } else {
        FAILED.into()
    })
}
