//! From a manifest's permissions to the program, its environment and its confinement.

use std::path::{Path, PathBuf};

use belay_kernel::View;
use belay_protocol::plugin::{INTERFACE, Initialize, Manifest};
use belay_seams::*;

use super::interpreter::{self, PRIVATE_KEYS, SYSTEM_PATH};
use super::manifest::WORKSPACE;
use crate::secrets;

const EXPOSED: &str = "it may write the workspace, and the sandbox cannot keep it from .git and \
    .belay; install bubblewrap, or add `accept writable .git` to `permissions.allow`";

pub struct Launch {
    pub program: Program,
    pub confinement: Confinement,
    pub greeting: Initialize,
}

pub async fn prepare(
    manifest: &Manifest,
    folder: &Path,
    session: &Session,
) -> Result<Launch, String> {
    let (view, wanted) = (local_view(&session.view()), &manifest.permissions);
    let workspace = view.get::<Workspace>().map_err(|it| it.to_string())?;
    let (root, home) = (&workspace.root, std::env::home_dir());
    let folder = folder.canonicalize().map_err(|it| it.to_string())?;
    let (name, arguments) = (manifest.command.split_first()).ok_or("it has no command")?;
    let (program, needs) = interpreter::find(name, &folder, root).await?;

    let resolve = |paths: &[String], make| {
        Vec::from_iter((paths.iter()).filter_map(|it| place(it, root, home.as_deref(), make)))
    };
    let (read, writable) = (resolve(&wanted.read, false), resolve(&wanted.write, true));
    let exposes_git = || (view.get::<dyn Confiner>().ok()).is_none_or(|it| it.exposes_git(session));
    if writable.iter().any(|it| root.starts_with(it)) && exposes_git() {
        return Err(EXPOSED.into());
    }
    let is_granted = |path: &PathBuf| read.iter().chain(&writable).any(|it| path.starts_with(it));
    // These two may lie inside a system folder, such as /usr/src.
    let own = home.iter().chain([root]).flat_map(|it| it.canonicalize());
    let mut secret = Vec::from_iter(own.filter(|it| !is_granted(it)));
    secret.extend([workspace.data_dir.clone(), workspace.config_dir.clone()]);
    secret.extend(PRIVATE_KEYS.map(PathBuf::from));
    if let Ok(paths) = view.get::<dyn SecretPaths>() {
        secret.extend(paths.in_any_mode(session));
    }
    let cell = Cell {
        visible: [
            interpreter::system(),
            needs,
            read.clone(),
            vec![folder.clone()],
        ]
        .concat(),
        network: wanted.network,
        limits: Limits {
            memory: u64::from(manifest.quotas.memory_mb) << 20,
            file: u64::from(manifest.quotas.file_mb) << 20,
        },
    };
    let greeting = Initialize {
        interface: INTERFACE,
        workspace: text(root),
        read: read.iter().map(|it| text(it)).collect(),
        write: writable.iter().map(|it| text(it)).collect(),
    };
    Ok(Launch {
        program: Program {
            argv: [&[text(&program)], arguments].concat(),
            env: environment(&wanted.env, &program, &folder, &view),
            cwd: folder,
            stdin: true,
            ..Program::default()
        },
        confinement: Confinement {
            writable,
            protected: workspace.protected(|it| it.canonicalize().unwrap_or(it.into())),
            scripts: UserScripts::places(&view, root, home.as_deref()),
            secret,
            cell: Some(cell),
            ..Confinement::default()
        },
        greeting,
    })
}

/// Which files the secret paths inside a plugin's grants name now. A program that started with other
/// ones has an outdated sandbox.
pub type Secrets = Vec<Option<(u64, u64)>>;

pub fn secrets(grants: &Initialize, session: &Session) -> Secrets {
    let granted = Vec::from_iter(grants.read.iter().chain(&grants.write));
    let paths = local_view(&session.view()).get::<dyn SecretPaths>().ok();
    let paths = paths.filter(|_| !granted.is_empty());
    let mut secret = paths.map_or_else(Vec::new, |it| it.in_any_mode(session));
    secret.retain(|path| granted.iter().any(|it| path.starts_with(it)));
    crate::subprocess::guarded(Some(&Confinement {
        secret,
        ..Confinement::default()
    }))
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

/// What a declared path stands for, if it exists. In the workspace, the repository or a command decides
/// where a link leads, such as to `.git/hooks` or a secret file, so a path with one grants nothing.
fn place(declared: &str, root: &Path, home: Option<&Path>, make: bool) -> Option<PathBuf> {
    let declared = Path::new(declared);
    let path = match (declared.strip_prefix(WORKSPACE), declared.strip_prefix("~")) {
        (Ok(rest), _) => root.join(rest),
        (_, Ok(rest)) => home?.canonicalize().ok()?.join(rest),
        _ => declared.into(),
    };
    let mut inside = path.ancestors().take_while(|it| it.starts_with(root));
    if inside.any(|it| it.components().as_path().is_symlink()) {
        return None;
    }
    if make && !path.exists() {
        std::fs::create_dir_all(&path).ok()?;
    }
    path.canonicalize().ok()
}

fn environment(
    names: &[String],
    program: &Path,
    folder: &Path,
    view: &View,
) -> Vec<(String, String)> {
    let beside = program.parent().unwrap_or(folder).display();
    let mut env = vec![
        ("PATH".into(), format!("{beside}:{SYSTEM_PATH}")),
        ("HOME".into(), text(folder)),
        ("LANG".into(), "C.UTF-8".into()),
    ];
    for name in names {
        let Ok(value) = std::env::var(name) else {
            continue;
        };
        if let Ok(credentials) = view.get::<dyn Credentials>() {
            (secrets::in_value(name, &value).iter()).for_each(|it| credentials.protect(it));
        }
        env.push((name.clone(), value));
    }
    env
}
