//! Tracks which slots of a link one end owns.
//!
//! A slot changes owner when the other end sees the slot's flag raised: it goes to the receiver
//! with items, and back as a credit or with replies. Flags may arrive in any order, but each end
//! takes the slots in cyclic order. A loom test includes this file by its path, so the file must
//! import nothing.

pub(super) struct Ring {
    /// A power of two, at most 8.
    slots: u8,
    /// A bit for each slot that has arrived at this end and has not been taken.
    arrived: u8,
    /// The slot to take next.
    next: u8,
    /// The number of slots that the other end owns, or that are in flight.
    remote: u8,
}

impl Ring {
    /// The sending end starts with all the slots.
    pub fn new(slots: usize, sending: bool) -> Self {
        assert!(slots.is_power_of_two() && slots <= 8);
        let (all, slots) = (((1_u16 << slots) - 1) as u8, slots as u8);
        let (arrived, remote) = if sending { (all, 0) } else { (0, slots) };
        Self { slots, arrived, next: 0, remote }
    }

    /// Records that the flag of a slot was raised.
    pub fn arrive(&mut self, slot: usize) {
        self.arrived |= 1 << slot;
        self.remote -= 1;
    }

    /// Takes the next slot, if that slot has arrived.
    pub fn take(&mut self) -> Option<usize> {
        let slot = self.next;
        (self.arrived & 1 << slot != 0).then(|| {
            self.arrived &= !(1 << slot);
            self.next = (slot + 1) & (self.slots - 1);
            usize::from(slot)
        })
    }

    /// Records that a slot which was taken goes to the other end.
    pub fn pass(&mut self) {
        self.remote += 1;
    }

    pub fn owns_all(&self) -> bool {
        self.remote == 0
    }
}
