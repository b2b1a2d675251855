//! The release archive installs into a prefix, and works there.

use crate::support::{Model, Reply, World, repository};

#[test]
fn the_archive_installs_and_runs_a_turn() {
    let model = Model::script([Reply::text("Hello from the archive.")]);
    let world = World::new().with_model(&model);
    world.write("belay.vsix", "the extension");
    let script = r#"
        set -e
        archive=$("$0" "$PWD/dist")
        (cd dist && shasum -c ./*.sha256)
        mkdir prefix && tar -xzf "$archive" --strip-components=1 -C prefix
        prefix/bin/belay run Hi.
        source prefix/share/bash-completion/completions/belay
        COMP_WORDS=(belay sessi) COMP_CWORD=1
        _belay belay sessi belay
        echo "completes to ${COMPREPLY[*]}"
    "#;
    let mut shell = world.program("bash");
    shell
        .args(["-c", script])
        .arg(repository().join("packaging/release"));
    shell.env("BELAY", env!("CARGO_BIN_EXE_belay"));
    shell
        .env("BELAY_VSIX", world.path("belay.vsix"))
        .env("GZIP", "-1");
    let output = shell.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{output:?}");
    assert!(
        printed.ends_with("Hello from the archive.\ncompletes to sessions\n"),
        "{printed}"
    );
    assert!(
        world
            .read("prefix/share/man/man1/belay-run.1")
            .contains("resume")
    );
    for file in ["belay.vsix", "helix/languages.toml", "neovim/doc/belay.txt"] {
        assert!(
            world.exists(format!("prefix/share/belay/editors/{file}")),
            "{file}"
        );
    }
}
