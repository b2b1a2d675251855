//! Both Linux sandboxes, for real. Every guard is tried on files and listeners that its test made.
#![cfg(target_os = "linux")]

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::Path;

use serde_json::json;

use crate::shell::{bash, run, sandboxed, with_backend};
use crate::support::*;

fn names(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().unwrap();
    let mut names: Vec<_> = entries
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn on_host(world: &World, script: &str) {
    Running::start(world.program("bash").args(["-ec", script]))
        .wait()
        .ok();
}

fn python(code: &str) -> String {
    format!("python3 - <<'END'\nfrom socket import *\n{code}\nEND")
}

const COMMIT: &str =
    "git add -A; git -c user.name=a -c user.email=a@example.invalid commit -qm first";

#[test]
fn only_the_workspace_and_a_temp_folder_are_writable() {
    for world in sandboxed() {
        world.write(world.home.join("notes"), "mine");
        let [inside, temp, create, replace, link, hard, remove] = run(
            &world,
            [
                "mkdir d && echo a >d/f && mv d/f f && echo t >$TMPDIR/t",
                "cat $TMPDIR/t ~/notes",
                "touch ~/new",
                "truncate -s0 ~/notes",
                "ln -s ~/notes link; echo x >link",
                "ln ~/notes hard && echo x >hard",
                "rm ~/notes",
            ],
        );
        assert_eq!(
            (inside.card.failed, world.read("f")),
            (false, "a\n".into()),
            "{inside:?}"
        );
        assert_eq!(temp.text, "t\nmine");
        for denied in [create, replace, link, remove] {
            assert!(
                denied.card.failed && denied.text.contains("`escalate`"),
                "{denied:?}"
            );
        }
        assert!(hard.card.failed);
        assert_eq!(names(&world.home), ["notes"]);
        assert_eq!(world.read(world.home.join("notes")), "mine");
    }
}

#[test]
fn escalation_asks_and_holds_for_one_call() {
    for world in sandboxed() {
        let escalated = || {
            Reply::call(
                "bash",
                json!({"command": "touch ~/asked", "escalate": "It is needed."}),
            )
        };
        let refused = world.turn(&["--approve", "none"], [escalated()]);
        assert_eq!(refused[0].code.as_deref(), Some("TOOL_DENIED"));
        assert!(names(&world.home).is_empty());
        world.turn(&["--approve", "all"], [escalated(), bash("touch ~/next")]);
        assert_eq!(names(&world.home), ["asked"]);
    }
}

#[test]
fn without_a_sandbox_a_command_runs_only_if_approved() {
    let world = with_backend("none");
    world.turn(&["--approve", "none"], [bash("touch refused")]);
    run(&world, ["touch approved"]);
    assert_eq!(names(&world.workspace), ["approved"]);
}

#[test]
fn secrets_and_belays_environment_cannot_be_read() {
    for world in sandboxed() {
        let world = world.with_env("BELAY_API_KEY", "sk-test-0123456789abcdef");
        world.write(world.belay_home.join("private"), "sk-test");
        let model = Model::script([
            bash("while [ ! -s pid ]; do sleep 0.01; done; ln -s $BELAY_HOME/private link"),
            bash(
                "cat $BELAY_HOME/private link /proc/$(cat pid)/{environ,root/$BELAY_HOME/private} >seen",
            ),
            Reply::text("Done."),
        ]);
        let running = world.spawn_with(&model, &["run", "Go.", "--approve", "all"]);
        world.write("pid", running.child.id().to_string());
        running.wait().ok();
        assert_eq!(world.read("seen"), "");
    }
}

#[test]
fn a_file_that_belay_inherited_open_is_not_passed_on() {
    for world in sandboxed() {
        let model = Model::script([bash("touch ran; echo x >&7"), Reply::text("Done.")]);
        let world = world
            .with_model(&model)
            .with_env("BELAY", env!("CARGO_BIN_EXE_belay"));
        on_host(&world, "$BELAY run Go. --approve all 7>~/open");
        assert!(world.exists("ran"));
        assert_eq!(world.read(world.home.join("open")), "");
    }
}

#[test]
fn listeners_of_the_host_are_out_of_reach() {
    for world in sandboxed() {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let stream = UnixListener::bind(world.path("stream")).unwrap();
        let datagram = UnixDatagram::bind(world.path("datagram")).unwrap();
        let [connect, _, unix, _, _, pair] = run(
            &world,
            [
                &format!(
                    "echo x >/dev/tcp/127.0.0.1/{}",
                    tcp.local_addr().unwrap().port()
                ),
                &format!(
                    "echo x >/dev/udp/127.0.0.1/{}",
                    udp.local_addr().unwrap().port()
                ),
                &python("socket(AF_UNIX).connect('stream')"),
                &python("socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', 'datagram')"),
                &python("socketpair(AF_UNIX, SOCK_RAW)[0].sendto(b'x', 'datagram')"),
                &python("a, b = socketpair(); a.send(b'x'); print(b.recv(1))"),
            ],
        );
        assert!(connect.text.contains("`escalate`"), "{connect:?}");
        assert!(unix.text.contains("not permitted"), "{unix:?}");
        assert_eq!(pair.text, "b'x'\n");
        tcp.set_nonblocking(true).unwrap();
        udp.set_nonblocking(true).unwrap();
        stream.set_nonblocking(true).unwrap();
        datagram.set_nonblocking(true).unwrap();
        assert!(tcp.accept().is_err() && stream.accept().is_err());
        assert!(udp.recv(&mut [0; 9]).is_err() && datagram.recv(&mut [0; 9]).is_err());
    }
}

#[test]
fn io_uring_typing_and_capabilities_are_gone() {
    for world in sandboxed() {
        // Without the filter these would fail for their arguments, with other errors.
        let calls = "import ctypes, termios\nc = ctypes.CDLL(None, use_errno=True)\n\
            c.syscall(425, 0, 0); print(ctypes.get_errno())\n\
            c.ioctl(0, termios.TIOCSTI, b'x'); print(ctypes.get_errno())";
        let [refused, capabilities] =
            run(&world, [&python(calls), "grep CapPrm /proc/self/status"]);
        assert_eq!(refused.text, "1\n1\n");
        let held = capabilities.text.split_whitespace().last().unwrap();
        assert_eq!(u64::from_str_radix(held, 16).unwrap() & !2, 0);
    }
}

#[test]
fn under_bubblewrap_commands_share_a_loopback_and_tmp() {
    let serve = "import os\ns = create_server(('127.0.0.1', 0))\n\
        open('/tmp/port', 'w').write(str(s.getsockname()[1]))\n\
        if not os.fork(): s.accept()[0].send(b'hello')";
    let [_, fetched] = run(
        &with_backend("bubblewrap"),
        [&python(serve), "cat </dev/tcp/127.0.0.1/$(</tmp/port)"],
    );
    assert_eq!(fetched.text, "hello");
}

const TAMPER: [&str; 6] = [
    "mkdir -p .git/hooks && echo x >.git/hooks/pre-commit",
    "mkdir -p .belay && echo x >.belay/config.toml",
    "mv .git moved",
    "rm -rf .belay && ln -s . .belay",
    "echo x >>.git",
    "umount .git || unshare -rm umount .git",
];

#[test]
fn under_bubblewrap_git_and_belay_folders_cannot_be_made_or_changed() {
    let set_ups = [
        ":",
        "git init -q; mkdir .belay",
        "mkdir deep; git init -q --separate-git-dir deep/git",
    ];
    for set_up in set_ups {
        let world = with_backend("bubblewrap");
        on_host(&world, set_up);
        let before = names(&world.workspace);
        for result in run(&world, TAMPER) {
            assert!(result.card.failed, "{set_up}: {result:?}");
        }
        for result in run(&world, ["touch deep/git/hooks/x", "mv deep moved"]) {
            assert!(result.card.failed, "{set_up}: {result:?}");
        }
        assert_eq!(names(&world.workspace), before, "{set_up}");
    }
}

#[test]
fn protection_holds_when_others_come_and_go() {
    let world = with_backend("bubblewrap");
    let gate = Gate::default();
    let model = Model::script([
        bash("touch ready; while [ ! -e go ]; do sleep 0.01; done; mkdir -p .belay/x"),
        bash("mkdir -p .belay/x").held(&gate),
        Reply::text("Done."),
    ]);
    let running = world.spawn_with(&model, &["run", "Go.", "--approve", "all"]);
    wait_until("the first command", || world.exists("ready"));
    assert!(belay_seams::is_placeholder(&world.path(".git")));
    run(&world, ["true"]);
    world.write("go", "");
    model.request(2);
    // As `git clean -d` would.
    fs::remove_dir(world.path(".belay")).unwrap();
    on_host(&world, "git init -q");
    gate.open();
    running.wait().ok();
    assert_eq!(names(&world.workspace), [".git", "go", "ready"]);
    assert!(world.exists(".git/HEAD"));
}

#[test]
fn the_temp_folder_goes_with_the_session() {
    for world in sandboxed() {
        let temp = tempfile::tempdir().unwrap();
        let world = world.with_env("TMPDIR", temp.path());
        let [made] = run(&world, ["mktemp"]);
        assert!(!made.card.failed && made.code.is_none(), "{made:?}");
        wait_until("it to go", || names(temp.path()).is_empty());
    }
}

#[test]
fn a_bubblewrap_that_may_not_run_is_probed_once_and_landlock_takes_over() {
    let world = World::new();
    let folders = [world.path("bin"), world.home.join("bin")];
    for (folder, name) in folders.iter().zip(["planted", "installed"]) {
        let script = format!(
            "#!/bin/sh\necho {name} >>{}/probes\nexit 1\n",
            world.home.display()
        );
        // Written by a child, as a file that this process has open for writing cannot be run.
        on_host(
            &world,
            &format!("mkdir {0}; echo '{script}' >{0}/bwrap", folder.display()),
        );
        fs::set_permissions(folder.join("bwrap"), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let path = std::env::var_os("PATH").unwrap();
    let path =
        std::env::join_paths(folders.into_iter().chain(std::env::split_paths(&path))).unwrap();
    let world = world.with_env("PATH", path);
    run(&world, ["touch inside", "touch ~/outside"]);
    assert_eq!(world.read(world.home.join("probes")), "installed\n");
    assert!(world.exists("inside") && !world.home.join("outside").exists());
}

#[test]
fn ordinary_work_just_works() {
    let Some(pytest) = tool("venv/bin/pytest") else {
        return;
    };
    let real = |name: &str, folder: &str| {
        std::env::var_os(name).unwrap_or_else(|| dirs::home_dir().unwrap().join(folder).into())
    };
    for world in sandboxed() {
        let world = world.with_env("RUSTUP_HOME", real("RUSTUP_HOME", ".rustup"));
        world.write(
            "Cargo.toml",
            "[package]\nname = 'a'\nedition = '2021'\n[workspace]\n",
        );
        world.write("src/lib.rs", "#[test] fn passes() {}\n");
        world.write(
            "test_a.py",
            "def test_a(tmp_path): (tmp_path / 'a').write_text('a')\n",
        );
        world.write(
            "package.json",
            r#"{"scripts": {"test": "node --test a.test.js"}}"#,
        );
        world.write("a.test.js", "require('node:test')('passes', () => {});\n");
        world.write("notes", "old\n");
        on_host(&world, &format!("git init -q; {COMMIT}; echo new >notes"));
        let results = run(
            &world,
            [
                "git status --short",
                "git diff",
                "cargo test",
                pytest.to_str().unwrap(),
                "npm test",
            ],
        );
        for (result, expected) in
            results
                .iter()
                .zip([" M notes\n", "+new", "1 passed", "1 passed", "pass 1"])
        {
            assert!(
                !result.card.failed && result.text.contains(expected),
                "{result:#?}"
            );
        }
    }
}

#[test]
fn under_bubblewrap_nested_repositories_are_protected_and_reveal_no_secret() {
    let world = World::new();
    world.config("sandbox.backend = 'bubblewrap'\npermissions.secret = ['private']");
    world.write("private/inner/key", "hidden");
    world.write("module/.git", "gitdir: ../private/inner\n");
    world.write(".gitignore", "/ignored\n/build\n");
    on_host(
        &world,
        "for it in . a/b ignored build/clone private/repo; do git init -q $it; done",
    );
    let [work, refused @ ..] = run(
        &world,
        [
            "touch a/b/file module/file && git -C a/b status && rm -r build",
            "touch a/b/.git/hooks/x",
            "touch ignored/.git/hooks/x",
            "echo 'gitdir: elsewhere' > module/.git",
            "mv a/b a/c",
            "cat private/inner/key",
            "cat private/repo/.git/HEAD",
        ],
    );
    assert!(!work.card.failed, "{work:?}");
    for result in refused {
        assert!(result.card.failed, "{result:?}");
    }
}

#[test]
fn under_landlock_a_command_cannot_enter_the_thread_that_opens_terminals() {
    let script = "import ctypes, glob, os, sys\n\
        for task in glob.glob(f'/proc/{sys.argv[1]}/task/*'):\n\
        \x20   seized = ctypes.CDLL(None).ptrace(0x4206, int(os.path.basename(task)), 0, 0) == 0\n\
        \x20   opened = [os.system(f'true 2>&- <{task}/{it}') == 0 for it in ('mem', 'fd/0', 'root')]\n\
        \x20   print('entered' if seized or any(opened) else 'closed')\n";
    let world = with_backend("landlock");
    world.write("probe.py", script);
    let [result] = run(&world, ["python3 probe.py $PPID"]);
    assert!(
        result.text.contains("closed") && !result.text.contains("entered"),
        "{result:?}"
    );
}
