//! `belay plugin new`: a working plugin to start from.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use belay_plugins::installed::manifest::check_name;

use crate::exit::usage;

const FILES: [(&str, &str); 3] = [
    ("plugin.toml", include_str!("example/plugin.toml")),
    ("main.py", include_str!("example/main.py")),
    ("README.md", include_str!("example/README.md")),
];

pub fn new(name: &str) -> Result<String> {
    check_name(name).map_err(usage)?;
    fs::create_dir(name).map_err(|error| usage(format!("cannot make ./{name}: {error}")))?;
    // The tool has the plugin's name in its own, so that two examples do not clash.
    let tool = format!("{}_words", name.replace('-', "_"));
    for (file, text) in FILES {
        let text = text.replace("__TOOL__", &tool).replace("__NAME__", name);
        let path = Path::new(name).join(file);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(format!(
        "Wrote ./{name}, with the tool {tool} and a policy.\nInstall it with: belay plugin install ./{name}"
    ))
}
