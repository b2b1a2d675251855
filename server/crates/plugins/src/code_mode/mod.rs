//! Code Mode: `run_code` takes a script that calls the tools on offer, so that only what the
//! script prints or returns enters the model's context.

mod declare;
mod quickjs;
mod run;

use std::num::{NonZeroU16, NonZeroU32};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use belay_kernel::{Mount, Plugin, Result, View, seams};
use belay_protocol::ToolSpec;
use belay_seams::*;
use belay_session::OpenCall;
use futures::FutureExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use quickjs::QuickJs;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// How long a script may compute. Waiting for tools and approvals does not count.
    time_ms: NonZeroU32,
    /// The most memory that a script may hold.
    memory_mb: NonZeroU16,
    /// The size of a script's call stack, from 256 to 16384.
    stack_kb: u16,
    /// How many tool calls a script may make.
    calls: u32,
    /// The largest arguments or result of one call, as JSON.
    value_kb: NonZeroU32,
    /// How much the model gets of what a script prints, and of what it returns.
    output_kb: NonZeroU16,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            time_ms: const { NonZeroU32::new(10_000).unwrap() },
            memory_mb: const { NonZeroU16::new(128).unwrap() },
            stack_kb: 4096,
            calls: 1000,
            value_kb: const { NonZeroU32::new(4096).unwrap() },
            output_kb: const { NonZeroU16::new(32).unwrap() },
        }
    }
}

pub struct CodeMode;

impl Plugin for CodeMode {
    const ID: &str = "code-mode";
    const PROVIDES: &[&str] = seams![dyn Scripts];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        // QuickJS takes a larger stack for one without a limit.
        if !(256..=16384).contains(&config.stack_kb) {
            return Err(cx.fail("code-mode.stack_kb must be from 256 to 16384"));
        }
        cx.provide::<dyn Scripts>(Arc::new(Runner(ScriptLimits {
            time: Duration::from_millis(config.time_ms.get().into()),
            memory_bytes: usize::from(config.memory_mb.get()) << 20,
            stack_bytes: usize::from(config.stack_kb) << 10,
            calls: config.calls as usize,
            value_bytes: (config.value_kb.get() as usize) << 10,
            output_bytes: usize::from(config.output_kb.get()) << 10,
        })));
        Ok(())
    }
}

struct Runner(ScriptLimits);

#[async_trait]
impl Scripts for Runner {
    fn tool(&self, tools: Toolset, alone: bool) -> Arc<dyn Tool> {
        Arc::new(RunCode {
            limits: self.0,
            tools: Arc::new(tools),
            alone,
            spec: OnceLock::new(),
        })
    }

    async fn run(
        &self,
        cx: &CallContext,
        source: ScriptSource,
        tools: &Toolset,
        earlier: Vec<SettledCall>,
    ) -> Result<Output, ToolError> {
        run::run(cx, self.0, source, tools, earlier).await
    }
}

const DESCRIPTION: &str = "Run JavaScript that calls tools, as in `const {text} = await \
    tools.read({path})`. You see only what it returns or gives to console.log, so filter and \
    combine results in the script. Promise.all runs reads side by side. A failed call throws an \
    Error with a `code`. There are no modules, timers, fetch or types, and no variable outlives the \
    script.";

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The body of an async function
    code: String,
}

struct RunCode {
    limits: ScriptLimits,
    tools: Arc<Toolset>,
    alone: bool,
    spec: OnceLock<ToolSpec>,
}

#[async_trait]
impl Tool for RunCode {
    fn spec(&self) -> &ToolSpec {
        self.spec.get_or_init(|| ToolSpec {
            name: RUN_CODE.into(),
            description: format!("{DESCRIPTION}\n{}", declare::tools(&self.tools, self.alone)),
            parameters: parameters::<Args>(),
        })
    }

    fn title(&self, arguments: &Value) -> String {
        crate::text::one_line(arguments["code"].as_str().unwrap_or_default())
    }

    /// It may come to write.
    fn shared(&self, _: &Value) -> bool {
        false
    }

    /// A script touches nothing itself; each of its calls is judged.
    async fn plan(&self, cx: CallContext, arguments: &Value) -> Result<Plan, ToolError> {
        let Args { code } = parse_arguments(arguments)?;
        let source = ScriptSource {
            code,
            ..ScriptSource::default()
        };
        let (limits, tools) = (self.limits, self.tools.clone());
        let work = async move { run::run(&cx, limits, source, &tools, Vec::new()).await };
        Ok(Plan {
            access: Vec::new(),
            work: Ok(work.boxed()),
        })
    }

    async fn recover(&self, _: &View, _: &OpenCall) -> Option<Verdict> {
        None
    }
}
