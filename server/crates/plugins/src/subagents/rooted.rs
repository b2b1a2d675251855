//! The scope in which a private copy is the workspace.

use std::sync::Arc;

use belay_kernel::{Config, Mount, NoConfig, Origin, Plugin, Scope, Spec, State, seams};
use belay_seams::*;

/// These keep the workspace's root, and so mount again for the copy's.
const ROOTED: [&str; 5] = [
    "checks",
    "instructions",
    "local-fs",
    "skill-folders",
    "symbol-index",
];

/// A scope inside `parent`, with `copy` for its workspace. `top` is the real workspace's.
pub fn mount(copy: Workspace, top: &Scope, parent: &Scope) -> belay_kernel::Result<Scope> {
    let (all, settings) = top.plugins();
    let mut specs = vec![Spec::from(InCopy(copy))];
    let mut config = Config::default();
    for plugin in top.report()? {
        if plugin.state == State::Running && ROOTED.contains(&plugin.id) {
            specs.extend(all.iter().find(|it| it.id == plugin.id).cloned());
            let table = serde_json::json!({plugin.id: settings.table(plugin.id)});
            config.merge(
                table,
                Origin {
                    layer: "the workspace's settings",
                    place: None,
                },
            );
        }
    }
    let scope = parent.child();
    drop(scope.apply(specs, config)?);
    Ok(scope)
}

/// Makes the copy the workspace, and takes away what watches or serves the real one.
struct InCopy(Workspace);

impl Plugin for InCopy {
    const ID: &str = "private-copy";
    const PROVIDES: &[&str] = seams![Workspace];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> belay_kernel::Result<()> {
        cx.provide(Arc::new(self.0.clone()));
        cx.hide::<dyn Execute>(|it| it == "shell-changes");
        cx.hide::<dyn Interrupted>(|it| it == "shell-changes");
        cx.hide::<dyn Diagnoser>(|_| true);
        cx.add::<dyn ToolGate>("lsp", Arc::new(Closed));
        Ok(())
    }
}

struct Closed;

#[async_trait]
impl ToolGate for Closed {
    async fn is_open(&self, _: &StepContext) -> bool {
        false
    }
}
