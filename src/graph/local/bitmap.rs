//! A set of small numbers, with one bit for each.

#[derive(Clone, Debug, Default)]
pub struct Bitmap(Vec<u64>);

impl Bitmap {
    /// An empty set that can hold the numbers below `len`.
    pub fn new(len: usize) -> Self {
        Self(vec![0; len.div_ceil(64)])
    }

    #[inline(always)]
    pub fn contains(&self, number: usize) -> bool {
        self.0[number / 64] >> (number % 64) & 1 != 0
    }

    /// Adds a number, and returns whether the number is new.
    #[inline(always)]
    pub fn insert(&mut self, number: usize) -> bool {
        let (word, bit) = (&mut self.0[number / 64], 1 << (number % 64));
        let is_new = *word & bit == 0;
        if is_new {
            *word |= bit;
        }
        is_new
    }

    #[inline(always)]
    pub fn remove(&mut self, number: usize) {
        self.0[number / 64] &= !(1 << (number % 64));
    }

    /// Adds `first + i` for each bit `i` that is set in `bits`.
    pub fn insert_bits(&mut self, first: usize, bits: u32) {
        let shifted = u128::from(bits) << (first % 64);
        self.0[first / 64] |= shifted as u64;
        if shifted >> 64 != 0 {
            self.0[first / 64 + 1] |= (shifted >> 64) as u64;
        }
    }

    pub fn insert_all(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
    }

    /// Offers `accepts` each number of `candidates` that this set lacks, in ascending order, and adds
    /// the accepted numbers.
    #[inline(always)]
    pub fn insert_where(&mut self, candidates: &Self, mut accepts: impl FnMut(usize) -> bool) {
        for (index, (word, candidates)) in self.0.iter_mut().zip(&candidates.0).enumerate() {
            let mut left = candidates & !*word;
            while left != 0 {
                let bit = left.trailing_zeros();
                left &= left - 1;
                *word |= u64::from(accepts(64 * index + bit as usize)) << bit;
            }
        }
    }
}
