//! The tree's promises, on small plugins that write down what happens to them.

mod config;

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use parking_lot::Mutex;

use crate::*;

struct Db(String);
struct Cache;
struct Item(&'static str);

impl Seam for Db {
    const NAME: &str = "db";
}
impl Seam for Cache {
    const NAME: &str = "cache";
}
impl Seam for Item {
    const NAME: &str = "item";
}

struct Blank;

impl Plugin for Blank {
    const ID: &str = "blank";
    type Config = NoConfig;

    fn mount(&self, _: &mut Mount, _: NoConfig) -> Result<()> {
        Ok(())
    }
}

type Names = &'static [&'static str];

/// Makes plugins, and records `+id` when one mounts and `-id` when it is undone.
#[derive(Clone, Default)]
struct Trace(Arc<Mutex<Vec<String>>>);

impl Trace {
    fn take(&self) -> String {
        std::mem::take(&mut *self.0.lock()).join(" ")
    }

    fn on_undo(&self, cx: &mut Mount, name: &'static str) {
        let trace = self.clone();
        cx.on_undo(move || trace.0.lock().push(format!("-{name}")));
    }

    fn plugin(
        &self,
        (id, provides, needs): (&'static str, Names, Names),
        body: impl Fn(&mut Mount) -> Result<()> + Send + Sync + 'static,
    ) -> Spec {
        let trace = self.clone();
        let mount = Arc::new(move |cx: &mut Mount, _: &Config| {
            trace.0.lock().push(format!("+{id}"));
            trace.on_undo(cx, id);
            body(cx)
        });
        Spec {
            id,
            provides,
            needs,
            mount,
            ..Blank.into()
        }
    }

    fn plain(&self, id: &'static str, body: impl Fn(&mut Mount) + Send + Sync + 'static) -> Spec {
        self.plugin((id, &[], &[]), move |cx| {
            body(cx);
            Ok(())
        })
    }

    fn db(&self, id: &'static str) -> Spec {
        self.plugin((id, seams![Db], &[]), move |cx| {
            cx.provide(Arc::new(Db(id.into())));
            Ok(())
        })
    }

    fn wrapper(&self, id: &'static str) -> Spec {
        self.plugin((id, seams![Db], seams![Db]), move |cx| {
            cx.provide(Arc::new(Db(format!("{id}({})", cx.need::<Db>()?.0))));
            Ok(())
        })
    }

    /// Provides the cache, on top of the database.
    fn cache(&self) -> Spec {
        self.plugin(("lru", seams![Cache], seams![Db]), |cx| {
            cx.need::<Db>()?;
            cx.provide(Arc::new(Cache));
            Ok(())
        })
    }

    fn user(&self) -> Spec {
        self.plugin(("user", &[], seams![Cache]), |cx| {
            cx.need::<Cache>().map(drop)
        })
    }
}

async fn apply(scope: &Scope, specs: &[&Spec]) {
    let specs = specs.iter().copied().cloned().collect();
    scope.apply(specs, Config::default()).unwrap().await;
}

fn refusal(scope: &Scope, specs: Vec<Spec>) -> String {
    scope
        .apply(specs, Config::default())
        .err()
        .expect("the tree was accepted")
        .to_string()
}

fn db(scope: &Scope) -> String {
    scope.view().get::<Db>().unwrap().0.clone()
}

fn items(scope: &Scope) -> Vec<&'static str> {
    scope
        .view()
        .all::<Item>()
        .map(|item| item.value.0)
        .collect()
}

#[tokio::test]
async fn hooks_run_in_declared_order_whatever_the_load_order() {
    let hook = |id, order| Trace::default().plain(id, move |cx| cx.on(order, Arc::new(Item(id))));
    let hooks = [
        hook("a", Order::LATE),
        hook("c", Order::NORMAL),
        hook("b", Order::NORMAL),
        hook("z", Order::EARLY),
    ];
    let mut hooks: Vec<_> = hooks.iter().collect();
    for _ in 0..hooks.len() {
        hooks.rotate_left(1);
        let scope = Scope::default();
        apply(&scope, &hooks).await;
        assert_eq!(items(&scope), ["z", "b", "c", "a"]);
    }
}

