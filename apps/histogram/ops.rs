//! The histogram's items as ops.

use bytemuck::{Pod, Zeroable};
use windrow::queue::{Combine, Op, Outbox};

use super::add;
use crate::harness::RANK_BITS;

/// Adds 1 to the cell at this offset.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Increment(pub u64);

impl Op for Increment {
    type State<'a> = [u64];
    type Sends = ();

    fn apply(self, counts: &mut [u64], _: &mut Outbox<()>) {
        counts[self.0 as usize] += 1;
    }

    fn apply_all(ops: &[Self], counts: &mut [u64], _: &mut Outbox<()>) {
        add(ops, counts, |op| (op.0, 1));
    }
}

/// Adds an amount to a cell. It is no larger than an [`Increment`], as the amount has the high bits
/// that no offset needs.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Add(u64);

const ONE: u64 = 1 << (u64::BITS - RANK_BITS);

impl Add {
    pub fn one(offset: u64) -> Self {
        Self(ONE | offset)
    }

    /// The offset and the amount.
    fn split(self) -> (u64, u64) {
        (self.0 % ONE, self.0 / ONE)
    }
}

impl Op for Add {
    type State<'a> = [u64];
    type Sends = ();

    fn apply(self, counts: &mut [u64], out: &mut Outbox<()>) {
        Self::apply_all(&[self], counts, out);
    }

    fn apply_all(ops: &[Self], counts: &mut [u64], _: &mut Outbox<()>) {
        add(ops, counts, Self::split);
    }
}

impl Combine for Add {
    type Key = u64;

    fn key(&self) -> u64 {
        self.split().0
    }

    fn merge(self, later: Self) -> Option<Self> {
        self.0.checked_add(later.split().1 * ONE).map(Self)
    }
}
