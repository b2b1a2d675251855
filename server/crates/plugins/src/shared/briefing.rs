//! What instructions and skills share: files that enter a request although no call asked for them,
//! and the memory of what the model has been told.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use belay_kernel::Plugin;
use belay_protocol::{Body, Event, Seq};
use belay_seams::*;
use serde::{Deserialize, Serialize};

use crate::events;

/// The workspace's saved scripts: the one protected place whose files may be read.
pub const WORKFLOWS: &str = ".belay/workflows";

/// Whose file it is, and so where a link in its place may lead.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// Whoever wrote the repository.
    Workspace,
    User,
}

impl Owner {
    /// The user's files are on their own machine, wherever the session works.
    pub fn view(self, session: &Session) -> belay_kernel::View {
        match self {
            Self::Workspace => session.view(),
            Self::User => local_view(&session.view()),
        }
    }
}

pub struct Text {
    /// With links followed.
    pub path: PathBuf,
    pub text: String,
    /// Tells the user that the file is over the limit. The text tells the model.
    pub warning: Option<String>,
    garbled: Option<String>,
}

impl Text {
    /// All that the user should know of how the model gets the file.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        self.warning.iter().chain(&self.garbled).cloned()
    }
}

pub fn is_markdown(path: &Path) -> bool {
    let kinds = ["md", "mdc", "mdx", "markdown"];
    (path.extension()).is_some_and(|it| kinds.iter().any(|kind| it.eq_ignore_ascii_case(kind)))
}

/// `.env`, `.env.local`, `.envrc` or `prod.env`.
fn is_env(path: &Path) -> bool {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    (name.starts_with(".env") || name.ends_with(".env")) && !is_markdown(path)
}

/// Up to `limit` bytes of whole lines. An error is the cause, without the file's name.
pub async fn read(
    session: &Session,
    file: &Path,
    owner: Owner,
    limit: usize,
) -> Result<Text, String> {
    let view = owner.view(session);
    let fs = view.get::<dyn FileSystem>().map_err(|it| it.to_string())?;
    let workspace = view.get::<Workspace>().map_err(|it| it.to_string())?;
    let range = LineRange {
        first: 1,
        max_lines: u64::MAX,
        max_bytes: limit,
        max_line_bytes: limit,
    };
    let resolved = resolve_for(fs, session, file, Next::Lines(range)).await;
    let (path, fs) = resolved.map_err(|it| it.to_string())?;
    // All of belay's own folder is secret, for the sake of the keys and the logs in it.
    let own = owner == Owner::User
        && path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("md") || it.eq_ignore_ascii_case("js"))
        && (fs.resolve(&workspace.config_dir).await).is_ok_and(|it| path.starts_with(it));
    let secret = view.get::<dyn SecretPaths>();
    if is_env(&path) || !own && secret.is_ok_and(|it| forbids(&it.in_any_mode(session), &path)) {
        return Err("it leads to a place that may hold credentials".into());
    }
    if owner == Owner::Workspace {
        let inside = path.strip_prefix(&workspace.root);
        let inside = inside.map_err(|_| "it leads out of the workspace")?;
        let inside = inside.strip_prefix(WORKFLOWS).unwrap_or(inside);
        if inside.iter().any(is_protected_name) {
            return Err("it leads into .git or .belay".into());
        }
    }

    let lines = fs.read_lines(&path, range).await.map_err(|error| {
        let (error, name) = (error.to_string(), format!("{}: ", path.display()));
        error.strip_prefix(&name).unwrap_or(&error).to_owned()
    })?;
    let (mut text, mut warning) = (lines.text, None);
    if lines.more || lines.cut {
        let (name, last, kib) = (workspace.display(file), lines.count, limit >> 10);
        text += &format!("\n[The file is too long, and is cut after line {last}.]");
        warning = Some(format!(
            "{name} is over {kib} KiB, so the model gets it up to line {last}. Move details to other files."
        ));
    }
    let garbled = text.contains(char::REPLACEMENT_CHARACTER).then(|| {
        let name = workspace.display(file);
        format!("{name} has characters that are not UTF-8, and the model cannot read them. Save it as UTF-8.")
    });
    Ok(Text {
        garbled,
        path,
        text,
        warning,
    })
}

