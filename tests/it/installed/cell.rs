//! What a plugin can reach. Every guard is tried on files and listeners that its test made.

use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use super::*;
use crate::shell::{sandboxed, with_backend};

fn open(path: impl AsRef<Path>) -> Reply {
    probe(&format!("open({:?}).read()", path.as_ref()))
}

fn create(path: impl AsRef<Path>) -> Reply {
    probe(&format!("Path({:?}).write_text('new')", path.as_ref()))
}

#[test]
fn without_permissions_it_has_its_own_folder_and_nothing_else() {
    for world in sandboxed() {
        let world = quick(world).with_env("OTHER", "value");
        install(&world, "1.0.0", "quotas = { memory_mb = 200, file_mb = 1 }");
        world.write("note", "mine");
        world.write(world.home.join("note"), "mine");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let allowed = [
            open("mark"),
            probe("sorted(os.environ)"),
            probe("Path(os.environ['TMPDIR'], 'a').write_text('new')"),
        ];
        let refused = [
            open(world.path("note")),
            open(world.home.join("note")),
            open(world.belay_home.join("config.toml")),
            open(world.belay_home.join("plugins/index.json")),
            probe(&format!("os.listdir({:?})", world.workspace)),
            create("mark"),
            create(world.path("new")),
            probe(&format!("greet({port})")),
            probe("len(bytearray(300 << 20))"),
            probe("Path(os.environ['TMPDIR'], 'a').write_text('x' * (2 << 20))"),
        ];
        let results = world.turn(&[], allowed.into_iter().chain(refused));
        assert_eq!(codes(&results[..3]), ["ok"; 3], "{results:#?}");
        assert_eq!(results[1].text, "['HOME', 'LANG', 'PATH', 'PWD', 'TMPDIR']");
        assert_eq!(codes(&results[3..]), ["TOOL_FAILED"; 10], "{results:#?}");
        assert_eq!(notices(&world), "");
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err() && !world.exists("new"));
    }
}

#[test]
fn it_gets_what_it_declared_less_credential_stores_and_links_that_lead_out() {
    const TOKEN: &str = "made-up-token-0123456789";
    for world in sandboxed() {
        let world = quick(world).with_env("MY_TOKEN", TOKEN);
        let permissions = "permissions = { read = ['~', '$WORKSPACE/docs', '$WORKSPACE/link'], \
            write = ['$WORKSPACE/out'], network = true, env = ['MY_TOKEN'] }";
        install(&world, "1.0.0", permissions);
        let outside = world.home.with_file_name("outside");
        for file in [
            "docs/a",
            "other",
            "../outside/a",
            "../home/a",
            "../home/.ssh/id",
        ] {
            world.write(file, "text");
        }
        symlink(&outside, world.path("link")).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let allowed = [
            open(world.path("docs/a")),
            open(world.home.join("a")),
            create(world.path("out/new")),
            probe(&format!("greet({port})")),
            probe("os.environ['MY_TOKEN'] + str(len(os.environ['MY_TOKEN']))"),
        ];
        let refused = [
            open(world.path("other")),
            open(world.home.join(".ssh/id")),
            open(outside.join("a")),
            create(world.path("docs/a")),
        ];
        let results = world.turn(&["--approve", "all"], allowed.into_iter().chain(refused));
        assert_eq!(codes(&results[..5]), ["ok"; 5], "{results:#?}");
        assert_eq!(codes(&results[5..]), ["TOOL_FAILED"; 4], "{results:#?}");
        assert!(results[4].text.ends_with("24") && !results[4].text.contains(TOKEN));
        assert_eq!(world.read("out/new") + &world.read("docs/a"), "newtext");

        let read_only = ["--approve", "all", "--set", "permissions.mode=read-only"];
        let results = world.turn(&read_only, [create(world.path("out/more"))]);
        assert!(codes(&results) == ["TOOL_DENIED"] && !world.exists("out/more"));
    }
}

#[test]
fn one_that_may_write_the_workspace_cannot_change_git() {
    for (backend, written) in [("bubblewrap", true), ("landlock", false)] {
        let world = quick(with_backend(backend));
        install(&world, "1.0.0", "permissions.write = ['$WORKSPACE']");
        world.write(".git/config", "mine");
        let calls = [".git/config", "new"].map(|it| create(world.path(it)));
        world.turn(&["--approve", "all"], calls);
        assert_eq!(world.read(".git/config"), "mine");
        assert_eq!(world.exists("new"), written);
        assert_eq!(notices(&world).contains("accept writable .git"), !written);

        let accepted = "permissions.allow=['accept writable .git', 'tool probe']";
        world.turn(&["--set", accepted], [create(world.path("more"))]);
        assert_eq!(world.read("more"), "new");
    }
}

#[test]
fn an_interpreter_behind_a_shim_in_the_home_folder_runs() {
    for world in sandboxed() {
        let (shims, real) = (
            world.home.join(".tool/shims"),
            world.home.join(".tool/3/bin"),
        );
        world.write(world.home.join(".tool/3/lib/choice"), "/usr/bin/python3");
        let scripts = [
            (&shims, format!("echo {}/python3", real.display())),
            (
                &real,
                r#"FROM=home exec $(cat "${0%/*}/../lib/choice") "$@""#.into(),
            ),
        ];
        for (folder, script) in scripts {
            world.write(folder.join("python3"), format!("#!/bin/sh\n{script}\n"));
            std::fs::set_permissions(folder.join("python3"), PermissionsExt::from_mode(0o755))
                .unwrap();
        }
        let world = world.with_env("PATH", format!("{}:/usr/bin:/bin", shims.display()));
        install(&world, "1.0.0", "");
        let calls = [probe("os.environ['FROM']"), open(shims.join("python3"))];
        let results = world.turn(&[], calls);
        assert_eq!(results[0].text, "home");
        assert_eq!(codes(&results), ["ok", "TOOL_FAILED"]);
    }
}

#[test]
fn without_a_sandbox_it_does_not_run_in_any_mode() {
    let world = quick(with_backend("none"));
    install(&world, "1.0.0", "");
    let full = ["--set", "permissions.mode=full"];
    let results = world.turn(&full, [create(world.path("new"))]);
    assert!(results[0].text.contains("no sandbox") && !world.exists("new"));
}

#[test]
fn a_secret_that_appears_while_it_runs_is_closed_to_its_next_call() {
    for world in sandboxed() {
        let world = quick(world);
        install(&world, "1.0.0", "permissions.read = ['$WORKSPACE']");
        let vault = world.path("vault");
        let model = Model::respond(move |request| match request.texts("tool").len() {
            0 | 1 => probe("HEARD.setdefault('first', time.time_ns())"),
            2 | 3 => {
                // Made, then replaced as an editor saves.
                std::fs::write(vault.with_extension("new"), "private").unwrap();
                std::fs::rename(vault.with_extension("new"), &vault).unwrap();
                open(&vault)
            }
            _ => Reply::text("Done."),
        });
        let args = ["run", "Go.", "--set", "permissions.secret=['vault']"];
        world.spawn_with(&model, &args).wait().ok();
        let results = world.results();
        assert_eq!(codes(&results), ["ok", "ok", "TOOL_FAILED", "TOOL_FAILED"]);
        assert_eq!(results[0].text, results[1].text, "one process");
        assert_eq!(notices(&world), "");
    }
}
