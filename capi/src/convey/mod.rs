//! The routines of convey.h and biconvey.h.

mod elastic;
mod errors;
mod hand;
mod items;
mod makers;
mod replies;
mod session;

use std::ffi::{c_int, c_void};

use windrow::conveyor::{Options, State};
use windrow::raw::Untyped;

use self::elastic::Elastic;
use self::hand::Hand;
use crate::job::Keeper;

const FAIL: c_int = 0;
const OK: c_int = 1;

type Answer = unsafe extern "C" fn(query: *const u8, reply: *mut u8, context: *mut c_void);

/// What a `convey_t` and a `biconvey_t` are. One thread uses it at a time, and needs no turn for the
/// buffers that it has in hand.
#[repr(C)]
struct Conveyor {
    hand: Hand,
    /// Made by the first session, and again by one that it does not suit.
    engine: Option<Untyped<'static>>,
    /// That of the session's items; zero while it is dormant.
    item_bytes: usize,
    /// By `enum convey_statistic`: since it was made, and as they were at the last reset.
    counts: [i64; 8],
    counts_at_reset: [i64; 8],
    /// A copy of the last pulled item, where the program may point to it for longer than it lasts.
    held: Aligned,
    elastic: Option<Elastic>,
    /// The size of a reply, and how one is made.
    replies: Option<(usize, Answer, *mut c_void)>,
    options: Options,
    max_bytes: usize,
    is_steady: bool,
    is_quiet: bool,
    _keeper: Keeper,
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
    /// `None` while it is dormant.
    fn open(&mut self) -> Option<&mut Untyped<'static>> {
        self.engine.as_mut().filter(|_| self.item_bytes > 0)
    }

    /// `None` unless the program may push.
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
struct Aligned(Vec<Line>);

impl Aligned {
    fn keep(&mut self, bytes: &[u8]) -> *mut u8 {
        if self.0.len() * 64 <= bytes.len() {
            self.0.resize(bytes.len() / 64 + 1, Line([0; 64]));
        }
        // SAFETY: there is room.
        unsafe { self.start().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.start()
    }

    fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}
