//! What a plugin declares.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Config, Mount, Order, Result};

/// The names of the given seams, for [`Plugin::PROVIDES`] and [`Plugin::NEEDS`].
#[macro_export]
macro_rules! seams {
    ($($seam:ty),*) => { &[$(<$seam as $crate::Seam>::NAME),*] };
}

/// The value of a plugin holds what its profile hands it, such as a folder; most are unit structs.
pub trait Plugin: Send + Sync + 'static {
    /// Also the name of the plugin's config table.
    const ID: &str;
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const PROVIDES: &[&str] = &[];
    /// These mount first, and this plugin reloads when one of their providers does.
    const NEEDS: &[&str] = &[];
    /// Its place among the wrappers of a service: the earliest is the outermost. Ties go by id.
    const WRAPS: Order = Order::NORMAL;
    /// False if others hold on to its state, so that it cannot be reconfigured while it runs.
    const RELOADS: bool = true;
    /// Give it `#[serde(default, deny_unknown_fields)]`.
    type Config: Serialize + DeserializeOwned + JsonSchema;

    /// Registers the plugin's effects. It runs before the first request, so it should do no I/O.
    fn mount(&self, cx: &mut Mount, config: Self::Config) -> Result<()>;
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoConfig {}

type MountFn = dyn Fn(&mut Mount, &Config) -> Result<()> + Send + Sync;

/// A plugin with its types erased, as a profile lists it.
#[derive(Clone)]
pub struct Spec {
    pub id: &'static str,
    pub version: &'static str,
    pub provides: &'static [&'static str],
    pub needs: &'static [&'static str],
    pub(crate) wraps: Order,
    pub(crate) reloads: bool,
    pub(crate) schema: fn() -> schemars::Schema,
    /// The plugin's config with defaults filled in.
    pub(crate) effective: fn(&Config) -> Result<Value>,
    pub(crate) mount: Arc<MountFn>,
}

impl Spec {
    /// Gives a plugin that has no config an id and a version that are known only at run time.
    pub fn called(self, id: &str, version: &str) -> Self {
        /// Each distinct text is kept for good, and there are only as many as the user installs.
        static KEPT: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut kept = KEPT.lock();
        let [id, version] = [id, version].map(|text| {
            let text = kept
                .get(text)
                .copied()
                .unwrap_or_else(|| text.to_owned().leak());
            kept.insert(text);
            text
        });
        Self {
            id,
            version,
            ..self
        }
    }
}

/// Specs are equal if they are copies of one value.
impl PartialEq for Spec {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.mount, &other.mount)
    }
}

impl<P: Plugin> From<P> for Spec {
    fn from(plugin: P) -> Self {
        Self {
            id: P::ID,
            version: P::VERSION,
            provides: P::PROVIDES,
            needs: P::NEEDS,
            wraps: P::WRAPS,
            reloads: P::RELOADS,
            schema: || {
                let settings = SchemaSettings::default().with(|it| it.inline_subschemas = true);
                settings
                    .into_generator()
                    .into_root_schema_for::<P::Config>()
            },
            effective: |config| {
                let typed: P::Config = config.typed(P::ID)?;
                Ok(serde_json::to_value(typed).unwrap_or_default())
            },
            mount: Arc::new(move |cx, config| plugin.mount(cx, config.typed(P::ID)?)),
        }
    }
}
