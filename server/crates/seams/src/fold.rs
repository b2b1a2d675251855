//! A plugin's state as a fold over events, and what a session needs to build, save and restore one.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

use belay_protocol::Event;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

seam!(FoldSpec => "fold");

/// State that a plugin derives from the log, and so has again after a restart.
pub trait Fold: Any + Send {
    fn apply(&mut self, event: &Event);
}

/// Register one for each [`Fold`], and it is built in the same pass that opens a session.
/// Snapshots keep it as JSON, so it derives `Serialize` and `Deserialize`, and its maps have text or
/// numbers for keys.
#[derive(Clone, Copy)]
pub struct FoldSpec {
    pub(crate) id: TypeId,
    pub(crate) name: &'static str,
    pub(crate) new: fn() -> Box<dyn Fold>,
    pub(crate) save: fn(&dyn Any) -> Option<Box<RawValue>>,
    pub(crate) restore: fn(&str) -> Option<Box<dyn Fold>>,
}

impl FoldSpec {
    pub fn of<F: Fold + Default + Serialize + DeserializeOwned>() -> Arc<Self> {
        Arc::new(Self {
            id: TypeId::of::<F>(),
            name: std::any::type_name::<F>(),
            new: || Box::new(F::default()),
            save: |fold| to_raw_value(fold.downcast_ref::<F>()?).ok(),
            restore: |json| Some(Box::new(serde_json::from_str::<F>(json).ok()?)),
        })
    }
}

pub(crate) type Folds = HashMap<TypeId, Box<dyn Fold>>;
