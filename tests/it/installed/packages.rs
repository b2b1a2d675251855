//! `belay plugin install`: sources, hashes, consent and bad input.

use super::*;

fn shell(world: &World, script: &str) {
    Running::start(world.program("sh").args(["-ec", script]))
        .wait()
        .ok();
}

fn hash(world: &World, path: &str) -> String {
    world.run(&["plugin", "hash", path]).ok().trim().into()
}

#[test]
fn a_folder_its_archives_and_a_registry_give_one_hash() {
    let world = world();
    write_probe(&world, "1.0.0", "");
    shell(
        &world,
        "ln -s mark probe/link; mkdir probe/.git shop; : >probe/.git/HEAD
         tar czf shop/a.tar.gz probe; tar cf flat.tar -C probe .",
    );
    let packed = zstd::encode_all(&world.bytes("flat.tar")[..], 1).unwrap();
    world.write("flat.tar.zst", packed);
    let first = hash(&world, "probe");
    assert_eq!(hash(&world, "shop/a.tar.gz"), first);
    assert_eq!(hash(&world, "flat.tar.zst"), first);

    write_probe(&world, "2.0.0", "");
    shell(&world, "mv probe shop/b");
    let second = hash(&world, "shop/b");
    let index = [("1.0.0", "a.tar.gz", &first), ("2.0.0", "b", &second)].map(|(v, path, hash)| {
        format!("[[plugin]]\nname = 'probe'\nversion = '{v}'\npath = '{path}'\nhash = '{hash}'\n")
    });
    world.write("shop/index.toml", index.concat());
    let install = |args: &[&str]| world.run(&[&["plugin", "install"], args].concat());
    let named = |name| install(&[name, "--registry", "shop"]);
    assert!(
        install(&["flat.tar.zst", "--hash", &second])
            .fails(1)
            .contains(&first)
    );
    assert!(named("probe@3.0.0").fails(2).contains("1.0.0, 2.0.0"));
    assert!(install(&["other"]).fails(2).contains("no registry"));
    assert!(listed(&world).is_empty());
    assert!(named("probe").ok().contains("Installed probe 2.0.0"));
    assert!(named("probe@1.0.0").ok().contains("still get probe 2.0.0"));
    let hashes = Vec::from_iter(listed(&world).iter().map(|it| it["hash"].clone()));
    assert_eq!(hashes, [second, first]);
    write_probe(&world, "3.0.0", "");
    shell(&world, "ln -s $PWD/shop $BELAY_HOME/registry");
    assert!(
        install(&["probe"])
            .fails(2)
            .contains("./probe or probe@2.0.0")
    );
    world.write("shop/b/mark", "other");
    assert!(named("probe").fails(1).contains("the registry gives"));
}

#[test]
fn only_a_new_permission_needs_a_yes() {
    let world = world();
    let attempt = |version, more| {
        write_probe(&world, version, more);
        world.run(&["plugin", "install", "probe"])
    };
    let refused = attempt("1.0.0", "permissions.network = true");
    assert!(refused.stdout.contains("to use the network"));
    assert!(refused.fails(1).contains("--yes") && listed(&world).is_empty());
    let broken_off = world.belay_home.join("plugins/.stage123");
    world.write(broken_off.join("file"), "");
    install(&world, "1.0.0", "permissions.network = true");
    assert!(!broken_off.exists());
    attempt("1.1.0", "permissions.network = true").ok();
    for (more, new) in [
        ("permissions.read = ['~']", "read ~ (new)"),
        ("quotas.memory_mb = 9000", "9000 MB of memory (new)"),
        (
            "permissions.network = true\nhooks = ['post-execute']",
            "every tool result (new)",
        ),
    ] {
        let refused = attempt("2.0.0", more);
        assert!(refused.stdout.contains(new), "{refused:?}");
        refused.fails(1);
    }
    assert_eq!(listed(&world).len(), 2);
}

