//! Shell completions and man pages, both from the command line's own grammar.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::args::Args;

pub fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    // The generator panics when its writer fails, as a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::grammar(), "belay", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn pages(folder: &Path) -> Result<ExitCode> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Args::grammar(), folder))
        .with_context(|| format!("cannot write man pages in {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}