#[test]
fn a_tree_that_cannot_stand_is_refused_by_name_before_anything_mounts() {
    let t = Trace::default();
    let circular = t.plugin(("disk", seams![Db], seams![Cache]), |_| Ok(()));
    for (specs, expected) in [
        (vec![t.cache()], "plugin `lru` needs the service `db`"),
        (
            vec![t.wrapper("zip")],
            "plugin `zip` needs the service `db`",
        ),
        (
            vec![t.user(), t.cache(), circular],
            "cycle: lru -> disk -> lru",
        ),
        (
            vec![t.db("disk"), t.db("ram")],
            "`disk` and `ram` both provide the service `db`",
        ),
    ] {
        let error = refusal(&Scope::default(), specs);
        assert!(error.contains(expected), "{error}");
        assert_eq!(t.take(), "");
    }
}

#[tokio::test]
async fn wrappers_stack_by_id_between_the_provider_and_its_users() {
    let (t, scope) = (Trace::default(), Scope::default());
    let (cache, zip, log, disk) = (t.cache(), t.wrapper("zip"), t.wrapper("log"), t.db("disk"));
    apply(&scope, &[&cache, &zip, &log, &disk]).await;
    assert_eq!(
        (db(&scope), t.take()),
        ("zip(log(disk))".into(), "+disk +log +zip +lru".into())
    );

    apply(&scope, &[&cache, &zip, &disk]).await;
    assert_eq!(
        (db(&scope), t.take()),
        ("zip(disk)".into(), "+zip +lru -lru -zip -log".into())
    );
}

#[tokio::test]
async fn replacing_a_provider_reloads_its_dependents_and_nothing_else() {
    let (t, scope) = (Trace::default(), Scope::default());
    let (user, cache, other) = (t.user(), t.cache(), t.plain("other", |_| {}));
    apply(&scope, &[&user, &cache, &other, &t.db("disk")]).await;
    assert_eq!(t.take(), "+disk +lru +user +other");

    apply(&scope, &[&user, &cache, &other, &t.db("ram")]).await;
    assert_eq!(t.take(), "+ram +lru +user -user -lru -disk");
    assert_eq!(db(&scope), "ram");
}

#[tokio::test]
async fn a_declared_order_puts_a_wrapper_outside_whatever_its_id() {
    let (t, scope) = (Trace::default(), Scope::default());
    let log = Spec {
        wraps: Order::EARLY,
        ..t.wrapper("log")
    };
    apply(&scope, &[&log, &t.wrapper("zip"), &t.db("disk")]).await;
    assert_eq!(db(&scope), "log(zip(disk))");
}

#[tokio::test]
async fn replacing_a_provider_reloads_its_dependents_in_inner_scopes() {
    let (t, root) = (Trace::default(), Scope::default());
    apply(&root, &[&t.db("disk")]).await;
    let session = root.child();
    let subagent = session.child();
    apply(&session, &[&t.wrapper("zip"), &t.plain("other", |_| {})]).await;
    apply(&subagent, &[&t.wrapper("log")]).await;
    t.take();

    apply(&root, &[&t.db("ram")]).await;
    assert_eq!(t.take(), "+ram +zip +log -log -zip -disk");
    assert_eq!(db(&subagent), "log(zip(ram))");
}

#[tokio::test]
async fn a_plugin_that_cannot_reload_refuses_a_change_of_its_config() {
    let (t, scope) = (Trace::default(), Scope::default());
    let disk = Spec {
        reloads: false,
        ..t.db("disk")
    };
    apply(&scope, &[&disk]).await;
    let mut config = Config::default();
    config.assign("--set", "disk.enabled=false").unwrap();
    let error = scope.reconfigure(config).err().unwrap().to_string();
    assert_eq!(error, "--set: `disk`: restart belay to change this");
    assert_eq!(db(&scope), "disk");
}

#[tokio::test]
async fn a_failed_apply_takes_itself_back_and_keeps_the_last_good_tree() {
    let (t, scope) = (Trace::default(), Scope::default());
    apply(&scope, &[&t.db("disk")]).await;
    t.take();

    let broken = t.plugin(("broken", &[], seams![Cache]), |cx| Err(cx.fail("no luck")));
    let error = refusal(&scope, vec![t.db("ram"), t.cache(), broken]);
    assert_eq!(error, "plugin `broken` failed: no luck");
    assert_eq!(t.take(), "+ram +lru +broken -broken -lru -ram");
    assert_eq!(db(&scope), "disk");
    assert!(scope.view().get::<Cache>().is_err());
}