/// The names in a folder. One that cannot be listed has none.
pub async fn names(session: &Session, folder: &Path, owner: Owner) -> Vec<String> {
    let Ok(fs) = owner.view(session).get::<dyn FileSystem>() else {
        return Vec::new();
    };
    match resolve_for(fs, session, folder, Next::List).await {
        Ok((folder, fs)) => fs.list(&folder).await.unwrap_or_default(),
        Err(_) => Vec::new(),
    }
}

/// For each topic of a message, the hash of its text, or `None` if the message withdraws it.
pub type Topics = BTreeMap<String, Option<String>>;

/// What the messages of the plugin `P` have told the model, and its notices the user.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Told<P> {
    /// Where each topic was last told, and its hash while no summary has replaced that message.
    topics: BTreeMap<String, (Seq, Option<String>)>,
    /// Those of a message that a later hook may yet keep from the log.
    announced: Topics,
    noticed: BTreeSet<String>,
    #[serde(skip)]
    plugin: PhantomData<fn() -> P>,
}

impl<P> Default for Told<P> {
    fn default() -> Self {
        Self {
            topics: BTreeMap::new(),
            announced: Topics::new(),
            noticed: BTreeSet::new(),
            plugin: PhantomData,
        }
    }
}

impl<P: Plugin + 'static> Fold for Told<P> {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::PluginRecord(record) if record.plugin == P::ID => {
                self.announced = Topics::deserialize(&record.value).unwrap_or_default();
            }
            Body::UserMessage(message) if message.source.as_deref() == Some(P::ID) => {
                for (topic, hash) in std::mem::take(&mut self.announced) {
                    match hash {
                        None => self.topics.remove(&topic),
                        hash => self.topics.insert(topic, (event.seq, hash)),
                    };
                }
            }
            Body::Notice(notice) if notice.plugin == P::ID => {
                self.noticed.insert(notice.text.clone());
            }
            Body::SurfaceReplace(span) if span.keep.is_none() => {
                for (at, hash) in self.topics.values_mut() {
                    hash.take_if(|_| (span.from..=span.to).contains(at));
                }
            }
            _ => {}
        }
    }
}

impl<P: Plugin + 'static> Told<P> {
    pub fn knows(session: &Session, topic: &str, hash: &str) -> bool {
        let same = |it: &(Seq, Option<String>)| it.1.as_deref() == Some(hash);
        let known = session.fold(|told: &Self| told.topics.get(topic).is_some_and(same));
        known.unwrap_or(false)
    }

    /// Every topic, or only those that a summary has taken from the model.
    pub fn topics(session: &Session, only_forgotten: bool) -> Vec<String> {
        let topics = session.fold(|told: &Self| {
            let wanted = told
                .topics
                .iter()
                .filter(|(_, it)| !only_forgotten || it.1.is_none());
            wanted.map(|(topic, _)| topic.clone()).collect()
        });
        topics.unwrap_or_default()
    }

    /// Says what the plugin's next message is about.
    pub fn announce(session: &Session, topics: &Topics) {
        session.stage(events::record::<P>(topics));
    }

    /// Adds that message after the pre-step hooks have run, as is needed after a compaction.
    pub fn append(session: &Session, text: String) {
        session.stage(events::message::<P>(text));
    }

    /// Tells the user, once in a session.
    pub fn notice(session: &Session, text: String) {
        if !session
            .fold(|told: &Self| told.noticed.contains(&text))
            .unwrap_or(true)
        {
            session.stage(events::notice::<P>(text));
        }
    }
}