#[test]
fn a_bad_manifest_is_named_and_one_from_windows_works() {
    let world = world();
    write_probe(&world, "1.0.0", "");
    let good = world.read("probe/plugin.toml");
    for (from, to, why) in [
        (
            "interface = 1",
            "interface = 2\nnews = 1",
            "needs plugin interface 2",
        ),
        ("1.0.0", "1.0", "not a semantic version"),
        ("'probe'", "'../probe'", "cannot name a plugin"),
        ("command", "comand", "plugin.toml:4: unknown field `comand`"),
        ("'python3', 'probe.py'", "", "`command` is missing"),
        ("'object'", "'string'", "tools.probe.parameters"),
        ("tools.probe", "tools.'a b'", "cannot name a tool"),
        ("\n\n", "\npermissions.read = ['src']\n", "must begin with"),
        ("\n\n", "\npermissions.read = ['~/..']\n", "have no `..`"),
        ("\n\n", "\nquotas.timeout_ms = 0\n", "with 0 ms"),
    ] {
        world.write("probe/plugin.toml", good.replacen(from, to, 1));
        let said = world.run(&["plugin", "install", "probe"]).fails(2);
        assert!(said.contains(why), "{said}");
    }
    assert!(listed(&world).is_empty());
    world.write(
        "probe/plugin.toml",
        format!("\u{feff}{}", good.replace('\n', "\r\n")),
    );
    world.run(&["plugin", "install", "probe"]).ok();
}

#[test]
fn nothing_in_a_package_gets_out_of_its_folder() {
    let world = world();
    write_probe(&world, "1.0.0", "");
    let outside = world.home.to_str().unwrap();
    for (entries, why) in [
        ("add('../../../home/new')".to_owned(), "leads out"),
        (format!("add('{outside}/new')"), "leads out"),
        (
            format!("add('a', b'2', '{outside}'); add('a/new')"),
            "is a link",
        ),
        (
            format!("add('a', b'2', '{outside}'); add('a/new', b'2', 'x')"),
            "is a link",
        ),
        ("add('a', b'2', '..')".into(), "is a link"),
        ("add('a', b'1', 'plugin.toml')".into(), "is not a file"),
        ("add('a', size=1 << 30)".into(), "at most"),
    ] {
        let script = format!(
            "import gzip, tarfile\nout = gzip.open('a.tar.gz', 'wb')\n\
             def add(name, kind=b'0', link='', size=0):\n \
             it = tarfile.TarInfo(name); it.type, it.linkname, it.size = kind, link, size\n \
             out.write(it.tobuf())\n\
             add('plugin.toml'); {entries}; out.close()"
        );
        Running::start(world.program("python3").args(["-c", &script]))
            .wait()
            .ok();
        let said = world.run(&["plugin", "install", "a.tar.gz"]).fails(2);
        assert!(said.contains(why), "{entries}: {said}");
    }
    shell(&world, "ln -s ../../home probe/link");
    assert!(
        world
            .run(&["plugin", "install", "probe"])
            .fails(2)
            .contains("`link`")
    );
    for folder in [world.home.clone(), world.belay_home.join("plugins")] {
        assert_eq!(folder.read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_folder_does_not_stand_in_for_a_registry_that_cannot_be_read() {
    let world = world();
    write_probe(&world, "1.0.0", "");
    world.write(world.belay_home.join("registry/index.toml"), "[[plugin]");
    let error = world.run(&["plugin", "install", "probe"]).fails(2);
    assert!(
        error.contains("index.toml:1") && error.contains("./probe"),
        "{error}"
    );
    assert!(listed(&world).is_empty());
    world.run(&["plugin", "install", "./probe"]).ok();
}

#[test]
fn files_saved_on_windows_work_or_are_named() {
    let world = world();
    let utf16 = |text: String| {
        Vec::from_iter(
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes),
        )
    };
    let manifest = "name = 'crlf'\r\nversion = '1.0.0'\r\ninterface = 1\r\ncommand = ['./run']\r\n\
        [tools.go]\r\ndescription = 'Go.'\r\nparameters.type = 'object'\r\n";
    world.write("shop/a/plugin.toml", utf16(manifest.into()));
    world.write("shop/a/run", "#!/bin/sh\r\ntrue\r\n");
    shell(&world, "chmod +x shop/a/run");
    let hash = hash(&world, "shop/a");
    let install = || world.run(&["plugin", "install", "crlf", "--registry", "shop"]);
    world.write("shop/index.toml", b"# caf\xe9");
    assert!(install().fails(2).contains("index.toml is not UTF-8"));
    let index =
        format!("[[plugin]]\nname = 'crlf'\nversion = '1.0.0'\npath = 'a'\nhash = '{hash}'");
    world.write("shop/index.toml", utf16(index));
    install().ok();
    let results = world.calls([("go", json!({}))]);
    assert!(results[0].text.contains("ends in CRLF"), "{results:?}");
}
