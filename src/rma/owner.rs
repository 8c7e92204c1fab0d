//! Hash partitioning: maps a key to the rank that owns it.

use super::Team;

impl Team {
    /// The rank that owns a key, by a hash that spreads keys evenly. This call is not collective.
    ///
    /// The rank depends only on the key's bytes and the team's size: it is the same on every PE, on
    /// every machine and in every release. Give a number as its `to_le_bytes()`. The hash is no
    /// defence against keys that are chosen to collide.
    ///
    /// ```
    /// let owners = windrow::run_threads(3, |pe| {
    ///     Ok([pe.world().owner_of("apple"), pe.world().owner_of(42_u64.to_le_bytes())])
    /// })?;
    /// assert_eq!(owners, [owners[0]; 3]);
    /// # windrow::Result::Ok(())
    /// ```
    #[inline]
    pub fn owner_of(&self, key: impl AsRef<[u8]>) -> usize {
        ((u128::from(hash(key.as_ref())) * self.size() as u128) >> 64) as usize
    }
}

/// This hash must never change, because programs may store data by owner. That rules out `std::hash`,
/// whose results may differ between machines and between releases.
#[inline]
fn hash(key: &[u8]) -> u64 {
    let (words, rest) = key.as_chunks();
    // The last bytes, padded with zeros. Loads that overlap save a loop whose length is hard to predict.
    let last = match (key.last_chunk(), rest.first_chunk(), rest.last_chunk()) {
        _ if rest.is_empty() => None,
        (Some(&end), ..) => Some(u64::from_le_bytes(end) >> (64 - 8 * rest.len())),
        (_, Some(&low), Some(&high)) => {
            let [low, high] = [low, high].map(|half| u64::from(u32::from_le_bytes(half)));
            Some(low | high << (8 * (rest.len() - 4)))
        }
        _ => rest.iter().rev().map(|&byte| u64::from(byte)).reduce(|word, byte| word << 8 | byte),
    };
    let words = words.iter().map(|&word| u64::from_le_bytes(word)).chain(last);
    words.fold(key.len() as u64, |hash, word| mix(hash ^ word))
}

/// A step of SplitMix64.
#[inline]
fn mix(word: u64) -> u64 {
    let word = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}
