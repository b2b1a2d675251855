//! Whose a change is, by what is known of the command during which it came.

use std::path::Path;
use std::time::Duration;

use belay_seams::{Touch, Touched};

/// A command that ends this soon may be taken to have changed the files that it names.
const BRIEF: Duration = Duration::from_secs(1);

pub enum Known {
    /// The worker saw what the command wrote.
    Seen(Touched),
    /// Only its text, and how long it ran.
    Timed {
        text: String,
        took: Duration,
        sure: Duration,
    },
    /// belay was killed while it ran.
    Nothing,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Agent,
    /// The agent's if its content came from a file that the command removed.
    Moved,
    Doubtful,
    User,
}

impl Known {
    pub fn origin(&self, root: &Path, path: &Path) -> Origin {
        match self {
            Self::Seen(Touched { paths, partial }) => {
                let touch = |path: &Path| paths.get(path.to_str()?).copied();
                match touch(path) {
                    Some(Touch::Alone) => Origin::Agent,
                    Some(_) => Origin::Doubtful,
                    None if path.ancestors().any(|it| touch(it) == Some(Touch::Folder)) => {
                        Origin::Moved
                    }
                    // The witness cannot report a name that is not UTF-8.
                    None if *partial || path.to_str().is_none() => Origin::Doubtful,
                    None => Origin::User,
                }
            }
            Self::Timed { text, took, sure } => {
                let apart = |it: char| it.is_whitespace() || "'\"<>|&;()=".contains(it);
                let named = || text.split(apart).any(|word| root.join(word) == path);
                match took <= sure || *took <= BRIEF && named() {
                    true => Origin::Agent,
                    false => Origin::Doubtful,
                }
            }
            Self::Nothing => Origin::Doubtful,
        }
    }
}
