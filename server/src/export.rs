//! `belay export` and `belay import`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use belay_kernel::View;
use belay_plugins::export::{Export, MAX_BYTES};
use belay_seams::{Redactor, Store, Workspace};

use crate::args;
use crate::exit::usage;

pub fn export(view: &View, args: &args::Export) -> Result<ExitCode> {
    let id = view.get::<dyn Store>()?.resolve(&args.session)?;
    let mut export = stored(view, &id.0)?;
    let redactor = view.get::<dyn Redactor>().map_err(|_| {
        usage("keys cannot be masked while the plugin `credentials` is disabled; enable it")
    })?;
    let withheld = export.mask(&*redactor);
    let mut bytes = Vec::new();
    if args.html {
        bytes = crate::page::render(&id, export)?.into_bytes();
    } else {
        export.write(&mut bytes)?;
    }
    if bytes.len() as u64 > MAX_BYTES {
        bail!(
            "the session takes {} MiB, and an export may have {}; export a fork of its start",
            bytes.len() >> 20,
            MAX_BYTES >> 20
        );
    }
    save(&args.output, &bytes)?;
    if withheld > 0 {
        writeln!(
            io::stderr(),
            "File versions left out, as they hold a key: {withheld}"
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn import(view: &View, file: &Path) -> Result<ExitCode> {
    let export = read(file).context("nothing was imported")?;
    let id = export.import(&*view.get::<dyn Store>()?, &view.get::<Workspace>()?.root)?;
    writeln!(io::stdout(), "{id}")?;
    Ok(ExitCode::SUCCESS)
}

/// A session of this workspace, not masked.
pub fn stored(view: &View, session: &str) -> Result<Export> {
    let (store, workspace) = (view.get::<dyn Store>()?, view.get::<Workspace>()?);
    Ok(Export::of(
        &*store,
        &store.resolve(session)?,
        &workspace.root,
    )?)
}

pub fn read(file: &Path) -> Result<Export> {
    Export::read(file).map_err(|refusal| anyhow!("{}: {refusal}", file.display()))
}

/// Writes a file that only the user can read, whole or not at all. A link is followed, and a device written through.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        // `/dev/stdout` is a link to whatever the shell opened, which must not be replaced.
        if (path.starts_with("/dev") && path.is_symlink())
            || path.metadata().is_ok_and(|it| !it.is_file())
        {
            return std::fs::write(path, bytes);
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.write_all(bytes)?;
        file.as_file().sync_data()?;
        Ok(file.persist(&path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
