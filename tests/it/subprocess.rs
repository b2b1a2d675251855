//! The subprocess seam, used as a background job or a language server would use it.

use std::sync::Arc;

use belay_kernel::{Config, Mount, NoConfig, Plugin, Scope};
use belay_seams::*;

use crate::support::World;

/// Cargo sets it for every test.
const SECRET: &str = "CARGO_MANIFEST_DIR";

struct Keys;

impl Plugin for Keys {
    const ID: &str = "keys";
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> belay_kernel::Result<()> {
        cx.add(SECRET, Arc::new(SecretVariable));
        Ok(())
    }
}

struct Host {
    agent: Arc<dyn Agent>,
    world: World,
    _scope: Scope,
}

impl Host {
    async fn new(backend: &str) -> Self {
        let (world, scope, mut config) = (World::new(), Scope::default(), Config::default());
        let mut plugins = belay_plugins::bundle(Workspace {
            opened: None,
            root: world.workspace.clone(),
            config_dir: world.belay_home.clone(),
            data_dir: world.belay_home.clone(),
        });
        plugins.push(Keys.into());
        for setting in [
            format!("subprocess.binary={}", env!("CARGO_BIN_EXE_belay")),
            format!("sandbox.backend={backend}"),
        ] {
            config.assign("test", &setting).unwrap();
        }
        drop(scope.apply(plugins, config).unwrap());
        let agent = scope
            .view()
            .get::<dyn Agents>()
            .unwrap()
            .create(None)
            .await
            .unwrap();
        Self {
            agent,
            world,
            _scope: scope,
        }
    }

    async fn spawn(
        &self,
        argv: &[&str],
        isolation: Isolation,
    ) -> std::io::Result<Box<dyn Process>> {
        let program = Program {
            argv: argv.iter().map(|&it| it.into()).collect(),
            cwd: self.world.workspace.clone(),
            stdin: true,
            ..Program::default()
        };
        let session = self.agent.session();
        session
            .view()
            .get::<dyn Subprocess>()
            .unwrap()
            .spawn(session, program, isolation)
            .await
    }

    async fn shell(&self, script: &str) -> Box<dyn Process> {
        self.spawn(&["bash", "-c", script], Isolation::Unconfined)
            .await
            .unwrap()
    }

    fn writable(&self) -> Isolation {
        Isolation::Confined(Confinement {
            readable: Vec::new(),
            writable: vec![self.world.workspace.clone()],
            ..Confinement::default()
        })
    }
}

async fn collect(mut process: Box<dyn Process>) -> (Vec<u8>, Vec<u8>, Exit) {
    let (mut stdout, mut stderr) = (vec![], vec![]);
    loop {
        match process.next().await.unwrap() {
            ProcessEvent::Stdout(bytes) => stdout.extend(bytes),
            ProcessEvent::Stderr(bytes) => stderr.extend(bytes),
            ProcessEvent::Exited(exit) => return (stdout, stderr, exit),
        }
    }
}

#[tokio::test]
async fn input_comes_back_whole_and_a_neglected_process_holds_up_no_other() {
    let host = Host::new("none").await;
    let mut neglected = host
        .shell("head -c 3000000 /dev/zero; touch finished")
        .await;
    let echo = host.shell("cat; echo bye >&2; exit 4").await;
    let input: Vec<_> = (0..5_000_000u32).map(|n| (n % 251) as u8).collect();
    echo.write(&input);
    echo.close_stdin();
    assert!(collect(echo).await == (input, b"bye\n".into(), Exit::Code(4)));
    assert!(!host.world.exists("finished"));
    assert_eq!(neglected.wait().await.unwrap(), Exit::Code(0));
    assert!(host.world.exists("finished"));
}

#[tokio::test]
async fn dropping_a_process_kills_it() {
    let host = Host::new("none").await;
    let mut holder = host
        .shell("exec 9>lock; flock 9; echo held; sleep 600")
        .await;
    holder.next().await.unwrap();
    drop(holder);
    assert_eq!(
        host.shell("flock -w 90 lock true")
            .await
            .wait()
            .await
            .unwrap(),
        Exit::Code(0)
    );
}

#[tokio::test]
async fn a_secret_variable_is_not_inherited() {
    assert!(std::env::var_os(SECRET).is_some());
    let host = Host::new("none").await;
    let (stdout, ..) = collect(host.shell(&format!("echo ${{{SECRET}-unset}}")).await).await;
    assert_eq!(stdout, b"unset\n");
}

#[tokio::test]
async fn what_cannot_be_confined_or_found_does_not_start() {
    let host = Host::new("none").await;
    let refused = host
        .spawn(&["touch", "ran"], host.writable())
        .await
        .err()
        .unwrap();
    assert!(refused.to_string().contains("no sandbox") && !host.world.exists("ran"));
    let missing = host
        .spawn(&["./absent"], Isolation::Unconfined)
        .await
        .err()
        .unwrap();
    assert!(missing.to_string().contains("`./absent`"), "{missing}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_new_confinement_ends_the_old_sandbox() {
    for backend in ["bubblewrap", "landlock"] {
        let host = Host::new(backend).await;
        let mut old = host
            .spawn(&["sleep", "600"], host.writable())
            .await
            .unwrap();
        let read_only = Isolation::Confined(Confinement::default());
        let mut touch = host.spawn(&["touch", "new"], read_only).await.unwrap();
        assert_eq!(touch.wait().await.unwrap(), Exit::Code(1));
        assert!(old.wait().await.is_err() && !host.world.exists("new"));
    }
}

#[tokio::test]
async fn a_service_talks_through_pipes_and_ends_with_them() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let host = Host::new("none").await;
    let view = host.agent.session().view();
    let start = async |script: &str| {
        let program = Program {
            argv: vec!["bash".into(), "-c".into(), script.into()],
            cwd: host.world.workspace.clone(),
            stdin: true,
            ..Program::default()
        };
        let subprocess = view.get::<dyn Subprocess>().unwrap();
        let process = subprocess.spawn_service(&view, program, Isolation::Unconfined);
        Pipes::new(process.await.unwrap())
    };
    let mut echo = start("cat; seq 9999 >&2; exit 4").await;
    let (input, mut output) = (vec![7; 1 << 20], vec![]);
    echo.stdin.write_all(&input).await.unwrap();
    drop(echo.stdin);
    echo.stdout.read_to_end(&mut output).await.unwrap();
    assert!(output == input);
    let words = echo.last_words.text();
    assert!(words.starts_with("exit 4: 96") && words.ends_with("9999") && words.len() < 2100);

    let mut holder = start("exec 9>lock; flock 9; echo held; sleep 600").await;
    holder.stdout.read_u8().await.unwrap();
    drop(holder);
    let mut waiter = host.shell("flock -w 90 lock true").await;
    assert_eq!(waiter.wait().await.unwrap(), Exit::Code(0));
}
