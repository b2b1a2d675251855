//! Judges what a call would touch, and tells the sandbox the same.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_seams::*;
use parking_lot::Mutex;

use super::mode::Mode;
use super::rule::{self, Rule};
use super::{Config, command, inherit, places};

/// belay's own environment and memory are there. A sandbox hides them in its own way.
const PROCESSES: &str = "/proc";

pub struct Policy {
    config: Arc<Config>,
    workspace: Arc<Workspace>,
}

/// The places of one turn under one config. Resolving them anew for each call would cost more than
/// most calls do.
#[derive(Default)]
struct TurnPlaces(Mutex<Option<Resolved>>);

type Resolved = (Occasion, Arc<Config>, Arc<places::Places>);

/// The turn, and the workspace and home folder, which change with the machine.
type Occasion = (u64, [Option<PathBuf>; 2], Option<PathBuf>);

/// Why one access needs the user, and the rules that would spare them the question.
struct Question(String, Vec<Rule>);

/// The workspace that the session has a copy of.
fn original(session: &Session) -> Option<PathBuf> {
    session.state(|state| Some(state.parent.as_ref()?.original.as_ref()?.into()))
}

impl Policy {
    pub fn new(config: Config, workspace: Arc<Workspace>) -> Self {
        let config = Arc::new(config);
        Self { config, workspace }
    }

    /// The workspace's own policy speaks of this machine, also to a session that works on another.
    fn view(&self, session: &Session) -> belay_kernel::View {
        match self.workspace.opened {
            None => local_view(&session.view()),
            Some(_) => session.view(),
        }
    }

    fn mode(&self, session: &Session) -> Mode {
        Mode::in_force(session, self.config.mode)
    }

    /// A subagent's private copy, or else the tree's.
    fn workspace(&self, session: &Session) -> Arc<Workspace> {
        let copy = original(session).and_then(|_| self.view(session).get().ok());
        copy.unwrap_or_else(|| self.workspace.clone())
    }

    fn places(&self, session: &Session) -> Arc<places::Places> {
        let (host, cached) = (
            self.view(session).get::<dyn Host>().ok(),
            session.local::<TurnPlaces>(),
        );
        let now = (
            session.state(|state| state.turns),
            [
                Some(self.workspace.root.clone()),
                self.workspace.opened.clone(),
            ],
            host.as_ref().and_then(|it| it.home()),
        );
        let mut cached = cached.0.lock();
        cached.take_if(|(then, config, _)| *then != now || !Arc::ptr_eq(config, &self.config));
        let resolve = || {
            Arc::new(places::resolve(
                &self.config,
                &self.view(session),
                &self.workspace(session),
                original(session),
                host.as_deref(),
            ))
        };
        cached
            .get_or_insert_with(|| (now, self.config.clone(), resolve()))
            .2
            .clone()
    }

    /// Rules that cannot be read allow nothing.
    fn rules(&self, session: &Session) -> Vec<Rule> {
        let mut texts = inherit::session_rules(session);
        let stored = session.view().get::<dyn Rules>().ok();
        texts.extend(stored.and_then(|it| it.list().ok()).unwrap_or_default());
        let rules = texts
            .into_iter()
            .filter_map(|text| Rule::try_from(text).ok());
        rules.chain(self.config.allow.iter().cloned()).collect()
    }

    fn write(&self, session: &Session, mode: Mode, path: &Path) -> Option<Question> {
        let workspace = self.workspace(session);
        let (places, shown) = (&self.places(session).confinement, workspace.display(path));
        if places::is_protected(places, path) {
            return Some(Question(format!("{shown} is protected."), Vec::new()));
        }
        let reason = match places
            .writable
            .iter()
            .any(|folder| path.starts_with(folder))
        {
            true if mode == Mode::WorkspaceWrite => return None,
            true => "Every change needs approval in this mode.".into(),
            false => format!("{shown} is outside the workspace."),
        };
        let covers = |rule: &Rule| matches!(rule, Rule::Write(under) if path.starts_with(workspace.root.join(under)));
        (!self.rules(session).iter().any(covers))
            .then(|| Question(reason, vec![Rule::Write(shown.into())]))
    }

    fn command(&self, cx: &CallContext, mode: Mode, text: &str) -> Option<Question> {
        let sandbox = cx.view.get::<dyn Sandbox>().ok();
        let status = sandbox.as_ref().map(|sandbox| sandbox.status());
        let Some(status) = status.as_ref().filter(|status| status.backend.is_some()) else {
            let why = status
                .as_ref()
                .map_or("its plugin is disabled", |status| &status.reason);
            return Some(Question(
                format!("There is no sandbox ({why}), so it would run with all your rights."),
                Vec::new(),
            ));
        };
        if mode == Mode::ReadOnly
            || (mode == Mode::WorkspaceWrite && status.protects_inside_writable)
        {
            return None;
        }
        let rules = self.rules(&cx.session);
        let missing = command::parse(text).and_then(|parts| rule::missing(&rules, &parts));
        match mode {
            _ if missing.as_ref().is_some_and(Vec::is_empty) => None,
            Mode::WorkspaceWrite if rules.contains(&Rule::AcceptWritableGit) => None,
            Mode::WorkspaceWrite => Some(Question(
                "This sandbox cannot keep commands from changing .git and .belay.".into(),
                vec![Rule::AcceptWritableGit],
            )),
            _ => Some(Question(
                "Every command needs approval in this mode.".into(),
                missing.unwrap_or_default(),
            )),
        }
    }

