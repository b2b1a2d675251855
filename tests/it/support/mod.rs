//! What the tests share: a scripted model server, and a scratch world to run the real binary in.
//!
//! ```ignore
//! let model = Model::script([Reply::call("read", json!({"path": "a"})), Reply::text("Done.")]);
//! let world = World::new().with_model(&model);
//! world.write("a", "hello");
//! assert_eq!(world.run(&["run", "Read a."]).ok(), "Done.\n");
//! assert!(world.results()[0].text.contains("hello"));
//! ```

pub mod editor;
pub mod lsp;
mod model;
mod probe;
mod process;
mod reply;
mod request;
pub mod rig;
pub mod rules;
pub mod terminal;
mod world;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use model::Model;
pub use process::{Output, Running};
pub use reply::{Gate, Reply, delta, sse};
pub use request::Request;
pub use world::World;

/// How long a test waits for something that should happen at once. It only turns a hang into a failure.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// Polls until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    wait_for(what, || done().then_some(()));
}

/// The root of the repository.
pub fn repository() -> PathBuf {
    let mut root = PathBuf::from(env!("CARGO_MANIFEST_DIR"));
    root.pop();
    root
}

/// Something that `tests/setup` installs, such as `editors/bin/nvim`. Without it the test should
/// return early; in CI it fails.
#[track_caller]
pub fn tool(path: &str) -> Option<PathBuf> {
    let tools = std::env::var_os("BELAY_TEST_TOOLS").map(PathBuf::from);
    let tools = tools.or_else(|| Some(dirs::home_dir()?.join(".cache/belay-test")));
    let path = tools.unwrap_or_default().join(path);
    if path.exists() {
        return Some(path);
    }
    let missing = format!("{} is missing; tests/setup installs it", path.display());
    assert!(
        !std::env::var("CI").is_ok_and(|ci| ci == "true"),
        "{missing}"
    );
    // Straight to stderr, since the test runner hides what a passing test prints.
    let _ = std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("skipped: {missing}\n").as_bytes(),
    );
    None
}
