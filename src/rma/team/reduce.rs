//! Reductions over a team.

use std::any::type_name;
use std::hash::BuildHasher;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use rustc_hash::FxBuildHasher;

use super::tree::Fold;
use super::{Call, Team, type_fingerprint};
use crate::Result;

/// From so many bytes for each member, the members share out the work: if they are several within a
/// node, and otherwise. Two send no more through the tree than they would that way.
const LEAST_SHARED_BYTES: [usize; 2] = [2 << 10, 64 << 10];

/// How a reduction combines two values. Integer sums and products wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduce {
    /// Adds them.
    Sum,
    /// Multiplies them.
    Product,
    /// Takes the lesser.
    Min,
    /// Takes the greater.
    Max,
    /// Bitwise and, of integers only.
    And,
    /// Bitwise or, of integers only.
    Or,
    /// Bitwise exclusive or, of integers only.
    Xor,
}

impl Reduce {
    fn name(self) -> &'static str {
        ["Sum", "Product", "Min", "Max", "And", "Or", "Xor"][self as usize]
    }
}

type Merge<T> = fn(&mut [T], &[T]);

#[inline(always)]
fn merge<T: Copy>(own: &mut [T], other: &[T], combine: impl Fn(T, T) -> T) {
    own.iter_mut().zip(other).for_each(|(own, &other)| *own = combine(*own, other));
}

mod sealed {
    pub trait Combine: Sized {
        /// The function that merges values into the first ones by `op`, if the type has one.
        #[doc(hidden)]
        fn combiner(op: super::Reduce) -> Option<super::Merge<Self>>;
    }
}

/// A type that can be reduced: the integers up to 64 bits, `f32` and `f64`.
pub trait Number: Pod + sealed::Combine {}

macro_rules! numbers {
    ($($number:ty),* => $table:tt) => { $(numbers!(@ $number, $table);)* };
    (@ $number:ty, { $($op:ident => $function:expr),* }) => {
        impl Number for $number {}
        impl sealed::Combine for $number {
            #[inline]
            fn combiner(op: Reduce) -> Option<Merge<Self>> {
                let table: &[(Reduce, Merge<Self>)] =
                    &[$((Reduce::$op, |own, other| merge(own, other, $function))),*];
                table.iter().find(|row| row.0 == op).map(|row| row.1)
            }
        }
    };
}

numbers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize => {
    Sum => Self::wrapping_add, Product => Self::wrapping_mul, Min => Ord::min, Max => Ord::max,
    And => |a, b| a & b, Or => |a, b| a | b, Xor => |a, b| a ^ b
});
numbers!(f32, f64 => {
    Sum => |a, b| a + b, Product => |a, b| a * b, Min => Self::min, Max => Self::max
});

impl Team {
    /// Collective: replaces each value by its combination over all members. All get the very same
    /// bits. A bitwise `op` on floats ends the job.
    ///
    /// ```
    /// use windrow::rma::Reduce;
    ///
    /// windrow::run_threads(3, |pe| {
    ///     let mut flags = [1_u8 << pe.rank(), 0];
    ///     pe.world().reduce(Reduce::Or, &mut flags)?;
    ///     assert_eq!(flags, [0b111, 0]);
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn reduce<T: Number>(&self, op: Reduce, values: &mut [T]) -> Result<()> {
        let Some(merge) = T::combiner(op) else {
            self.runtime.misuse(format_args!("{op:?} cannot reduce {}", type_name::<T>()))
        };
        self.reduce_by(op.name(), values, &merge, true)
    }

    /// As [`Team::reduce`], with an operation of the program's own, for a type of up to 4 KiB. It
    /// must be associative and commutative.
    ///
    /// ```
    /// // The greatest value, and who has it.
    /// let winners = windrow::run_threads(3, |pe| {
    ///     let mut best = [[[5, 9, 2][pe.rank()], pe.rank()]];
    ///     pe.world().reduce_with(&mut best, Ord::max).map(|()| best[0])
    /// })?;
    /// assert_eq!(winners, [[9, 1]; 3]);
    /// # windrow::Result::Ok(())
    /// ```
    pub fn reduce_with<T: Pod>(&self, values: &mut [T], combine: impl Fn(T, T) -> T) -> Result<()> {
        const { assert!(size_of::<T>() <= 4096 && align_of::<T>() <= 128, "the type is too large") };
        self.reduce_by("", values, &|own, other| merge(own, other, &combine), true)
    }

