//! Reductions and prefix sums over a team.

use bytemuck::Pod;

use super::tree::Fold;
use super::{Call, Team, type_terms};
use crate::Result;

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

mod sealed {
    pub trait Combine: Sized {
        /// The function for `op`, if the type has one.
        fn combiner(op: super::Reduce) -> Option<fn(Self, Self) -> Self>;
    }
}

/// A type that can be reduced: the integers up to 64 bits, `f32` and `f64`.
pub trait Number: Pod + sealed::Combine {}

macro_rules! numbers {
    ($($number:ty),* => $table:tt) => { $(numbers!(@ $number, $table);)* };
    (@ $number:ty, { $($op:ident => $function:expr),* }) => {
        impl Number for $number {}
        impl sealed::Combine for $number {
            fn combiner(op: Reduce) -> Option<fn(Self, Self) -> Self> {
                let table: &[(Reduce, fn(Self, Self) -> Self)] = &[$((Reduce::$op, $function)),*];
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
    /// Replaces each value by its combination over all members. All get the very same bits.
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
        let (type_name, count) = (std::any::type_name::<T>(), values.len());
        let Some(combine) = T::combiner(op) else {
            self.context.misuse(format_args!("{op:?} cannot reduce {type_name}"))
        };
        let [layout, name] = type_terms::<T>();
        let call = Call {
            what: "waits in a reduction",
            terms: &[layout, name, count as u64, op as u64],
            text: format_args!(" ({op:?}) of {count} x {type_name}"),
        };
        self.fold(&call, bytemuck::cast_slice_mut(values), &mut |own: &mut [u8], child: &[u8]| {
            let pairs = bytemuck::cast_slice_mut(own).iter_mut().zip(bytemuck::cast_slice(child));
            pairs.for_each(|(own, &child)| *own = combine(*own, child));
        })
    }

    /// The sum of the members' values.
    pub fn sum<T: Number>(&self, value: T) -> Result<T> {
        self.reduce_one(Reduce::Sum, value)
    }

    /// The least of the members' values.
    pub fn min<T: Number>(&self, value: T) -> Result<T> {
        self.reduce_one(Reduce::Min, value)
    }

    /// The greatest of the members' values.
    pub fn max<T: Number>(&self, value: T) -> Result<T> {
        self.reduce_one(Reduce::Max, value)
    }

    fn reduce_one<T: Number>(&self, op: Reduce, mut value: T) -> Result<T> {
        self.reduce(op, std::slice::from_mut(&mut value)).map(|()| value)
    }

    /// The sum of the values of lower ranks, and the sum of all.
    ///
    /// ```
    /// let sums = windrow::run_threads(3, |pe| pe.world().prefix_sum(10))?;
    /// assert_eq!(sums, [(0, 30), (10, 30), (20, 30)]);
    /// # windrow::Result::Ok(())
    /// ```
    pub fn prefix_sum(&self, value: u64) -> Result<(u64, u64)> {
        let mut sums = [0, value];
        let call = Call::plain("waits in a prefix sum");
        self.fold(&call, bytemuck::cast_slice_mut(&mut sums), &mut Prefix(Vec::new()))?;
        Ok(sums.into())
    }

    /// The sums of the members' counts, which wrap. `work` is called for as long as this PE waits.
    pub(crate) fn tally<const N: usize>(
        &self,
        call: &Call<'_>,
        mut counts: [u64; N],
        work: &mut dyn FnMut(),
    ) -> Result<[u64; N]> {
        self.fold(call, bytemuck::cast_slice_mut(&mut counts), &mut Tally(work)).map(|()| counts)
    }
}

struct Tally<'a>(&'a mut dyn FnMut());

impl Fold for Tally<'_> {
    fn up(&mut self, own: &mut [u8], child: &[u8]) {
        let pairs = bytemuck::cast_slice_mut(own).iter_mut().zip(bytemuck::cast_slice(child));
        pairs.for_each(|(own, &child): (&mut u64, _)| *own = own.wrapping_add(child));
    }

    fn meanwhile(&mut self) {
        (self.0)();
    }
}

/// Carries `[sum before, total]`, and keeps the sum of this PE's subtree before each child.
struct Prefix(Vec<u64>);

impl Fold for Prefix {
    fn up(&mut self, own: &mut [u8], child: &[u8]) {
        let total = &mut bytemuck::cast_slice_mut::<u8, u64>(own)[1];
        self.0.push(*total);
        *total = total.wrapping_add(bytemuck::cast_slice::<u8, u64>(child)[1]);
    }

    fn down(&mut self, index: usize, own: &[u8], child: &mut [u8]) {
        child.copy_from_slice(own);
        let before = &mut bytemuck::cast_slice_mut::<u8, u64>(child)[0];
        *before = before.wrapping_add(self.0[index]);
    }
}
