//! Presets: a model, a prompt, tools and a mode, chosen together for one session. `minimal` is
//! built in, with four tools, for small models and small bills.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result};
use belay_protocol::RequestHeader;
use belay_seams::*;
use belay_session::NO_PRESET;
use globset::{Glob, GlobMatcher};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::events;
use crate::permissions::Mode;
use crate::tools::Presentation;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// What it is for, shown where a preset is chosen.
    description: Option<String>,
    /// The model that its sessions begin with, named as for `/model`.
    model: Option<String>,
    /// Added to the system prompt.
    prompt: Option<String>,
    /// The only tools to offer. `*` stands for any part of a name.
    tools: Option<Vec<Pattern>>,
    /// The permission mode that its sessions begin in.
    mode: Option<Mode>,
    /// The machine that its sessions work on, with the keys of `[remote]`.
    remote: Option<crate::remote::Config>,
    /// How its sessions call tools, as for `tools.presentation`.
    presentation: Option<Presentation>,
}

/// Parsed with the config, so that a bad one is reported with its file and line.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", inline)]
struct Pattern(Glob);

impl TryFrom<String> for Pattern {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Glob::new(&text).map(Self)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.to_string()
    }
}

pub struct Presets;

impl Plugin for Presets {
    const ID: &str = "presets";
    type Config = BTreeMap<String, Config>;

    fn mount(&self, cx: &mut Mount, mut presets: Self::Config) -> Result<()> {
        let minimal = presets.entry("minimal".into()).or_default();
        let tools = ["bash", "edit", "read", "write"].map(Glob::new);
        (minimal.tools).get_or_insert_with(|| tools.into_iter().flatten().map(Pattern).collect());
        (minimal.description).get_or_insert_with(|| "Few tools and a short request".into());
        for (name, mut config) in presets {
            let plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
            if name.is_empty() || name == NO_PRESET || !name.chars().all(plain) {
                return Err(cx.fail(format!(
                    "`{name}` cannot name a preset; use letters, digits, - and _, but not `{NO_PRESET}`"
                )));
            }
            let remote = config.remote.take();
            let mut preset = preset(config);
            if let Some(remote) = remote {
                preset
                    .plugins
                    .push(crate::remote::add_machine(cx, &name, remote)?);
            }
            cx.add(&name, Arc::new(preset));
        }
        Ok(())
    }
}

fn preset(config: Config) -> Preset {
    let (prompt, tools) = (config.prompt, config.tools);
    let settings = [
        (crate::model::MODEL_KEY, config.model),
        (Mode::KEY, config.mode.map(|mode| mode.name().into())),
        (
            Presentation::KEY,
            config.presentation.map(|it| it.name().into()),
        ),
    ];
    let settings = settings.into_iter();
    Preset {
        description: config.description.unwrap_or_default(),
        plugins: vec![InForce { prompt, tools }.into()],
        settings: settings
            .filter_map(|it| Some((it.0.into(), it.1?)))
            .collect(),
        ..Preset::default()
    }
}

/// A preset's part in the session's scope.
struct InForce {
    prompt: Option<String>,
    tools: Option<Vec<Pattern>>,
}

impl Plugin for InForce {
    const ID: &str = "preset";
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        if let Some(prompt) = &self.prompt {
            cx.add_at(
                Self::ID,
                Order::LATE,
                Arc::new(PromptSection(prompt.clone())),
            );
        }
        if let Some(tools) = &self.tools {
            let kept: Arc<[_]> = tools.iter().map(|it| it.0.compile_matcher()).collect();
            let check = Arc::new(Unmatched(kept.clone(), AtomicBool::default()));
            cx.on::<dyn OnRequest>(Order::EARLY, check);
            cx.hide::<dyn Tool>(move |name| !kept.iter().any(|it| it.is_match(name)));
        }
        Ok(())
    }
}

/// Says once which of the names fit no tool, since a slip would otherwise pass unseen.
struct Unmatched(Arc<[GlobMatcher]>, AtomicBool);

#[async_trait]
impl OnRequest for Unmatched {
    async fn request(&self, step: &StepContext, _: &mut RequestHeader) -> Option<Reason> {
        if self.1.swap(true, Relaxed) {
            return None;
        }
        let offered = Extras::latest(step).with_fixed(step);
        let mut names = Vec::from_iter(offered.keys().map(String::as_str));
        names.push(RUN_CODE);
        let unused = |name: &&GlobMatcher| !names.iter().any(|it| name.is_match(it));
        for name in self.0.iter().filter(unused) {
            let name = name.glob();
            let text = format!("The preset names `{name}`, but no such tool is on offer.");
            step.session.stage(events::notice::<Presets>(text));
        }
        None
    }
}
