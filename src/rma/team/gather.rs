//! The collectives that move values without combining them: broadcast, collect and all-to-all.

use std::any::type_name;
use std::ops::Range;

use bytemuck::{Pod, cast_slice_mut};

use super::{Call, Team, type_fingerprint};
use crate::Result;

impl Team {
    /// Collective: copies the values of the member `root` to every other member. A root out of
    /// range ends the job, or the [query](crate::Pe::query) if there is one.
    #[track_caller]
    pub fn broadcast<T: Pod>(&self, root: usize, values: &mut [T]) -> Result<()> {
        let _caller = self.enter();
        if root >= self.size() {
            let size = self.size();
            self.runtime.misuse(format_args!("broadcast from rank {root} in a team of {size}"));
        }
        let ([layout, name], count) = (type_fingerprint::<T>(), values.len());
        let call = Call {
            what: "waits in a broadcast",
            arguments: &[layout, name, count as u64, root as u64],
            text: format_args!(" of {count} x {} from PE {}", type_name::<T>(), self.pe_of(root)),
        };
        self.gather(&call, values, 0..if self.rank() == root { count } else { 0 })
    }

    /// Collective: the values of all members, in order of rank. Members may give different
    /// numbers of values.
    ///
    /// ```
    /// let all = windrow::run_threads(3, |pe| pe.world().collect(&vec![pe.rank(); pe.rank()]))?;
    /// assert_eq!(all[0], [1, 2, 2]);
    /// # windrow::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn collect<T: Pod>(&self, values: &[T]) -> Result<Vec<T>> {
        let _caller = self.enter();
        let text = format_args!(" of {}", type_name::<T>());
        let call = Call { what: "waits in a collect", arguments: &type_fingerprint::<T>(), text };
        let (before, total) = self.prefix(&call, values.len() as u64)?;
        self.concatenate(&call, values, before as usize, total as usize)
    }

    /// As [`Team::collect`], but every member gives the same number of values, which saves one step.
    #[track_caller]
    pub fn fcollect<T: Pod>(&self, values: &[T]) -> Result<Vec<T>> {
        let _caller = self.enter();
        let ([layout, name], count) = (type_fingerprint::<T>(), values.len());
        let text = format_args!(" of {count} x {}", type_name::<T>());
        let arguments = &[layout, name, count as u64];
        let call = Call { what: "waits in an fcollect", arguments, text };
        self.concatenate(&call, values, self.rank() * count, self.size() * count)
    }

    /// Collective: gathers `total` values, of which the lower ranks give the first `before`.
    fn concatenate<T: Pod>(
        &self,
        call: &Call<'_>,
        own: &[T],
        before: usize,
        total: usize,
    ) -> Result<Vec<T>> {
        let (mut all, place) = (vec![T::zeroed(); total], before..before + own.len());
        all[place.clone()].copy_from_slice(own);
        self.gather(call, &mut all, place).map(|()| all)
    }

    /// Collective: copies each member's `own` range of `values` to every member. The ranges that are
    /// not empty must be adjacent, in order of rank.
    fn gather<T: Pod>(&self, call: &Call<'_>, values: &mut [T], own: Range<usize>) -> Result<()> {
        let own = own.start * size_of::<T>()..own.end * size_of::<T>();
        self.fold_part(call, cast_slice_mut(values), own, 1, &mut <[u8]>::copy_from_slice)
    }

    /// Collective: cuts `values` into one equal part for each member, sends part `r` to rank `r`, and
    /// replaces part `r` by what rank `r` sent to this PE. If the parts cannot be equal, every member
    /// gets an error.
    ///
    /// ```
    /// let columns = windrow::run_threads(2, |pe| {
    ///     let mut row = [10 * pe.rank(), 10 * pe.rank() + 1];
    ///     pe.world().all_to_all(&mut row).map(|()| row)
    /// })?;
    /// assert_eq!(columns, [[0, 10], [1, 11]]);
    /// # windrow::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn all_to_all<T: Pod>(&self, values: &mut [T]) -> Result<()> {
        let _caller = self.enter();
        let ([layout, name], count, size) = (type_fingerprint::<T>(), values.len(), self.size());
        let text = format_args!(" of {count} x {}", type_name::<T>());
        let arguments = &[layout, name, count as u64];
        let call = Call { what: "waits in an all-to-all", arguments, text };
        let bytes: &mut [u8] = cast_slice_mut(values);
        if !count.is_multiple_of(size) {
            let message =
                format!("an all-to-all cannot cut {count} values into {size} equal parts");
            return self.reject(&call, message);
        } else if bytes.is_empty() {
            return self.sync_on(&call);
        }
        let part = bytes.len() / size;
        let piece_bytes = self.max_piece_len(1).min(part);
        for start in (0..part).step_by(piece_bytes) {
            let piece =
                |rank: usize| rank * part + start..rank * part + part.min(start + piece_bytes);
            self.exchange(&call, bytes, piece_bytes, [&piece, &piece], &<[u8]>::copy_from_slice)?;
        }
        Ok(())
    }
}
