//! Evidence of which files a command itself wrote, on its way from the tool that ran the command to
//! the plugin that records changes.

use std::collections::{BTreeMap, HashMap};

use belay_protocol::Seq;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// What a program and its children wrote, made, renamed or removed below its folder.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Touched {
    /// By absolute path, with links resolved.
    pub paths: BTreeMap<String, Touch>,
    /// It may have touched other paths too.
    pub partial: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Touch {
    Alone,
    /// Another program may have written the file too.
    Contested,
    /// The old or the new name of a renamed folder.
    Folder,
}

/// A [`Session::local`](crate::Session::local), by `tool/call`.
#[derive(Default)]
pub struct Evidence(Mutex<HashMap<Seq, Option<Touched>>>);

impl Evidence {
    pub fn ask(&self, call: Seq) {
        self.0.lock().insert(call, None);
    }

    pub fn is_asked(&self, call: Seq) -> bool {
        self.0.lock().contains_key(&call)
    }

    pub fn give(&self, call: Seq, touched: Option<Touched>) {
        self.0.lock().entry(call).and_modify(|it| *it = touched);
    }

    pub fn take(&self, call: Seq) -> Option<Touched> {
        self.0.lock().remove(&call).flatten()
    }
}
