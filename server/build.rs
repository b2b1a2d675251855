//! Has the linker lay a release out so that a run touches little of it.
//!
//! The functions that every run needs go side by side. The kernel maps a program in large pieces,
//! so scattered ones bring most of the binary into memory, and slow its start.
//! `tests/bench/hot_code.py` lists how their names begin, with `?` in place of the crates' hashes.
//! A stale list costs nothing but that gain.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=hot-code.txt");
    let variable = |name| env::var(name).unwrap_or_default();
    // Only GNU ld and lld, the default linkers, take such a script.
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    let own_linker = flags.contains("link") || !variable("RUSTC_LINKER").is_empty();
    if variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux" || own_linker
    {
        return Ok(());
    }
    // Unpacked, they are 2 MB that belay and each of its workers read as they start.
    if variable("HOST") == variable("TARGET") && glibc().is_some_and(|it| it >= (2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    // A blank line ends a group. Groups keep their order, so a short run needs only the first.
    let pattern = |name: &str| format!("\".text.{name}*\" \".text.unlikely.{name}*\"\n");
    let group = |names: &str| format!("*({})\n", String::from_iter(names.lines().map(pattern)));
    let list = fs::read_to_string("hot-code.txt")?;
    let groups = String::from_iter(list.split_terminator("\n\n").map(group));
    let script = Path::new(&variable("OUT_DIR")).join("hot-code.ld");
    let text = format!("SECTIONS {{ .text.hot : {{ {groups} }} }} INSERT BEFORE .text;\n");
    fs::write(&script, text)?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}

fn glibc() -> Option<(u32, u32)> {
    let said = Command::new("getconf").arg("GNU_LIBC_VERSION").output();
    let said = String::from_utf8(said.ok()?.stdout).ok()?;
    let mut numbers = said.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
