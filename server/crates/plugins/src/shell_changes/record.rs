//! Decides whose each change in a command's window is, and logs those that may be the command's.
//!
//! What the editor and the log say of a file outranks what `origin` makes of the command.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use belay_protocol::{Body, FsWrite};
use belay_seams::*;

use super::copies::{Copies, Version};
use super::origin::{Known, Origin};
use super::{Fallible, Tracker, Window, unrecorded};

/// The most files of one command that are logged.
const MAX_CHANGES: usize = 20_000;
/// How far the times of files may lag behind the clock.
const TICK: Duration = Duration::from_millis(20);

pub fn record(
    cx: &CallContext,
    tracker: &Tracker,
    window: &Window,
    known: &Known,
    copies: &mut Copies,
) -> Fallible<()> {
    let changes = window
        .changes
        .iter()
        .map(|(path, sides)| (path, sides, known.origin(&tracker.workspace.root, path)));
    let changes = Vec::from_iter(changes.filter(|it| it.2 != Origin::User));
    if changes.len() > MAX_CHANGES {
        return Err(format!("it changed more than {MAX_CHANGES} files").into());
    }
    let store = cx.get::<dyn Store>()?;
    let documents = cx.view.get::<dyn Documents>().ok();
    let elapsed = window.start.elapsed().unwrap_or_default();
    let began = Instant::now().checked_sub(elapsed);
    let seen = matches!(known, Known::Seen(_));
    let (mut writes, mut unkept, mut lost) = (Vec::new(), Vec::new(), false);
    for (path, [old, new], origin) in changes {
        let mut read = |side: &Option<Version>| match side {
            Some(version) => copies.read(version).map(Some),
            None => Some(None),
        };
        let (Some(before), Some(after)) = (read(old), read(new)) else {
            unkept.push(path);
            lost |= old.as_ref().is_some_and(|it| it.regular && !it.is_kept())
                && new.as_ref().is_none_or(|it| it.is_kept() || !it.regular);
            continue;
        };
        let [mode_before, mode_after] = [old, new].map(|side| side.as_ref().map(|it| it.mode));
        if before == after && mode_before == mode_after {
            continue;
        }
        let now = after.as_deref().map(hash);
        let saved = documents.as_ref().and_then(|it| it.last_save(path));
        let saved = saved
            .filter(|(at, _)| Some(*at) >= began)
            .map(|(_, hash)| hash);
        let witnessed = seen && origin == Origin::Agent;
        // A witness would have noticed another call's write, unless that came just before the
        // command did. Asking grows with the file's history.
        let logged = match witnessed && !window.shared {
            true => None,
            false => logged_meanwhile(cx, &*store, path, window.start)?,
        };
        let others = [saved, logged];
        if others.iter().flatten().any(|left| *left == now) {
            continue;
        }
        let doubtful = origin == Origin::Doubtful || window.shared && !witnessed
            || others.iter().any(Option::is_some)
            // The report of a save may still be on its way.
            || !seen && before != after && documents.as_ref().is_some_and(|it| it.in_step(path));
        let mut write = Change {
            path: path.clone(),
            before,
            after,
        }
        .stored(&*store)?;
        if mode_before != mode_after {
            (write.mode_before, write.mode_after) = (mode_before, mode_after);
        }
        writes.push((FsWrite { doubtful, ..write }, origin));
    }
    copies.rest();

    // An old file that comes from where nothing is tracked may be the user's only copy.
    let sources: HashSet<_> = writes.iter().filter_map(|it| it.0.before.clone()).collect();
    for (mut write, origin) in writes {
        // So may whatever a command wrote that also did away with a file that cannot come back.
        write.doubtful |= lost && write.after.is_some();
        write.doubtful |=
            origin == Origin::Moved && write.after.as_ref().is_some_and(|it| !sources.contains(it));
        if let (None, Some(after)) = (&write.before, &write.after)
            && !sources.contains(after)
        {
            let born = Path::new(&write.path)
                .symlink_metadata()
                .and_then(|it| it.created().or(it.modified()));
            write.doubtful |= born.is_ok_and(|born| born + TICK < window.start);
        }
        cx.session.stage(Draft::under(cx.seq, write));
    }
    if let Some(first) = unkept.first() {
        let name = tracker.workspace.display(first);
        let more = match unkept.len() - 1 {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let limit = tracker.config.max_file_kb;
        unrecorded(
            cx,
            format!(
                "The change to {name}{more} cannot be reverted: belay keeps no links, and no files that are over {limit} KB, unreadable or not named in UTF-8."
            ),
        );
    }
    Ok(())
}

/// The hash that another call or a revert, in any session, has left the file with since `start`.
fn logged_meanwhile(
    cx: &CallContext,
    store: &dyn Store,
    path: &Path,
    start: SystemTime,
) -> Fallible<Option<Option<String>>> {
    let start = start.duration_since(UNIX_EPOCH)?.as_millis() as u64;
    for record in store.unreviewed(&path.to_string_lossy())?.iter().rev() {
        let earlier = record.session == *cx.session.id() && record.seq < cx.seq;
        let event = store.event(&record.session, record.seq)?;
        match event
            .filter(|it| !earlier && it.time >= start)
            .map(|it| it.body)
        {
            Some(Body::FsWrite(write)) => return Ok(Some(write.after)),
            Some(_) => {}
            None => break,
        }
    }
    Ok(None)
}
