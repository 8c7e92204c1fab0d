//! Scans: prefix sums over the ranks of a team.

use std::any::type_name;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::tree::Fold;
use super::{Call, Number, Reduce, Team, type_fingerprint};
use crate::Result;

impl Team {
    /// Collective: replaces each value by its sum over the lower ranks, which on rank 0 is zero.
    ///
    /// ```
    /// let sums = windrow::run_threads(3, |pe| {
    ///     let (mut before, mut through) = ([1.5], [1.5]);
    ///     pe.world().exclusive_scan(&mut before)?;
    ///     pe.world().inclusive_scan(&mut through)?;
    ///     Ok((before[0], through[0]))
    /// })?;
    /// assert_eq!(sums, [(0.0, 1.5), (1.5, 3.0), (3.0, 4.5)]);
    /// # windrow::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn exclusive_scan<T: Number>(&self, values: &mut [T]) -> Result<()> {
        let _caller = self.enter();
        self.scan(false, values, &add)
    }

    /// Collective: replaces each value by its sum over this rank and all lower ranks.
    #[track_caller]
    pub fn inclusive_scan<T: Number>(&self, values: &mut [T]) -> Result<()> {
        let _caller = self.enter();
        self.scan(true, values, &add)
    }

    /// Collective: a scan with `add`, whose identity must be the value with no bit set.
    pub(in crate::rma) fn scan<T: Pod>(
        &self,
        is_inclusive: bool,
        values: &mut [T],
        add: Add<'_, T>,
    ) -> Result<()> {
        let what =
            if is_inclusive { "waits in an inclusive scan" } else { "waits in an exclusive scan" };
        let ([layout, name], count) = (type_fingerprint::<T>(), values.len());
        let text = format_args!(" of {count} x {}", type_name::<T>());
        let call = Call { what, arguments: &[layout, name, count as u64], text };
        let own = is_inclusive.then(|| values.to_vec());
        self.fold(&call, values, &mut Scan { add, before: Vec::new(), keeps_total: false })?;
        own.inspect(|own| add(values, own));
        Ok(())
    }

    /// Collective: the sum of the values of lower ranks, and the sum over all ranks.
    ///
    /// ```
    /// let sums = windrow::run_threads(3, |pe| pe.world().prefix_sum(10))?;
    /// assert_eq!(sums, [(0, 30), (10, 30), (20, 30)]);
    /// let sums = windrow::run_threads(2, |pe| pe.world().prefix_sum(-0.5))?;
    /// assert_eq!(sums, [(0.0, -1.0), (-0.5, -1.0)]);
    /// # windrow::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn prefix_sum<T: Number>(&self, value: T) -> Result<(T, T)> {
        let _caller = self.enter();
        let text = format_args!(" of {}", type_name::<T>());
        let call =
            Call { what: "waits in a prefix sum", arguments: &type_fingerprint::<T>(), text };
        self.prefix(&call, value)
    }

    /// As [`Team::prefix_sum`], as a part of another `call`.
    pub(super) fn prefix<T: Number>(&self, call: &Call<'_>, value: T) -> Result<(T, T)> {
        let mut scan = Scan::<T> { add: &add, before: Vec::new(), keeps_total: true };
        let mut sums = [value; 2];
        self.fold(call, &mut sums, &mut scan).map(|()| sums.into())
    }
}

type Add<'a, T> = &'a dyn Fn(&mut [T], &[T]);

fn add<T: Number>(sums: &mut [T], values: &[T]) {
    T::combiner(Reduce::Sum).expect("every number has a sum")(sums, values);
}

/// Subtrees' sums go up the tree, and each member gets back the sum of the ranks before its subtree.
struct Scan<'a, T> {
    add: Add<'a, T>,
    /// For each child merged so far, the sum over this PE and the subtrees of its earlier children.
    before: Vec<Vec<T>>,
    /// Whether the last value is reduced, not scanned, so that every member gets its total.
    keeps_total: bool,
}

impl<T: Pod> Scan<'_, T> {
    /// The values of a payload, without the total.
    fn scanned<'a>(&self, payload: &'a mut [u8]) -> &'a mut [T] {
        let values: &mut [T] = cast_slice_mut(payload);
        let count = values.len() - usize::from(self.keeps_total);
        &mut values[..count]
    }
}

impl<T: Pod> Fold for Scan<'_, T> {
    fn merge_child(&mut self, own: &mut [u8], child: &[u8]) {
        self.before.push(self.scanned(own).to_vec());
        (self.add)(cast_slice_mut(own), cast_slice(child));
    }

    fn finish_at_root(&mut self, own: &mut [u8]) {
        self.scanned(own).fill(T::zeroed());
    }

    fn adjust_for_child(&mut self, result: Option<&mut [u8]>) {
        if let (Some(before), Some(result)) = (self.before.pop(), result) {
            (self.add)(self.scanned(result), &before);
        }
    }
}
