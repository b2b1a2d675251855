//! `belay config`: the tree as it would run.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use belay_kernel::{Report, Scope, Setting, State};
use belay_plugins::secrets;
use belay_seams::{Preset, SessionPlugins, Tool, ToolSource, Workspace};
use serde_json::{Value, json};

use crate::render::{Screen, style, text};

pub fn show(scope: &Scope, preset: Option<&str>, json: bool) -> Result<ExitCode> {
    let (session, view) = (scope.child(), scope.view());
    let sources = view.all::<dyn SessionPlugins>();
    let mut own = Vec::from_iter(sources.flat_map(|it| it.value.for_new_session()));
    let mut config = belay_kernel::Config::default();
    if let Some(name) = preset {
        let preset = Preset::named(&view, name)?;
        own.extend(preset.plugins.clone());
        config = preset.config.clone();
    }
    drop(session.apply(own, config)?);
    let mut plugins = scope.report()?;
    plugins.extend(session.report()?);
    let settings = plugins.iter_mut().flat_map(|plugin| &mut plugin.config);
    settings.for_each(|it| secrets::hide(&it.key, &mut it.value));

    let mut services = BTreeMap::<_, Vec<_>>::new();
    for plugin in plugins.iter().filter(|p| p.state == State::Running) {
        for service in plugin.provides {
            services.entry(*service).or_default().push(plugin.id);
        }
    }
    let view = session.view();
    let mut tools: BTreeMap<_, _> = view.all::<dyn Tool>().map(|t| (t.name, t.plugin)).collect();
    for source in view.all::<dyn ToolSource>() {
        let names = source.value.declared().into_iter();
        for name in names.filter(|name| !view.hides::<dyn Tool>(name)) {
            tools.entry(name).or_insert(source.plugin);
        }
    }
    let workspace = view.get::<Workspace>()?;
    let folders = [
        ("workspace", workspace.root.clone()),
        ("user file", crate::layers::user_file(&workspace)),
        ("data", workspace.state_dir()),
    ]
    .map(|(name, path)| (name, path.to_string_lossy().into_owned()));

    let mut screen = Screen::stdout();
    if json {
        let [(_, root), (_, file), (_, data)] = folders;
        screen.json(&json!({
            "workspace": root, "userFile": file, "data": data,
            "plugins": plugins, "services": services, "tools": tools,
        }));
    } else {
        table(&mut screen, "Paths", folders);
        screen.line(&[(style::BOLD, "Plugins")]);
        plugins.iter().for_each(|it| plugin(&mut screen, it));
        screen.line(&[]);
        let services = services.into_iter().map(|(name, by)| (name, by.join(", ")));
        table(&mut screen, "Services, and who provides them", services);
        let tools = tools.into_iter().map(|(name, by)| (name, by.to_owned()));
        table(&mut screen, "Tools, and who provides them", tools);
    }
    screen.finish()
}

fn table<'a>(screen: &mut Screen, title: &str, rows: impl IntoIterator<Item = (&'a str, String)>) {
    screen.line(&[(style::BOLD, title)]);
    for (name, value) in rows {
        screen.line(&[(style::PLAIN, &format!("  {name:<16} {value}"))]);
    }
    screen.line(&[]);
}

fn plugin(screen: &mut Screen, plugin: &Report) {
    let mut facts = plugin.version.to_owned();
    if plugin.state == State::Disabled {
        facts.push_str(", disabled");
    }
    if !plugin.needs.is_empty() {
        facts = format!("{facts}, needs {}", plugin.needs.join(", "));
    }
    let id = format!("  {:<16} ", plugin.id);
    screen.line(&[(style::ACCENT, &id), (style::DIM, &facts)]);
    for Setting { key, value, origin } in &plugin.config {
        let value = match value {
            Value::Null => "(not set)".into(),
            value => text::shorten(&value.to_string(), 200),
        };
        let source = match &origin.place {
            Some(place) => format!("  # {}: {place}", origin.layer),
            None => format!("  # {}", origin.layer),
        };
        let assignment = format!("    {key} = {value}");
        screen.line(&[(style::PLAIN, &assignment), (style::DIM, &source)]);
    }
}
