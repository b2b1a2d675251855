//! What a plugin can do while it mounts. Each of these is an effect, undone when it unloads.

use std::any::TypeId;
use std::fmt::Display;
use std::sync::Arc;

use crate::view::{Change, Entry, Table};
use crate::{Error, Order, Result, Scope, Seam};

/// Undoes its effects, last first, when it is dropped.
#[derive(Default)]
pub(crate) struct Effects {
    pub changes: Vec<Change>,
    undos: Vec<Box<dyn FnOnce() + Send>>,
}

impl Drop for Effects {
    fn drop(&mut self) {
        self.undos.drain(..).rev().for_each(|undo| undo());
    }
}

pub struct Mount<'a> {
    pub(crate) plugin: &'static str,
    pub(crate) scope: &'a Scope,
    pub(crate) table: &'a Table,
    pub(crate) effects: Effects,
}

impl Mount<'_> {
    /// A service listed in [`Plugin::NEEDS`](crate::Plugin::NEEDS). Look one up in the caller's
    /// view instead when an inner scope may replace it or another plugin may wrap it.
    pub fn need<S: Seam + ?Sized>(&self) -> Result<Arc<S>> {
        self.table.get()
    }

    /// Provides a service. A plugin that also needs the same seam wraps its provider.
    pub fn provide<S: Seam + ?Sized>(&mut self, service: Arc<S>) {
        self.add_at("", Order::NORMAL, service);
    }

    /// Registers a hook under this plugin's id.
    pub fn on<S: Seam + ?Sized>(&mut self, order: Order, hook: Arc<S>) {
        self.add_at(self.plugin, order, hook);
    }

    /// Registers a named item, such as a tool. It replaces an outer scope's item of that name.
    pub fn add<S: Seam + ?Sized>(&mut self, name: &str, item: Arc<S>) {
        self.add_at(name, Order::NORMAL, item);
    }

    pub fn add_at<S: Seam + ?Sized>(&mut self, name: &str, order: Order, item: Arc<S>) {
        let (seam, plugin) = (TypeId::of::<S>(), self.plugin);
        let entry = Entry {
            seam,
            plugin,
            name: name.into(),
            order,
            value: Arc::new(item),
        };
        self.effects.changes.push(Change::Add(entry));
    }

    /// Hides the items of outer scopes whose names match.
    pub fn hide<S: Seam + ?Sized>(
        &mut self,
        hidden: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) {
        self.effects
            .changes
            .push(Change::Hide(TypeId::of::<S>(), Arc::new(hidden)));
    }

    pub fn on_undo(&mut self, undo: impl FnOnce() + Send + 'static) {
        self.effects.undos.push(Box::new(undo));
    }

    /// Runs a task until the plugin unloads.
    pub fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        let task = tokio::spawn(task);
        self.on_undo(move || task.abort());
    }

    /// The scope that this plugin mounts in, to make inner scopes from.
    pub fn scope(&self) -> Scope {
        self.scope.clone()
    }

    pub fn fail(&self, reason: impl Display) -> Error {
        Error::Failed {
            plugin: self.plugin.into(),
            reason: reason.to_string(),
        }
    }
}