#[tokio::test]
async fn unloading_waits_for_work_in_flight_while_new_work_gets_the_new_plugin() {
    let (t, scope) = (Trace::default(), Scope::default());
    apply(&scope, &[&t.db("disk")]).await;
    let (busy, idle) = (scope.child(), scope.child());
    let in_flight = busy.view();

    let mut drained = pin!(scope.apply(vec![t.db("ram")], Config::default()).unwrap());
    assert!(
        drained
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
            .is_pending()
    );
    assert_eq!(t.take(), "+disk +ram");
    assert_eq!(in_flight.get::<Db>().unwrap().0, "disk");
    assert_eq!(db(&idle), "ram");
    let states = || -> Vec<_> {
        scope
            .report()
            .unwrap()
            .iter()
            .map(|r| (r.id, r.state))
            .collect()
    };
    assert_eq!(
        states(),
        [("ram", State::Running), ("disk", State::Draining)]
    );

    drop(in_flight);
    drained.await;
    assert_eq!(t.take(), "-disk");
    assert_eq!(states(), [("ram", State::Running)]);
}

#[tokio::test]
async fn effects_are_undone_last_first_whether_a_scope_is_cleared_or_dropped() {
    for clear in [true, false] {
        let (t, scope) = (Trace::default(), Scope::default());
        let inner = t.clone();
        let steps = t.plain("steps", move |cx| {
            ["1", "2"].into_iter().for_each(|n| inner.on_undo(cx, n))
        });
        apply(&scope, &[&t.cache(), &t.db("disk"), &steps]).await;
        t.take();
        if clear {
            scope.clear().await;
        } else {
            drop(scope);
        }
        assert_eq!(t.take(), "-2 -1 -steps -lru -disk");
    }
}

#[tokio::test]
async fn an_inner_scope_hides_replaces_and_adds_for_itself_and_below() {
    let (t, root) = (Trace::default(), Scope::default());
    let tools = t.plain("tools", |cx| {
        for name in ["bash", "read", "write"] {
            cx.add(name, Arc::new(Item(name)));
        }
    });
    let preset = t.plain("preset", |cx| {
        cx.hide::<Item>(|name| name == "bash");
        cx.add("write", Arc::new(Item("careful write")));
        cx.add("ask", Arc::new(Item("ask")));
    });
    apply(&root, &[&tools, &t.db("disk")]).await;
    let (session, sibling) = (root.child(), root.child());
    let subagent = session.child();
    apply(&session, &[&preset, &t.wrapper("zip")]).await;

    for scope in [&session, &subagent] {
        assert_eq!(items(scope), ["ask", "read", "careful write"]);
        assert_eq!(db(scope), "zip(disk)");
    }
    session.clear().await;
    for scope in [&root, &sibling, &session, &subagent] {
        assert_eq!(items(scope), ["bash", "read", "write"]);
        assert_eq!(db(scope), "disk");
    }
}

#[tokio::test]
async fn a_thousand_loads_and_unloads_leave_nothing_behind() {
    let (t, scope) = (Trace::default(), Scope::default());
    let (hook, service) = (Arc::new(Item("hook")), Arc::new(Cache));
    let (own_hook, own_service) = (hook.clone(), service.clone());
    let busy = t.plugin(("busy", seams![Cache], seams![Db]), move |cx| {
        let held = (own_hook.clone(), cx.need::<Db>()?);
        cx.provide(own_service.clone());
        cx.on(Order::NORMAL, own_hook.clone());
        cx.spawn(async move {
            let _held = held;
            std::future::pending().await
        });
        Ok(())
    });
    let (disk, session) = (t.db("disk"), scope.child());
    apply(&scope, &[&disk]).await;
    let db = scope.view().get::<Db>().unwrap();
    let counts = || {
        [
            Arc::strong_count(&hook),
            Arc::strong_count(&service),
            Arc::strong_count(&db),
        ]
    };
    let before = counts();
    t.take();

    for _ in 0..1000 {
        apply(&scope, &[&disk, &busy]).await;
        assert_eq!(items(&session), ["hook"]);
        tokio::task::yield_now().await;
        apply(&scope, &[&disk]).await;
        assert_eq!(t.take(), "+busy -busy");
    }
    // An aborted task ends when the runtime next reaches it.
    tokio::task::yield_now().await;
    assert_eq!(
        tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks(),
        0
    );
    assert_eq!(counts(), before);
    assert!(items(&session).is_empty() && session.view().get::<Cache>().is_err());
    assert_eq!(scope.report().unwrap().len(), 1);
}