    fn question(&self, cx: &CallContext, mode: Mode, access: &Access) -> Option<Question> {
        match access {
            Access::Read(_) => None,
            Access::Write { path, .. } => self.write(&cx.session, mode, path),
            Access::Command {
                escalate: Some(reason),
                ..
            } => Some(Question(
                format!("It would run outside the sandbox. The model says: {reason}"),
                Vec::new(),
            )),
            Access::Command { command, .. } => self.command(cx, mode, command),
            Access::Host(host) => {
                let rule = Rule::Host(host.clone());
                let reason = format!("It would send a request to {host}.");
                (!self.rules(&cx.session).contains(&rule)).then(|| Question(reason, vec![rule]))
            }
            Access::Opaque | Access::Query => {
                let (name, rules) = (&cx.call.name, self.rules(&cx.session));
                let reason = "belay cannot tell what this tool does.".into();
                (!rules.iter().any(|rule| rule.covers_tool(name)))
                    .then(|| Question(reason, vec![Rule::Tool(name.clone())]))
            }
        }
    }
}

#[async_trait]
impl PreExecute for Policy {
    async fn pre_execute(&self, cx: &CallContext, access: &[Access]) -> Permission {
        // A user who wants to see every command still does while the session is held read-only.
        let mode = match Mode::of(&cx.session, self.config.mode) {
            Mode::Ask => Mode::Ask,
            _ => self.mode(&cx.session),
        };
        if mode == Mode::Full {
            return Permission::Allow;
        }
        let questions: Vec<_> = access
            .iter()
            .filter_map(|access| self.question(cx, mode, access))
            .collect();
        if questions.is_empty() {
            return Permission::Allow;
        }
        let mut reasons: Vec<_> = questions
            .iter()
            .map(|question| question.0.as_str())
            .collect();
        reasons.dedup();
        let rules = questions
            .iter()
            .flat_map(|question| &question.1)
            .map(Rule::to_string);
        // A file's name could otherwise smuggle a second line into the stored rules.
        let rules = rules.filter(|rule| rule.trim() == rule && !rule.contains(char::is_control));
        Permission::Ask {
            reason: reasons.join(" "),
            rules: rules.collect(),
        }
    }
}

#[async_trait]
impl Guard for Policy {
    async fn deny(&self, cx: &CallContext, access: &[Access]) -> Option<Reason> {
        let (mode, secret) = (self.mode(&cx.session), self.paths(&cx.session));
        let root = self.workspace(&cx.session).root.clone();
        // The copy may lie inside the original, if that is the home folder.
        let original = Vec::from_iter(original(&cx.session));
        let in_copy = |path: &Path| !original.contains(&root) && path.starts_with(&root);
        access.iter().find_map(|access| match access {
            Access::Write { path, .. } if forbids(&original, path) && !in_copy(path) => Some(
                "Change only your private copy of the workspace; it is merged when you end.".into(),
            ),
            Access::Read(path)
                if forbids(&secret, path) && self.places(&cx.session).is_open(path) =>
            {
                None
            }
            Access::Read(path) | Access::Write { path, .. } if forbids(&secret, path) => {
                Some(format!(
                    "{} may hold credentials, and is closed to you.",
                    path.display()
                ))
            }
            Access::Read(_)
            | Access::Host(_)
            | Access::Query
            | Access::Command { escalate: None, .. } => None,
            _ => (mode == Mode::ReadOnly)
                .then(|| "The session is read-only. Only the user can change that.".into()),
        })
    }
}

impl Confiner for Policy {
    fn confinement(&self, session: &Session) -> Option<Confinement> {
        let places = &self.places(session).confinement;
        match self.mode(session) {
            Mode::Full => None,
            Mode::ReadOnly => Some(Confinement {
                secret: places.secret.clone(),
                readable: places.readable.clone(),
                ..Confinement::default()
            }),
            Mode::Ask | Mode::WorkspaceWrite => Some(places.clone()),
        }
    }

    fn unasked(&self, session: &Session) -> Option<Confinement> {
        let mut confinement = self.confinement(session)?;
        if self.exposes_git(session) {
            confinement.writable.clear();
        }
        Some(confinement)
    }

    fn exposes_git(&self, session: &Session) -> bool {
        let sandbox = self.view(session).get::<dyn Sandbox>();
        !sandbox.is_ok_and(|it| it.status().protects_inside_writable)
            && !self.rules(session).contains(&Rule::AcceptWritableGit)
    }

    fn named(&self, session: &Session) -> Vec<PathBuf> {
        let view = self.view(session);
        let host = view.get::<dyn Host>();
        host.map(|host| places::named(&self.config, &view, &self.workspace, &*host))
            .unwrap_or_default()
    }

    fn links(&self, session: &Session) -> BTreeMap<PathBuf, PathBuf> {
        self.places(session).links.clone()
    }
}

impl SecretPaths for Policy {
    fn paths(&self, session: &Session) -> Vec<PathBuf> {
        match self.mode(session) {
            Mode::Full => Vec::new(),
            _ => self.in_any_mode(session),
        }
    }

    fn in_any_mode(&self, session: &Session) -> Vec<PathBuf> {
        [
            &self.places(session).confinement.secret[..],
            &[PROCESSES.into()],
        ]
        .concat()
    }
}
