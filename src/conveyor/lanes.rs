//! A cursor into one open buffer for each link: all that is touched for each item.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::slice;

use super::links::Slot;
use super::prefetch::prefetch_address;

/// Hot loops claim this many records, and only then store to them. A store's address depends on a
/// cursor, and many machines hold every later load back until they know that address (they must, if
/// speculative store bypass is off). A group pays for that wait once.
pub(crate) const GROUP: usize = 4;
/// Routing takes registers, so a group of four would spill.
pub(super) const ROUTED_GROUP: usize = 3;
/// The processor fetches ahead for this many lanes by itself. With more, each claim does.
const MOST_FOLLOWED: usize = 16;
const AHEAD_BYTES: usize = 64;

/// `next..end` is a whole number of records in the lane's slot, and is empty if it has none.
#[derive(Clone, Copy)]
#[repr(C)]
struct Cursor {
    next: NonNull<u8>,
    end: NonNull<u8>,
}

impl Cursor {
    #[inline(always)]
    fn left(&self) -> usize {
        self.end.addr().get() - self.next.addr().get()
    }
}

const CLOSED: Cursor = Cursor { next: NonNull::dangling(), end: NonNull::dangling() };

pub(super) struct Lanes {
    cursors: Box<[Cursor]>,
    /// Changes only while every lane is closed.
    record_bytes: usize,
    /// The slot of each open lane, and the bytes that the lane started with.
    slots: Box<[Option<(Slot, usize)>]>,
    /// How many of those there are.
    open: usize,
}

impl Lanes {
    pub fn new(links: usize) -> Self {
        let slots = (0..links).map(|_| None).collect();
        Self { cursors: vec![CLOSED; links].into(), record_bytes: 0, slots, open: 0 }
    }

    pub fn set_record_bytes(&mut self, bytes: usize) {
        assert!(bytes == self.record_bytes || self.are_closed());
        self.record_bytes = bytes;
    }

    /// Starts the lane of the slot's link on the records in `bytes`.
    pub fn open(&mut self, mut slot: Slot, bytes: Range<usize>) {
        let (link, length) = (slot.link(), slot[bytes.clone()].len());
        assert!(length.is_multiple_of(self.record_bytes));
        // SAFETY: the range was just used on the slot.
        let [next, end] = [bytes.start, bytes.end].map(|at| unsafe { slot.as_non_null().add(at) });
        self.cursors[link] = Cursor { next, end };
        self.open += usize::from(self.slots[link].replace((slot, length)).is_none());
    }

    /// Ends a lane. If it was open, returns its slot and how many records it has passed.
    pub fn close(&mut self, link: usize) -> Option<(Slot, usize)> {
        let passed = self.passed_bytes(link);
        self.cursors[link] = CLOSED;
        self.open -= usize::from(self.slots[link].is_some());
        self.slots[link].take().map(|(slot, _)| (slot, passed / self.record_bytes))
    }

    /// Each lane's `next` and `end`, which stay in this place.
    pub fn as_raw(&mut self) -> *mut [[*mut u8; 2]] {
        &raw mut *self.cursors as _
    }

    pub fn are_closed(&self) -> bool {
        self.open == 0
    }

    /// The next `count` records of a lane, if it has that many left.
    #[inline]
    pub fn claim_run(&mut self, link: usize, count: usize) -> Option<&mut [u8]> {
        let (cursor, bytes) = (self.cursors.get_mut(link)?, count.checked_mul(self.record_bytes)?);
        let start = cursor.next;
        // SAFETY: the records are left in a slot that the borrowed lanes own.
        (bytes <= cursor.left()).then(|| unsafe {
            cursor.next = start.add(bytes);
            slice::from_raw_parts_mut(start.as_ptr(), bytes)
        })
    }

    /// Zero if the lane is closed.
    pub fn passed_bytes(&self, link: usize) -> usize {
        let left = self.cursors[link].left();
        self.slots[link].as_ref().map_or(0, |(_, length)| length - left)
    }

    /// Whether a lane is closed, or has come to the end of its records.
    pub fn is_spent(&self, link: usize) -> bool {
        self.cursors[link].next == self.cursors[link].end
    }

    /// The cursors, if records have this size. If that is a constant, their code is a few moves.
    #[inline(always)]
    pub fn cursors(&mut self, record_bytes: usize) -> Option<Cursors<'_>> {
        let cursors = Cursors { cursors: &mut self.cursors, record_bytes };
        (record_bytes == self.record_bytes).then_some(cursors)
    }
}

/// For loops that work on all lanes at once.
#[cfg(target_arch = "x86_64")]
impl Lanes {
    #[inline]
    pub fn len(&self) -> usize {
        self.cursors.len()
    }

    #[inline]
    pub fn record_bytes(&self) -> usize {
        self.record_bytes
    }

    /// Whether every lane has so many bytes left.
    #[inline]
    pub fn all_have(&self, bytes: usize) -> bool {
        self.cursors.iter().all(|cursor| cursor.left() >= bytes)
    }

    /// Shows `pass` the next `N` bytes of each lane of words, and moves past as many as it returns.
    #[inline(always)]
    pub fn pass_each<const N: usize>(
        &mut self,
        mut pass: impl FnMut(usize, &mut [u8; N]) -> usize,
    ) {
        assert!(self.record_bytes == size_of::<u64>());
        for (link, cursor) in self.cursors.iter_mut().enumerate() {
            assert!(cursor.left() >= N);
            // SAFETY: these bytes are left in a slot that the borrowed lanes own.
            let passed = pass(link, unsafe { cursor.next.cast().as_mut() });
            assert!(passed <= N && passed.is_multiple_of(size_of::<u64>()));
            // SAFETY: as above.
            cursor.next = unsafe { cursor.next.add(passed) };
        }
    }
}

pub(super) struct Cursors<'a> {
    cursors: &'a mut [Cursor],
    record_bytes: usize,
}

impl Cursors<'_> {
    /// The next record of each of these lanes; or none at all, if any lane is missing or runs out.
    #[inline(always)]
    pub fn claim<const N: usize>(&mut self, links: [usize; N]) -> Option<[&mut [u8]; N]> {
        let (bytes, cursors) = (self.record_bytes, &mut *self.cursors);
        if links.iter().any(|&link| link >= cursors.len()) {
            std::hint::cold_path();
            return None;
        }
        let mut records = [NonNull::dangling(); N];
        for claimed in 0..N {
            let cursor = &mut cursors[links[claimed]];
            if cursor.next == cursor.end {
                std::hint::cold_path();
                for earlier in (0..N).rev().filter(|&earlier| earlier < claimed) {
                    let cursor = &mut cursors[links[earlier]];
                    // SAFETY: it was advanced by this much.
                    cursor.next = unsafe { cursor.next.sub(bytes) };
                }
                return None;
            }
            records[claimed] = cursor.next;
            // SAFETY: at least one whole record is left.
            cursor.next = unsafe { cursor.next.add(bytes) };
        }
        if cursors.len() > MOST_FOLLOWED {
            records.iter().for_each(|it| prefetch_address(it.as_ptr().wrapping_add(AHEAD_BYTES)));
        }
        // SAFETY: the records are distinct, and lie in slots that the borrowed lanes own.
        Some(std::array::from_fn(|index| unsafe {
            slice::from_raw_parts_mut(records[index].as_ptr(), bytes)
        }))
    }
}
