//! A *lane* is a cursor into the open buffer of one link. The cursors are the only state of a link
//! that a loop touches for each item.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::slice;

use super::reply_order::ReplyOrder;
use crate::conveyor::link::Slot;
use crate::conveyor::prefetch::prefetch_address;

/// Hot loops claim this many records before they store to any. A store's address depends on a
/// cursor, and many processors hold back every later load until they know that address (they must,
/// if speculative store bypass is off). A group pays for that wait once.
pub(crate) const GROUP: usize = 4;
/// The group size on several hops, where routing takes registers and four records would spill.
pub(super) const ROUTED_GROUP: usize = 3;
/// The hardware prefetcher follows this many lanes. With more lanes, each claim prefetches. That is
/// at least as fast as staging cache lines for streaming stores, and twice as fast as sorting in two levels.
const MOST_FOLLOWED: usize = 16;
const AHEAD_BYTES: usize = 64;

/// `next..end` is a whole number of unclaimed records in the lane's slot, and is empty if the lane
/// is closed. The layout is ABI: convey.h declares it as `struct windrow_lane`.
/// Plain raw pointers would cost every claim a test for null.
#[derive(Clone, Copy)]
#[repr(C)]
struct Cursor {
    next: NonNull<u8>,
    end: NonNull<u8>,
}

impl Cursor {
    const CLOSED: Self = Self { next: NonNull::dangling(), end: NonNull::dangling() };

    #[inline(always)]
    fn left(&self) -> usize {
        self.end.addr().get() - self.next.addr().get()
    }
}

#[inline(always)]
fn after(start: NonNull<u8>, bytes: usize) -> NonNull<u8> {
    start.map_addr(|start| start.saturating_add(bytes))
}

struct OpenLane {
    /// Only the lane's cursor accesses the slot's memory.
    slot: Slot,
    /// The bytes that the lane had when it was opened.
    length: u32,
    /// The index of the lane's link in [`Lanes::open`].
    position: u32,
}

/// The lanes of all the links of a hop.
pub(crate) struct Lanes {
    cursors: Box<[Cursor]>,
    /// Changes only while every lane is closed.
    record_bytes: usize,
    /// For each link, the rest of its lane's state if the lane is open.
    slots: Box<[Option<OpenLane>]>,
    /// The links of the open lanes, in no order. Work on all open lanes never visits a closed lane.
    open: Vec<u32>,
    /// The link of each request that was written to a lane, until its reply is merged.
    pub order: ReplyOrder,
    /// Whether the settings allow vector instructions on these lanes.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pub(super) simd: bool,
}

impl Lanes {
    /// Makes a closed lane for each link. `most_requests` is the capacity of the reply order.
    pub fn new(links: usize, most_requests: usize, simd: bool) -> Self {
        let slots = (0..links).map(|_| None).collect();
        let (cursors, order) = (vec![Cursor::CLOSED; links].into(), ReplyOrder::new(most_requests));
        Self { cursors, record_bytes: 0, slots, open: Vec::new(), order, simd }
    }

    /// Panics if the size changes while a lane is open.
    pub fn set_record_bytes(&mut self, bytes: usize) {
        assert!(bytes == self.record_bytes || self.are_closed());
        self.record_bytes = bytes;
    }

    /// Opens the lane of the slot's link, which must be closed, on the records in the range `bytes` of the slot.
    pub fn open(&mut self, mut slot: Slot, bytes: Range<usize>) {
        let (link, length) = (slot.link(), bytes.len());
        assert!(length.is_multiple_of(self.record_bytes));
        let next = NonNull::from(&mut slot[bytes]).cast();
        self.cursors[link] = Cursor { next, end: after(next, length) };
        let lane = OpenLane { slot, length: length as u32, position: self.open.len() as u32 };
        assert!(self.slots[link].replace(lane).is_none());
        self.open.push(link as u32);
    }

    /// Closes a lane. If the lane was open, returns its slot and the number of claimed records.
    pub fn close(&mut self, link: usize) -> Option<(Slot, usize)> {
        let claimed = self.claimed_bytes(link);
        self.cursors[link] = Cursor::CLOSED;
        let OpenLane { slot, position, .. } = self.slots[link].take()?;
        self.open.swap_remove(position as usize);
        if let Some(&moved) = self.open.get(position as usize) {
            self.slots[moved as usize].as_mut().expect("a listed lane is open").position = position;
        }
        Some((slot, claimed / self.record_bytes))
    }

