//! The routines of convey.h and biconvey.h.

mod constructors;
mod elastic;
mod errors;
mod inline;
mod items;
mod replies;
mod session;

use std::ffi::{c_int, c_void};

use windrow::conveyor::{Options, State};
use windrow::raw::Untyped;

use self::elastic::Elastic;
use self::inline::InlineState;
use crate::job::KeepAlive;

const FAIL: c_int = 0;
const OK: c_int = 1;

/// The program's function that computes a biconveyor's reply.
type Answer = unsafe extern "C" fn(query: *const u8, reply: *mut u8, context: *mut c_void);

/// The object behind both `convey_t` and `biconvey_t`. One thread uses a conveyor at a time, so a
/// push or pull that touches only the conveyor's own buffers does not take the global lock.
#[repr(C)]
struct Conveyor {
    /// Must come first: convey.h casts a conveyor to this type.
    inline: InlineState,
    /// Made by the first session, and replaced when a session needs other buffers.
    engine: Option<Untyped<'static>>,
    /// The size of the session's items; zero while the conveyor is dormant.
    item_bytes: usize,
    /// Statistics, indexed by `enum convey_statistic`. The current engine's own counts are not included.
    counts: [i64; 8],
    /// The totals at the last reset.
    counts_at_reset: [i64; 8],
    /// A copy of the item that the library pulled last. The program may keep a pointer to the item
    /// after the item's buffer has gone back to its sender.
    held: AlignedBytes,
    elastic: Option<Elastic>,
    /// For a biconveyor: the size of a reply, the function that computes a reply, and its context.
    replies: Option<(usize, Answer, *mut c_void)>,
    options: Options,
    /// The memory budget, or `usize::MAX` for the default.
    max_bytes: usize,
    is_steady: bool,
    /// Whether a misuse returns a code instead of ending the job.
    is_quiet: bool,
    _keep_alive: KeepAlive,
}

/// Indices of `counts`.
const BEGINS: usize = 0;
const PUSHES: usize = 1;
const PULLS: usize = 2;
const UNPULLS: usize = 3;
const ADVANCES: usize = 4;
const COMMS: usize = 5;
const SYNCS: usize = 6;
const BYTES: usize = 7;

impl Conveyor {
    /// The engine, unless the conveyor is dormant.
    fn open(&mut self) -> Option<&mut Untyped<'static>> {
        self.engine.as_mut().filter(|_| self.item_bytes > 0)
    }

    /// The engine, if the program may push.
    fn working(&mut self) -> Option<&mut Untyped<'static>> {
        let is_done = self.elastic.as_ref().is_some_and(|elastic| elastic.is_done);
        self.open().filter(|engine| engine.state() == State::Working && !is_done)
    }
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// Bytes that start on a multiple of `CONVEY_MAX_ALIGN`.
#[derive(Default)]
struct AlignedBytes(Vec<Line>);

impl AlignedBytes {
    fn copy_from(&mut self, bytes: &[u8]) {
        if self.0.len() * 64 <= bytes.len() {
            self.0.resize(bytes.len() / 64 + 1, Line([0; 64]));
        }
        // SAFETY: the vector now has more than `bytes.len()` bytes, and is borrowed exclusively, so
        // it cannot overlap `bytes`.
        unsafe { self.start().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }

    fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}
