//! Holds a script to its limits. A limit raises a flag, and the next interrupt ends the script
//! with an error that it cannot catch and that knows its line.

use std::cell::Cell;
use std::ptr::{NonNull, null_mut};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use belay_seams::*;
use rquickjs::allocator::{Allocator, RustAllocator};
use rquickjs::{Ctx, qjs};

/// The name of the script's code in a stack trace.
pub const FILE: &str = "<script>";
/// How far past its limit a script may allocate before the interrupt comes.
const OVERDRAFT: usize = 16 << 20;
/// What is added after a refusal, so that there is room for the error.
const RESERVE: usize = 1 << 20;
/// Interrupts that may pass while none falls in the script's own code.
const PROBES: u32 = 30;
/// Interrupts after which a script has proved that it swallows them.
const HOPELESS: u32 = 2000;

#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Time,
    Memory,
    Calls,
    Dropped,
}

impl Stop {
    pub fn error(self, limits: &ScriptLimits, line: Option<u32>) -> ToolError {
        let (code, what) = match self {
            Self::Time => (
                codes::TIMEOUT,
                format!(
                    "computed for more than {} ms (`code-mode.time_ms`). Look for a loop or a regex that does not end",
                    limits.time.as_millis()
                ),
            ),
            Self::Memory => (
                SCRIPT_LIMIT,
                format!(
                    "used more than {} MB of memory (`code-mode.memory_mb`). Keep less at a time",
                    limits.memory_bytes >> 20
                ),
            ),
            Self::Calls => (
                SCRIPT_LIMIT,
                format!(
                    "made more than {} calls (`code-mode.calls`). Do the work in parts",
                    limits.calls
                ),
            ),
            Self::Dropped => (codes::CANCELLED, "was stopped".into()),
        };
        ToolError::new(code, at(line, &format!("The script {what}.")))
    }
}

/// The text, after its line if that is known.
pub fn at(line: Option<u32>, text: &str) -> String {
    line.map_or_else(|| text.into(), |line| format!("line {line}: {text}"))
}

/// The innermost line of the script's own code in a stack trace.
pub fn line(stack: &str) -> Option<u32> {
    let mut places = stack.split(FILE).skip(1);
    places.find_map(|rest| {
        rest.strip_prefix(':')?
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    })
}

pub struct Guard {
    /// `None` while the engine is set up, which is not the script's time.
    pub deadline: Cell<Option<Instant>>,
    pub stop: Cell<Option<Stop>>,
    /// Where the script was seen as it was stopped.
    pub line: Cell<Option<u32>>,
    dropped: Arc<AtomicBool>,
    interrupts: Cell<u32>,
}

impl Guard {
    pub fn new(dropped: Arc<AtomicBool>) -> Rc<Self> {
        Rc::new(Self {
            deadline: Cell::new(None),
            stop: Cell::new(None),
            line: Cell::new(None),
            dropped,
            interrupts: Cell::new(0),
        })
    }

    /// The first reason stands.
    pub fn halt(&self, why: Stop) {
        self.stop.set(self.stop.get().or(Some(why)));
    }

    /// Whether the engine is to interrupt the script.
    pub fn interrupt(&self, context: NonNull<qjs::JSContext>) -> bool {
        if self.dropped.load(Relaxed) {
            self.halt(Stop::Dropped);
        } else if self.deadline.get().is_some_and(|it| Instant::now() > it) {
            self.halt(Stop::Time);
        }
        let Some(stop) = self.stop.get() else {
            return false;
        };
        let count = self.interrupts.replace(self.interrupts.get() + 1);
        if count > HOPELESS {
            // It keeps its memory, but no longer a processor.
            loop {
                std::thread::park();
            }
        }
        if stop != Stop::Time || self.line.get().is_some() || count >= PROBES {
            return true;
        }
        self.line.set(probe(context, count));
        self.line.get().is_some()
    }
}

/// The line that is running. In a loop of promises most interrupts fall between two jobs, where
/// there is none; the idle rounds make the next one fall elsewhere in the loop.
#[expect(unsafe_code)]
fn probe(context: NonNull<qjs::JSContext>, rounds: u32) -> Option<u32> {
    // SAFETY: only this context's code, on this thread and under the runtime's lock, causes an
    // interrupt, and no value outlives this function.
    let ctx = unsafe { Ctx::from_raw(context) };
    let stack = ctx.eval::<String, _>(format!(
        "{}new Error().stack",
        "(() => {})();".repeat(rounds as usize)
    ));
    line(&stack.inspect_err(|_| drop(ctx.catch())).ok()?)
}

/// QuickJS's own limit can be caught, and leaves no room for a stack trace.
pub struct Heap {
    guard: Rc<Guard>,
    used: usize,
    limit: usize,
    refused: bool,
}

impl Heap {
    pub fn new(guard: Rc<Guard>, limit: usize) -> Self {
        Self {
            guard,
            used: 0,
            limit,
            refused: false,
        }
    }

    fn admits(&mut self, more: usize) -> bool {
        let over = self.used.saturating_add(more).saturating_sub(self.limit);
        if over > 0 {
            self.guard.halt(Stop::Memory);
        }
        let admitted = over <= OVERDRAFT + if self.refused { RESERVE } else { 0 };
        self.refused |= !admitted;
        admitted
    }

    #[expect(unsafe_code)]
    fn counted(&mut self, block: *mut u8) -> *mut u8 {
        if !block.is_null() {
            // SAFETY: every caller has just got the block from `RustAllocator`.
            self.used += unsafe { RustAllocator::usable_size(block) };
        }
        block
    }
}

// SAFETY: each block is `RustAllocator`'s, and is passed on as it came.
#[expect(unsafe_code)]
unsafe impl Allocator for Heap {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        match self.admits(size) {
            true => self.counted(RustAllocator.alloc(size)),
            false => null_mut(),
        }
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        match self.admits(count.saturating_mul(size)) {
            true => self.counted(RustAllocator.calloc(count, size)),
            false => null_mut(),
        }
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        unsafe {
            self.used -= RustAllocator::usable_size(block);
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        let old = unsafe { RustAllocator::usable_size(block) };
        if size > old && !self.admits(size - old) {
            return null_mut();
        }
        let moved = unsafe { RustAllocator.realloc(block, size) };
        if !moved.is_null() {
            self.used -= old;
        }
        self.counted(moved)
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        unsafe { RustAllocator::usable_size(block) }
    }
}