    /// The `next` and `end` of each cursor. The array never moves.
    pub fn as_raw(&mut self) -> *mut [[*mut u8; 2]] {
        &raw mut *self.cursors as _
    }

    pub fn are_closed(&self) -> bool {
        self.open.is_empty()
    }

    /// The links of the open lanes. Closing a lane moves only the last link, into that lane's place.
    pub fn open_links(&self) -> &[u32] {
        &self.open
    }

    /// Claims the next `count` records of a lane, if the lane exists and has that many left.
    #[inline]
    pub fn claim_run(&mut self, link: usize, count: usize) -> Option<&mut [u8]> {
        let (cursor, bytes) = (self.cursors.get_mut(link)?, count.checked_mul(self.record_bytes)?);
        let start = cursor.next;
        // SAFETY: the bytes are unclaimed records in a slot that the borrowed lanes own.
        (bytes <= cursor.left()).then(|| unsafe {
            cursor.next = start.add(bytes);
            slice::from_raw_parts_mut(start.as_ptr(), bytes)
        })
    }

    /// The bytes that have been claimed from a lane; zero if the lane is closed.
    pub fn claimed_bytes(&self, link: usize) -> usize {
        let left = self.cursors[link].left();
        self.slots[link].as_ref().map_or(0, |lane| lane.length as usize - left)
    }

    /// Whether a lane is closed, or has no record left.
    pub fn is_exhausted(&self, link: usize) -> bool {
        self.cursors[link].left() == 0
    }

    /// Borrows the cursors, if records have this size. A constant size makes a claim a few moves.
    #[inline(always)]
    pub(super) fn cursors(&mut self, record_bytes: usize) -> Option<Cursors<'_>> {
        let cursors = Cursors { cursors: &mut self.cursors, order: &mut self.order, record_bytes };
        (record_bytes == self.record_bytes).then_some(cursors)
    }
}

/// For vector loops, which work on all lanes at once.
#[cfg(target_arch = "x86_64")]
impl Lanes {
    pub(super) fn len(&self) -> usize {
        self.cursors.len()
    }

    /// Whether records are 8-byte words, and every lane has at least `bytes` left.
    #[inline]
    pub(super) fn all_have_words(&self, bytes: usize) -> bool {
        self.record_bytes == size_of::<u64>() && self.cursors.iter().all(|it| it.left() >= bytes)
    }

    /// Calls `claim` with each link and the next `N` bytes of its lane, and claims as many bytes
    /// as `claim` returns. Panics unless [`Lanes::all_have_words`] holds for `N`.
    #[inline(always)]
    pub(super) fn claim_each<const N: usize>(
        &mut self,
        mut claim: impl FnMut(usize, &mut [u8; N]) -> usize,
    ) {
        assert!(self.record_bytes == size_of::<u64>());
        for (link, cursor) in self.cursors.iter_mut().enumerate() {
            assert!(cursor.left() >= N);
            // SAFETY: the `N` bytes are unclaimed, and lie in a slot that the borrowed lanes own.
            let claimed = claim(link, unsafe { cursor.next.cast().as_mut() });
            assert!(claimed <= N && claimed.is_multiple_of(size_of::<u64>()));
            cursor.next = after(cursor.next, claimed);
        }
    }
}

/// The cursors of [`Lanes`], with a record size that the compiler may know.
pub(super) struct Cursors<'a> {
    cursors: &'a mut [Cursor],
    pub order: &'a mut ReplyOrder,
    record_bytes: usize,
}

impl Cursors<'_> {
    /// Claims one record for each entry of `links`. Claims nothing if any of the lanes does not
    /// exist or runs out.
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
                    // SAFETY: an earlier round of the outer loop advanced this cursor by `bytes`.
                    cursor.next = unsafe { cursor.next.sub(bytes) };
                }
                return None;
            }
            records[claimed] = cursor.next;
            // SAFETY: the cursor is not at its end, so a whole record is left in its slot.
            cursor.next = unsafe { cursor.next.add(bytes) };
        }
        if cursors.len() > MOST_FOLLOWED {
            records.iter().for_each(|it| prefetch_address(it.as_ptr().wrapping_add(AHEAD_BYTES)));
        }
        // SAFETY: a cursor that is not at its end has a whole record left, in a slot that the
        // borrowed lanes own. Each claim moved its cursor on, so the records do not overlap.
        Some(std::array::from_fn(|index| unsafe {
            slice::from_raw_parts_mut(records[index].as_ptr(), bytes)
        }))
    }
}
