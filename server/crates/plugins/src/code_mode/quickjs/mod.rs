//! The code runtime: QuickJS, with a thread and a heap for each script. The engine has no module
//! loader and none of QuickJS's system libraries, so a script reaches only what `prelude.js` gives it.

mod engine;
mod guard;
mod marks;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_seams::*;
use tokio::sync::oneshot;

/// Room on the thread's stack for the frames that QuickJS does not check.
const STACK_MARGIN: usize = 1 << 20;
/// QuickJS interrupts JavaScript, but not every built-in function. After this the thread is left
/// to end when the function does.
const GRACE: Duration = Duration::from_secs(3);

pub struct QuickJs;

impl Plugin for QuickJs {
    const ID: &str = "quickjs";
    const PROVIDES: &[&str] = seams![dyn CodeRuntime];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.provide::<dyn CodeRuntime>(Arc::new(Self));
        Ok(())
    }
}

/// Tells the engine to advance.
struct Order {
    reply: Option<ScriptReply>,
    /// Gets the time that is left, too.
    done: oneshot::Sender<(ScriptProgress, Duration)>,
}

impl CodeRuntime for QuickJs {
    fn load(
        &self,
        source: ScriptSource,
        tools: Vec<String>,
        limits: ScriptLimits,
    ) -> Box<dyn LoadedScript> {
        let (orders, received) = mpsc::channel();
        let dropped = Arc::new(AtomicBool::new(false));
        let flag = dropped.clone();
        let thread = std::thread::Builder::new().name("script".into());
        let started = thread
            .stack_size(limits.stack_bytes + STACK_MARGIN)
            .spawn(move || {
                if let Err(error) = engine::serve(&source, &tools, limits, flag, &received) {
                    tracing::error!("the JavaScript engine did not start: {error}");
                }
            });
        if let Err(error) = started {
            tracing::error!("no thread for a script: {error}");
        }
        Box::new(Handle {
            orders,
            dropped,
            limits,
            left: limits.time,
        })
    }
}

struct Handle {
    orders: mpsc::Sender<Order>,
    dropped: Arc<AtomicBool>,
    limits: ScriptLimits,
    left: Duration,
}

#[async_trait]
impl LoadedScript for Handle {
    async fn advance(&mut self, reply: Option<ScriptReply>) -> ScriptProgress {
        let (done, progress) = oneshot::channel();
        _ = self.orders.send(Order { reply, done });
        let error = match tokio::time::timeout(self.left + GRACE, progress).await {
            Ok(Ok((progress, left))) => {
                self.left = left;
                return progress;
            }
            Ok(Err(_)) => ToolError::failed("The JavaScript engine failed."),
            Err(_) => guard::Stop::Time.error(&self.limits, None),
        };
        ScriptProgress {
            end: Some(Err(error)),
            ..ScriptProgress::default()
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.dropped.store(true, Relaxed);
    }
}
