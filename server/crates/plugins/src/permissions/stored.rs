//! Where rules live: those for a session in its log, and those for always in a file outside the workspace.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use belay_protocol::{Body, Decision, Event, Seq};
use belay_seams::{Fold, Rules};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct SessionRules {
    offered: HashMap<Seq, Vec<String>>,
    pub allowed: Vec<String>,
}

impl Fold for SessionRules {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::ApprovalAsked(asked) => _ = self.offered.insert(event.seq, asked.rules.clone()),
            Body::ApprovalDecided(decided) => {
                let offered = self.offered.remove(&decided.id);
                self.allowed.extend(
                    offered
                        .filter(|_| decided.decision == Decision::Session)
                        .into_iter()
                        .flatten(),
                );
            }
            _ => {}
        }
    }
}

/// A file with a rule on each line.
pub struct StoredRules(pub PathBuf);

impl Rules for StoredRules {
    fn list(&self) -> io::Result<Vec<String>> {
        let bytes = match fs::read(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        Ok(text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .map(String::from)
            .collect())
    }

    fn update(&self, change: &mut dyn FnMut(&mut Vec<String>)) -> io::Result<()> {
        let folder = self.0.parent().unwrap_or(&self.0);
        fs::create_dir_all(folder)?;
        let lock = File::open(folder)?;
        lock.lock()?;
        let mut rules = self.list()?;
        change(&mut rules);
        rules.sort();
        rules.dedup();
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        rules.iter().try_for_each(|rule| writeln!(file, "{rule}"))?;
        file.as_file().sync_data()?;
        file.persist(&self.0)?;
        lock.unlock()
    }
}
