//! A script's thread: it sets the engine up, and runs the script from one reply to the next.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use belay_seams::*;
use rquickjs::context::EvalOptions;
use rquickjs::{Context, Ctx, Error, Function, Object, Promise, Runtime, Value};
use rustc_hash::FxBuildHasher;

use super::guard::{self, FILE, Guard, Heap, Stop};
use super::{Order, marks};

/// How many rejections that nothing handles are kept track of, and how many of those are told.
const UNHANDLED: usize = 1000;
const TOLD: usize = 5;
const UNPRINTED: &str = "[… the rest is over `code-mode.output_kb`; print less]\n";

/// What the script has handed to its host.
#[derive(Default)]
struct Outbox {
    progress: ScriptProgress,
    calls: usize,
    replies: usize,
    printed: usize,
    /// By the hash of the promise.
    unhandled: Vec<(u64, String)>,
}

pub fn serve(
    source: &ScriptSource,
    tools: &[String],
    limits: ScriptLimits,
    dropped: Arc<AtomicBool>,
    orders: &mpsc::Receiver<Order>,
) -> rquickjs::Result<()> {
    let (guard, outbox) = (Guard::new(dropped), Rc::<RefCell<Outbox>>::default());
    let runtime = Runtime::new_with_alloc(Heap::new(guard.clone(), limits.memory_bytes))?;
    runtime.set_max_stack_size(limits.stack_bytes);
    let context = Context::full(&runtime)?;
    let (watching, raw, tracking) = (guard.clone(), context.as_raw(), outbox.clone());
    runtime.set_interrupt_handler(Some(Box::new(move || watching.interrupt(raw))));
    runtime.set_host_promise_rejection_tracker(Some(Box::new(
        move |_, promise, reason, handled| {
            let id = FxBuildHasher.hash_one(&promise);
            if handled {
                let unhandled = &mut tracking.borrow_mut().unhandled;
                if let Some(at) = unhandled.iter().rposition(|it| it.0 == id) {
                    unhandled.remove(at);
                }
            } else if tracking.borrow().unhandled.len() < UNHANDLED {
                let text = belay_session::display::shorten(&explain(&reason), 300);
                tracking.borrow_mut().unhandled.push((id, text));
            }
        },
    )));
    context.with(|ctx| {
        let mut engine = Engine {
            prelude: prelude(&ctx, source, tools, limits, &guard, &outbox)?,
            ctx,
            main: None,
            guard: &guard,
            outbox: &outbox,
            limits,
        };
        let mut left = limits.time;
        for Order { reply, done } in orders {
            let deadline = Instant::now() + left;
            guard.deadline.set(Some(deadline));
            let end = engine.advance(&source.code, reply);
            left = deadline.saturating_duration_since(Instant::now());
            let progress = std::mem::take(&mut outbox.borrow_mut().progress);
            _ = done.send((ScriptProgress { end, ..progress }, left));
        }
        Ok(())
    })
}

/// Runs `prelude.js`, and gives what it returns.
fn prelude<'js>(
    ctx: &Ctx<'js>,
    source: &ScriptSource,
    tools: &[String],
    limits: ScriptLimits,
    guard: &Rc<Guard>,
    outbox: &Rc<RefCell<Outbox>>,
) -> rquickjs::Result<Object<'js>> {
    let (guard, calling, printing) = (guard.clone(), outbox.clone(), outbox.clone());
    let call = move |name: String, arguments: String, stack: String| {
        let mut outbox = calling.borrow_mut();
        if outbox.calls == limits.calls && guard.stop.get().is_none() {
            guard.halt(Stop::Calls);
            guard.line.set(guard::line(&stack));
        }
        if guard.stop.get().is_none() {
            outbox.calls += 1;
            outbox.progress.calls.push((name, arguments));
        }
    };
    let print = move |text: String| {
        let mut outbox = printing.borrow_mut();
        if let Some(room) = limits.output_bytes.checked_sub(outbox.printed) {
            let rest = if text.len() > room { UNPRINTED } else { "" };
            outbox
                .progress
                .printed
                .extend([&text[..text.floor_char_boundary(room)], "\n", rest]);
            outbox.printed += text.len() + 1;
            if rest.is_empty() {
                outbox.printed = outbox.printed.min(limits.output_bytes);
            }
        }
    };
    let setup = serde_json::json!({
        "names": tools,
        "args": source.args,
        "began": source.began,
        "valueBytes": limits.value_bytes,
    });
    let install: Function = ctx.eval(include_str!("prelude.js"))?;
    install.call((
        ctx.json_parse(setup.to_string())?,
        Function::new(ctx.clone(), call)?,
        Function::new(ctx.clone(), print)?,
    ))
}

struct Engine<'a, 'js> {
    ctx: Ctx<'js>,
    prelude: Object<'js>,
    main: Option<Promise<'js>>,
    guard: &'a Guard,
    outbox: &'a RefCell<Outbox>,
    limits: ScriptLimits,
}

