//! What became of a script's calls, in words for a model whose script did not finish.

use std::fmt;

use belay_protocol::ToolResult;

use crate::display::shorten;

const GROUP_BYTES: usize = 4000;
const TITLE_CHARS: usize = 100;

/// Grouped by tool and outcome, so that a thousand reads cannot crowd out one write.
#[derive(Clone, Debug, Default)]
pub struct Ledger(Vec<(String, Vec<String>)>);

impl Ledger {
    pub fn add(&mut self, tool: &str, title: &str, result: &ToolResult) {
        let outcome = match &result.code {
            Some(code) => code,
            None if result.card.failed => "ran and reported a failure",
            None => "done",
        };
        let (group, title) = (format!("{tool} ({outcome})"), shorten(title, TITLE_CHARS));
        match self.0.iter_mut().find(|(known, _)| *known == group) {
            Some((_, titles)) => titles.push(title),
            None => self.0.push((group, vec![title])),
        }
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|(_, titles)| titles.len()).sum()
    }
}

/// Lines to add to a message, or nothing if there was no call.
impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.is_empty() {
            write!(f, "\nThe script made these calls, and no others:")?;
        }
        for (group, titles) in &self.0 {
            let gap = format!(" … ({} in all) … ", titles.len());
            let titles = titles.join(" | ");
            write!(
                f,
                "\n- {group}: {}",
                crate::clip(&titles, GROUP_BYTES, &gap)
            )?;
        }
        Ok(())
    }
}
