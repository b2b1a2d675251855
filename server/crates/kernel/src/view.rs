//! An immutable snapshot of what a scope's plugins have registered.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::sync::watch;

use crate::{Error, Result};

/// A type, usually `dyn Trait`, under which plugins register a service, a hook or an item.
pub trait Seam: Send + Sync + 'static {
    const NAME: &'static str;
}

/// A hook's or item's place among its kind. Ties go by name, never by load order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Order(pub i32);

impl Order {
    pub const EARLY: Self = Self(-100);
    pub const NORMAL: Self = Self(0);
    pub const LATE: Self = Self(100);
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub seam: TypeId,
    pub plugin: &'static str,
    /// Empty for a service.
    pub name: Arc<str>,
    pub order: Order,
    /// An `Arc<S>`.
    pub value: Arc<dyn Any + Send + Sync>,
}

type Hidden = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Change {
    /// Takes the place of an entry with the same name.
    Add(Entry),
    Hide(TypeId, Hidden),
}

/// While one exists, its plugin is not undone.
pub(crate) type Lease = watch::Receiver<()>;

#[derive(Clone, Default)]
pub(crate) struct Table {
    entries: HashMap<TypeId, Vec<Entry>>,
    hidden: Vec<(TypeId, Hidden)>,
    leases: Vec<Lease>,
    generation: u64,
}

impl Table {
    pub fn apply(&mut self, changes: &[Change], lease: Lease) {
        self.leases.push(lease);
        for change in changes {
            match change {
                Change::Add(entry) => {
                    let list = self.entries.entry(entry.seam).or_default();
                    list.retain(|other| other.name != entry.name);
                    let key = (entry.order, &entry.name);
                    let at = list.partition_point(|other| (other.order, &other.name) < key);
                    list.insert(at, entry.clone());
                }
                Change::Hide(seam, hidden) => {
                    let list = self.entries.entry(*seam).or_default();
                    list.retain(|entry| !hidden(&entry.name));
                    self.hidden.push((*seam, hidden.clone()));
                }
            }
        }
    }

    pub fn hides(&self, seam: TypeId, name: &str) -> bool {
        self.hidden
            .iter()
            .any(|(of, hidden)| *of == seam && hidden(name))
    }

    pub fn all<S: Seam + ?Sized>(&self) -> impl Iterator<Item = Registered<'_, S>> {
        let entries = self.entries.get(&TypeId::of::<S>()).into_iter().flatten();
        entries.filter_map(|entry| {
            let value = entry.value.downcast_ref()?;
            Some(Registered {
                plugin: entry.plugin,
                name: &entry.name,
                value,
            })
        })
    }

    pub fn get<S: Seam + ?Sized>(&self) -> Result<Arc<S>> {
        let service = self.all::<S>().next().ok_or(Error::Missing(S::NAME))?;
        Ok(service.value.clone())
    }
}

pub struct Registered<'a, S: ?Sized> {
    pub plugin: &'static str,
    pub name: &'a str,
    pub value: &'a Arc<S>,
}

/// Hold one for the length of a piece of work, such as a step, and no longer: unloading waits for it.
#[derive(Clone, Default)]
pub struct View(pub(crate) Arc<Table>);

impl View {
    pub(crate) fn new(mut table: Table) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(1);
        table.generation = MADE.fetch_add(1, Relaxed);
        Self(Arc::new(table))
    }

    /// Differs between two views of a scope if the tree has changed between them.
    pub fn generation(&self) -> u64 {
        self.0.generation
    }

    /// The service behind a seam.
    pub fn get<S: Seam + ?Sized>(&self) -> Result<Arc<S>> {
        self.0.get()
    }

    /// The hooks or items of a seam, in their declared order.
    pub fn all<S: Seam + ?Sized>(&self) -> impl Iterator<Item = Registered<'_, S>> {
        self.0.all()
    }

    /// Whether a plugin hides this name, for items that are not registered but found at run time.
    pub fn hides<S: Seam + ?Sized>(&self, name: &str) -> bool {
        self.0.hides(TypeId::of::<S>(), name)
    }

    pub fn named<S: Seam + ?Sized>(&self, name: &str) -> Option<Arc<S>> {
        self.all::<S>()
            .find(|item| item.name == name)
            .map(|item| item.value.clone())
    }
}