impl<'js> Engine<'_, 'js> {
    fn advance(
        &mut self,
        code: &str,
        reply: Option<ScriptReply>,
    ) -> Option<Result<String, ToolError>> {
        let ran = self.run(code, reply);
        let thrown = self.ctx.has_exception().then(|| self.ctx.catch());
        if let Some(stop) = self.guard.stop.get() {
            let lines = [thrown.as_ref().and_then(line_of), self.guard.line.get()];
            let line = match stop {
                Stop::Calls => lines[1],
                _ => lines[0].or(lines[1]),
            };
            return Some(Err(stop.error(&self.limits, line)));
        }
        let failure = |error: Error| {
            let text = thrown.as_ref().map_or_else(|| error.to_string(), explain);
            let traceless = thrown.clone().filter(|it| line_of(it).is_none());
            let text = guard::at(traceless.and_then(|it| self.thrown_at(it)), &text);
            // The brace that closes the function is on a line that the script does not have.
            let last = code.split('\n').count();
            let text = match text.strip_prefix(&format!("line {}:", last + 1)) {
                Some(rest) => format!("line {last}:{rest} (at the end; is something left open?)"),
                None => text,
            };
            ToolError::new(SCRIPT_ERROR, text)
        };
        ran.unwrap_or_else(|error| Some(Err(failure(error))))
    }

    fn run(
        &mut self,
        code: &str,
        reply: Option<ScriptReply>,
    ) -> rquickjs::Result<Option<Result<String, ToolError>>> {
        match reply {
            None => {
                let mut options = EvalOptions::default();
                (options.strict, options.filename) = (false, Some(FILE.into()));
                // The head shares the first line, so that every line keeps its number.
                let text = marks::marked(format!("(async function () {{{code}\n}})()"));
                self.main = Some(self.ctx.eval_with_options(text, options)?);
            }
            Some(ScriptReply {
                number,
                outcome,
                time,
            }) => {
                self.outbox.borrow_mut().replies += 1;
                let (code, text) =
                    outcome.map_or_else(|(code, text)| (Some(code), text), |json| (None, json));
                self.function("reply")?
                    .call::<_, ()>((number as f64, time as f64, text, code))?;
            }
        }
        if let Err(error) = self.ctx.drain_jobs() {
            return Err(self.ctx.throw(error.into_value(&self.ctx)?));
        }
        let returned = self
            .main
            .as_ref()
            .and_then(|main| main.result::<Value>())
            .transpose()?;
        let (calls, replies) = {
            let outbox = self.outbox.borrow();
            (outbox.calls, outbox.replies)
        };
        if replies < calls || self.guard.stop.get().is_some() {
            return Ok(None);
        }
        let Some(returned) = returned else {
            let stack: String = self.function("stuck")?.call(())?;
            let text = guard::at(
                guard::line(&stack),
                "The script waits for a promise that nothing can settle.",
            );
            return Ok(Some(Err(ToolError::new(SCRIPT_ERROR, text))));
        };
        let mut text: String = self.function("result")?.call((returned,))?;
        for (_, error) in self.outbox.borrow().unhandled.iter().take(TOLD) {
            text += &format!("\n[Nothing awaited this failure: {error}]");
        }
        Ok(Some(Ok(text)))
    }

    fn thrown_at(&self, value: Value<'js>) -> Option<u32> {
        let line = self
            .function("thrownAt")
            .and_then(|it| it.call::<_, Option<u32>>((value,)));
        line.inspect_err(|_| drop(self.ctx.catch())).ok()?
    }

    fn function(&self, name: &str) -> rquickjs::Result<Function<'js>> {
        self.prelude.get(name)
    }
}

/// A property of a thrown object, if it is a string.
fn text_of(thrown: &Value<'_>, property: &str) -> Option<String> {
    let value = thrown.as_object()?.get::<_, Value>(property);
    let value = value.inspect_err(|_| drop(thrown.ctx().catch())).ok()?;
    value.as_string()?.to_string_lossy().ok()
}

fn line_of(thrown: &Value<'_>) -> Option<u32> {
    guard::line(&text_of(thrown, "stack")?)
}

fn explain(thrown: &Value<'_>) -> String {
    let Some(message) = text_of(thrown, "message") else {
        let json = thrown.ctx().json_stringify(thrown.clone());
        let json = json
            .inspect_err(|_| drop(thrown.ctx().catch()))
            .ok()
            .flatten();
        let shown = json.and_then(|it| it.to_string_lossy().ok());
        return format!(
            "The script threw {}.",
            shown.as_deref().unwrap_or(thrown.type_name())
        );
    };
    let kind = text_of(thrown, "code").or_else(|| text_of(thrown, "name"));
    guard::at(
        line_of(thrown),
        &format!("{}: {message}", kind.as_deref().unwrap_or("Error")),
    )
}
