//! Parses with tree-sitter, in time and memory that grow no faster than the text.
//!
//! The library asks now and then whether to go on, which bounds its time. That cannot bound its
//! memory: where it has kept many readings open, as in `a < a < a < …`, one step copies each of them,
//! and takes gigabytes. So its allocator keeps a ledger, and unwinds out of a parse that overdraws.
//! Nothing else may call tree-sitter's parser, since the allocator must be in place before any use.

#![expect(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{c_char, c_void};
use std::panic::{catch_unwind, resume_unwind};
use std::sync::Once;
use std::time::Duration;
use std::{mem, ptr};

use rustc_hash::FxHashMap;
use tree_sitter::{Language, Parser, Tree, ffi};

use crate::thread_time::thread_time;

/// A parse may take this much, and so much more for each byte that it has passed.
const TIME: Duration = Duration::from_millis(200);
const TIME_PER_BYTE: Duration = Duration::from_micros(10);
/// It may hold this much, and so much more for each byte of the text. Usual code needs about 50.
const MEMORY: usize = 16 << 20;
const MEMORY_PER_BYTE: usize = 256;

pub enum Overrun {
    Time,
    Memory,
}

pub fn parse(language: &Language, text: &[u8]) -> Result<Tree, Overrun> {
    static ALLOCATOR: Once = Once::new();
    ALLOCATOR.call_once(set_allocator);
    LEDGER.set(Some(Ledger {
        blocks: FxHashMap::default(),
        room: MEMORY + MEMORY_PER_BYTE * text.len(),
    }));
    // These two calls must not unwind, and take far less than `MEMORY`.
    let mut parser = Parser::new();
    let suits = parser.set_language(language);
    suits.expect("the grammars suit the library");
    let parser = parser.into_raw();
    // SAFETY: the parser is whole, and only this function has it.
    let ended = catch_unwind(|| unsafe { run(parser, text) });
    let ledger = LEDGER.take();
    let overrun = match ended {
        Ok(tree) if tree.is_null() => Overrun::Time,
        Err(_) => Overrun::Memory,
        // SAFETY: the call returned, so both are whole, and nothing else has either.
        Ok(tree) => unsafe {
            drop(Parser::from_raw(parser));
            return Ok(Tree::from_raw(tree));
        },
    };
    // The library cannot free a parser that it left half-way through a step, and frees a deep one by
    // recursion. Only the few bytes of a grammar's own scanner are not in the ledger, and are lost.
    for block in ledger.into_iter().flat_map(|it| it.blocks.into_keys()) {
        // SAFETY: each is a live block of libc's. Only the parser points to it, and that is not used again.
        unsafe { libc::free(block) };
    }
    Err(overrun)
}

/// Null if time runs out. The library's own wrapper would not let the allocator unwind through it.
///
/// # Safety
/// `parser` is whole and has a language. After an unwinding it must not be used or deleted.
unsafe fn run(parser: *mut ffi::TSParser, text: &[u8]) -> *mut ffi::TSTree {
    unsafe extern "C" fn read(
        text: *mut c_void,
        at: u32,
        _: ffi::TSPoint,
        length: *mut u32,
    ) -> *const c_char {
        // SAFETY: `text` is the input's payload, and `length` the library's place for the answer.
        let (text, length) = unsafe { (*text.cast::<&[u8]>(), &mut *length) };
        let rest = text.get(at as usize..).unwrap_or_default();
        *length = rest.len() as u32;
        rest.as_ptr().cast()
    }

    unsafe extern "C" fn is_late(state: *mut ffi::TSParseState) -> bool {
        // SAFETY: the state is the library's, and has the options' payload.
        let (state, began) = unsafe { (*state, *(*state).payload.cast::<Duration>()) };
        thread_time() - began > TIME + TIME_PER_BYTE * state.current_byte_offset
    }

    let began = thread_time();
    let input = ffi::TSInput {
        payload: (&raw const text).cast_mut().cast(),
        read: Some(read),
        encoding: ffi::TSInputEncodingUTF8,
        decode: None,
    };
    let options = ffi::TSParseOptions {
        payload: (&raw const began).cast_mut().cast(),
        progress_callback: Some(is_late),
    };
    // SAFETY: the declaration is that of `ffi`, and both payloads outlive the call.
    unsafe { ts_parser_parse_with_options(parser, ptr::null(), input, options) }
}

// As in `ffi`, but for the unwinding. C has no destructors, so its frames are merely left.
unsafe extern "C-unwind" {
    fn ts_parser_parse_with_options(
        parser: *mut ffi::TSParser,
        old_tree: *const ffi::TSTree,
        input: ffi::TSInput,
        options: ffi::TSParseOptions,
    ) -> *mut ffi::TSTree;
}

/// The blocks that a parse holds, with their sizes.
struct Ledger {
    blocks: FxHashMap<*mut c_void, usize>,
    room: usize,
}

thread_local! {
    /// `None` outside a parse.
    static LEDGER: RefCell<Option<Ledger>> = const { RefCell::new(None) };
}

/// The blocks stay plain ones of libc's, so a tree can outlive its ledger.
fn set_allocator() {
    unsafe extern "C-unwind" fn malloc(size: usize) -> *mut c_void {
        enter(size, || unsafe { libc::malloc(size) })
    }

    unsafe extern "C-unwind" fn calloc(count: usize, size: usize) -> *mut c_void {
        let total = count.saturating_mul(size);
        enter(total, || unsafe { libc::calloc(count, size) })
    }

    unsafe extern "C-unwind" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
        enter(size, || {
            strike(block);
            unsafe { libc::realloc(block, size) }
        })
    }

    unsafe extern "C" fn free(block: *mut c_void) {
        strike(block);
        unsafe { libc::free(block) }
    }

    // SAFETY: each passes its arguments on to libc, and no parser exists yet. Only C calls them, to
    // which the two kinds of function are the same.
    #[expect(clippy::missing_transmute_annotations)]
    unsafe {
        tree_sitter::set_allocator(Some(tree_sitter::Allocator {
            malloc: mem::transmute(malloc as *const ()),
            calloc: mem::transmute(calloc as *const ()),
            realloc: mem::transmute(realloc as *const ()),
            free,
        }));
    }
}

/// Allocates, unless the parse has no room for `size`. Then it unwinds, without a panic's message.
fn enter(size: usize, allocate: impl FnOnce() -> *mut c_void) -> *mut c_void {
    if LEDGER.with_borrow(|it| it.as_ref().is_some_and(|it| size > it.room)) {
        resume_unwind(Box::new(()));
    }
    let block = allocate();
    if block.is_null() && size > 0 {
        std::process::abort();
    }
    LEDGER.with_borrow_mut(|ledger| {
        if let Some(ledger) = ledger {
            ledger.room -= size;
            ledger.blocks.insert(block, size);
        }
    });
    block
}

fn strike(block: *mut c_void) {
    LEDGER.with_borrow_mut(|ledger| {
        if let Some(ledger) = ledger {
            ledger.room += ledger.blocks.remove(&block).unwrap_or(0);
        }
    });
}
