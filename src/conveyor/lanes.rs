//! A cursor into one open buffer for each link: all that is touched for each item.
#![allow(unsafe_code)]

use std::ptr::{self, NonNull};

use super::buffer::{HEADER_BYTES, TAG_BYTES};
use super::links::Slot;

#[derive(Clone, Copy)]
struct Cursor {
    /// The first item of the lane's slot, which has room for `capacity` items and any tags.
    items: NonNull<u8>,
    /// Never more than `capacity`.
    position: u32,
    /// Zero if the lane has no slot.
    capacity: u32,
}

const CLOSED: Cursor = Cursor { items: NonNull::dangling(), position: 0, capacity: 0 };

/// The size of an item, and whether it has a tag, in one word that one comparison checks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Format(usize);

impl Format {
    #[inline(always)]
    pub const fn new(item_bytes: usize, tagged: bool) -> Self {
        Self(item_bytes << 1 | tagged as usize)
    }

    #[inline(always)]
    const fn item_bytes(self) -> usize {
        self.0 >> 1
    }

    #[inline(always)]
    const fn is_tagged(self) -> bool {
        self.0 & 1 == 1
    }
}

pub(super) struct Lanes {
    cursors: Box<[Cursor]>,
    /// Changes only while every lane is closed.
    format: Format,
    slots: Box<[Option<Slot>]>,
}

impl Lanes {
    pub fn new(links: usize) -> Self {
        let slots = (0..links).map(|_| None).collect();
        Self { cursors: vec![CLOSED; links].into(), format: Format(0), slots }
    }

    pub fn set_format(&mut self, format: Format) {
        assert!(format == self.format || self.slots.iter().all(Option::is_none));
        self.format = format;
    }

    /// Starts the lane of the slot's link on `capacity` items from offset `items_at`.
    pub fn open(&mut self, mut slot: Slot, items_at: usize, capacity: usize) {
        let below = if self.format.is_tagged() { HEADER_BYTES + capacity * TAG_BYTES } else { 0 };
        assert!(below <= items_at && items_at + capacity * self.format.item_bytes() <= slot.len());
        // SAFETY: just checked to be inside the slot.
        let (link, items) = (slot.link(), unsafe { slot.as_non_null().add(items_at) });
        self.cursors[link] = Cursor { items, position: 0, capacity: capacity as u32 };
        self.slots[link] = Some(slot);
    }

    /// Ends a lane, and returns its slot and position if it was open.
    pub fn close(&mut self, link: usize) -> Option<(Slot, usize)> {
        let cursor = std::mem::replace(&mut self.cursors[link], CLOSED);
        Some((self.slots[link].take()?, cursor.position as usize))
    }

    pub fn position(&self, link: usize) -> usize {
        self.cursors[link].position as usize
    }

    /// Whether a lane is closed, or has come to the end of its items.
    pub fn is_spent(&self, link: usize) -> bool {
        self.cursors[link].position == self.cursors[link].capacity
    }

    /// The cursors, if they have this format. With a constant format, their code is a few moves.
    #[inline(always)]
    pub fn cursors(&mut self, format: Format) -> Option<Cursors<'_>> {
        (format == self.format).then_some(Cursors { cursors: &mut self.cursors, format })
    }
}

pub(super) struct Cursors<'a> {
    cursors: &'a mut [Cursor],
    format: Format,
}

impl Cursors<'_> {
    /// Steps a lane past one item, and returns its first item and the index of that one.
    #[inline(always)]
    fn step(&mut self, link: usize, item_bytes: usize) -> Option<(*mut u8, usize)> {
        assert_eq!(item_bytes, self.format.item_bytes());
        let cursor = self.cursors.get_mut(link)?;
        let position = cursor.position;
        (position != cursor.capacity).then(|| {
            cursor.position = position + 1;
            (cursor.items.as_ptr(), position as usize)
        })
    }

    /// Appends an item and any tag. False if there is no such lane, or it is spent.
    #[inline(always)]
    pub fn write(&mut self, link: usize, item: &[u8], tag: u32) -> bool {
        let Some((items, index)) = self.step(link, item.len()) else { return false };
        // SAFETY: `index` is below the capacity, for which `open` found room in this format. The
        // lane owns its slot, so `item` is not in it.
        unsafe {
            ptr::copy_nonoverlapping(item.as_ptr(), items.add(index * item.len()), item.len());
            if self.format.is_tagged() {
                items.sub(HEADER_BYTES).cast::<u32>().sub(index + 1).write_unaligned(tag);
            }
        }
        true
    }

    /// Copies out the next item. False if there is no such lane, or it is spent.
    #[inline(always)]
    pub fn read(&mut self, link: usize, item: &mut [u8]) -> bool {
        let Some((items, index)) = self.step(link, item.len()) else { return false };
        // SAFETY: as for `write`.
        unsafe {
            ptr::copy_nonoverlapping(items.add(index * item.len()), item.as_mut_ptr(), item.len())
        };
        true
    }
}
