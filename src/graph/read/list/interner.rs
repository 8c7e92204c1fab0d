//! Numbers the distinct labels that one PE reads, in order of first appearance.

use std::ops::Range;

use serde_bytes::ByteBuf;

use crate::containers::Shard;
use crate::graph::Label;
use crate::io::Parsed;
use crate::{Data, Result};

/// The memory of a label beside its text, at the peak of a table's growth.
const LABEL_BYTES: usize = 120;

/// Labels are looked up in batches, so that their cache misses overlap.
pub(super) struct Interner {
    numbers: Shard<u64, u32>,
    names: Shard<ByteBuf, u32>,
    name_bytes: usize,
    /// The batch's numbers and names, each with its position in the batch. A name is a range of `text`.
    batch_numbers: Vec<([u8; 8], usize)>,
    batch_names: Vec<(Range<usize>, usize)>,
    text: Vec<u8>,
}

impl Interner {
    pub fn new() -> Self {
        let (name_bytes, batch_numbers, batch_names, text) = Default::default();
        Self {
            numbers: Shard::new(),
            names: Shard::new(),
            name_bytes,
            batch_numbers,
            batch_names,
            text,
        }
    }

    fn len(&self) -> usize {
        self.numbers.len() + self.names.len()
    }

    pub fn bytes(&self) -> usize {
        self.len() * LABEL_BYTES + self.name_bytes
    }

    /// Adds a label to the batch.
    #[inline]
    pub fn push(&mut self, label: &Label<'_>) {
        let position = self.batch_numbers.len() + self.batch_names.len();
        match label {
            Label::Number(number) => self.batch_numbers.push((number.to_le_bytes(), position)),
            Label::Name(name) => {
                self.batch_names.push((self.text.len()..self.text.len() + name.len(), position));
                self.text.extend_from_slice(name);
            }
        }
    }

    /// Ends the batch, and returns the id of each of its labels.
    pub fn take_ids(&mut self) -> Parsed<Vec<u32>> {
        let mut ids = vec![0; self.batch_numbers.len() + self.batch_names.len()];
        if u32::try_from(self.len() + ids.len()).is_err() {
            return Err("one PE's share has 2^32 vertices or more; use more PEs".into());
        }
        let (mut count, known_names) = (self.len() as u32, self.names.len());
        let numbers = self.batch_numbers.iter().map(|(bytes, position)| (&bytes[..], *position));
        let names =
            self.batch_names.iter().map(|(place, position)| (&self.text[place.clone()], *position));
        intern(&mut self.numbers, numbers, &mut count, &mut ids)
            .and_then(|()| intern(&mut self.names, names, &mut count, &mut ids))
            .map_err(|cause| cause.to_string())?;
        self.name_bytes +=
            self.names.entries()[known_names..].iter().map(|it| it.0.len()).sum::<usize>();
        self.batch_numbers.clear();
        self.batch_names.clear();
        self.text.clear();
        Ok(ids)
    }

    /// The label of each id.
    pub fn into_labels(self) -> Vec<Label<'static>> {
        let mut labels = vec![Label::Number(0); self.len()];
        self.numbers.iter().for_each(|(&number, &id)| labels[id as usize] = Label::Number(number));
        for (name, id) in self.names.into_entries() {
            labels[id as usize] = Label::Name(name.into_vec().into());
        }
        labels
    }
}

/// Stores the id of each encoded key at the key's position in `ids`. A new key gets the id `count`.
fn intern<'a, K: Data + Eq>(
    table: &mut Shard<K, u32>,
    keys: impl Iterator<Item = (&'a [u8], usize)>,
    count: &mut u32,
    ids: &mut [u32],
) -> Result<()> {
    table.look_up(keys, |mut place, position| {
        let known = place.value().copied();
        ids[position] = known.unwrap_or(*count);
        if known.is_none() {
            place.insert(*count)?;
            *count += 1;
        }
        Ok(())
    })
}