    /// A reduction that allocates nothing.
    pub(super) fn reduce_in_tree<T: Number>(&self, op: Reduce, values: &mut [T]) -> Result<()> {
        self.reduce_by(op.name(), values, &T::combiner(op).expect("the library's own"), false)
    }

    /// `op` names what `merge` does, unless it is empty.
    pub(in crate::rma) fn reduce_by<T: Pod>(
        &self,
        op: &str,
        values: &mut [T],
        merge: &dyn Fn(&mut [T], &[T]),
        may_share: bool,
    ) -> Result<()> {
        let ([layout, name], count) = (type_fingerprint::<T>(), values.len());
        let how =
            std::fmt::from_fn(|out| if op.is_empty() { Ok(()) } else { write!(out, " ({op})") });
        let call = Call {
            what: "waits in a reduction",
            arguments: &[layout, name, count as u64, FxBuildHasher.hash_one(op), may_share.into()],
            text: format_args!("{how} of {count} x {}", type_name::<T>()),
        };
        let least =
            LEAST_SHARED_BYTES[usize::from(!self.runtime.job.all_mapped || self.size() == 2)];
        if may_share && self.size() > 1 && size_of_val(values) >= least * self.size() {
            return self.reduce_in_shares(&call, values, merge);
        }
        let mut fold = |own: &mut [u8], child: &[u8]| merge(cast_slice_mut(own), cast_slice(child));
        self.fold(&call, values, &mut fold)
    }

    /// Each member reduces a share of the values, and gives the result to the others.
    fn reduce_in_shares<T: Pod>(
        &self,
        call: &Call<'_>,
        values: &mut [T],
        merge: &dyn Fn(&mut [T], &[T]),
    ) -> Result<()> {
        for values in values.chunks_mut(self.most_exchanged(size_of::<T>()) * self.size()) {
            let (len, each) = (values.len(), values.len().div_ceil(self.size()));
            let share = |rank: usize| len.min(rank * each)..len.min((rank + 1) * each);
            let (own, bytes) = (share(self.rank()), |count: usize| count * size_of::<T>());
            let inbox =
                self.exchange(call, bytes(each), |rank| cast_slice(&values[share(rank)]))?;
            for rank in self.others() {
                merge(&mut values[own.clone()], cast_slice(inbox.of(rank, bytes(own.len()))));
            }
            drop(inbox);
            let inbox = self.exchange(call, bytes(each), |_| cast_slice(&values[own.clone()]))?;
            for rank in self.others() {
                values[share(rank)]
                    .copy_from_slice(cast_slice(inbox.of(rank, bytes(share(rank).len()))));
            }
        }
        Ok(())
    }

    /// Collective: the sum of the members' values.
    pub fn sum<T: Number>(&self, value: T) -> Result<T> {
        self.reduce_one(Reduce::Sum, value)
    }

    /// Collective: the least of the members' values.
    pub fn min<T: Number>(&self, value: T) -> Result<T> {
        self.reduce_one(Reduce::Min, value)
    }

    /// Collective: the greatest of the members' values.
    pub fn max<T: Number>(&self, value: T) -> Result<T> {
        self.reduce_one(Reduce::Max, value)
    }

    fn reduce_one<T: Number>(&self, op: Reduce, mut value: T) -> Result<T> {
        self.reduce(op, std::slice::from_mut(&mut value)).map(|()| value)
    }

    /// The sums of the members' counts, which wrap. `work` is called for as long as this PE waits.
    pub(crate) fn sum_while<const N: usize>(
        &self,
        call: &Call<'_>,
        mut counts: [u64; N],
        work: &mut dyn FnMut(),
    ) -> Result<[u64; N]> {
        self.fold(call, &mut counts, &mut OpCounts(work)).map(|()| counts)
    }
}

struct OpCounts<'a>(&'a mut dyn FnMut());

impl Fold for OpCounts<'_> {
    fn up(&mut self, own: &mut [u8], child: &[u8]) {
        merge(cast_slice_mut(own), cast_slice(child), u64::wrapping_add);
    }

    fn meanwhile(&mut self) {
        (self.0)();
    }
}
