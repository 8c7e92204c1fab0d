//! Whose turn it is with each slot of a link, as one end knows it.
//!
//! A slot belongs to one end at a time, and passes to the other when that one sees its flag raised:
//! to the receiver with items, and back as a credit or with replies. Flags may come in any order,
//! but each end takes the slots in turn. tests/model.rs checks this file, so it names nothing else.

pub(super) struct Ring {
    /// A power of two, at most 8.
    slots: u8,
    /// A bit for each slot that has come to this end and has not been taken.
    landed: u8,
    /// The slot to take next.
    next: u8,
    /// Slots that the other end has, or that are on their way.
    away: u8,
}

impl Ring {
    /// At first, the sending end has all the slots.
    pub fn new(slots: usize, sending: bool) -> Self {
        assert!(slots.is_power_of_two() && slots <= 8);
        let (all, slots) = (((1_u16 << slots) - 1) as u8, slots as u8);
        let (landed, away) = if sending { (all, 0) } else { (0, slots) };
        Self { slots, landed, next: 0, away }
    }

    /// Notes the flag of a slot.
    pub fn land(&mut self, slot: usize) {
        self.landed |= 1 << slot;
        self.away -= 1;
    }

    /// The next slot, if it has come.
    pub fn take(&mut self) -> Option<usize> {
        let slot = self.next;
        (self.landed & 1 << slot != 0).then(|| {
            self.landed &= !(1 << slot);
            self.next = (slot + 1) & (self.slots - 1);
            usize::from(slot)
        })
    }

    /// Notes that a slot which was taken goes to the other end.
    pub fn pass(&mut self) {
        self.away += 1;
    }

    pub fn all_here(&self) -> bool {
        self.away == 0
    }
}
