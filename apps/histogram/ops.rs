//! The histogram's items as ops.

use bytemuck::{Pod, Zeroable};
use windrow::queue::{Combine, Op, Outbox};

use super::add;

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

/// Adds an amount to a cell. It is no larger than an [`Increment`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Add {
    pub offset: u32,
    pub amount: u32,
}

impl Op for Add {
    type State<'a> = [u64];
    type Sends = ();

    fn apply(self, counts: &mut [u64], out: &mut Outbox<()>) {
        Self::apply_all(&[self], counts, out);
    }

    fn apply_all(ops: &[Self], counts: &mut [u64], _: &mut Outbox<()>) {
        add(ops, counts, |op| (op.offset.into(), op.amount.into()));
    }
}

impl Combine for Add {
    type Key = u32;

    fn key(&self) -> u32 {
        self.offset
    }

    /// A PE has too few items for an amount to wrap.
    fn merge(self, later: Self) -> Option<Self> {
        Some(Self { amount: self.amount.wrapping_add(later.amount), ..self })
    }
}
