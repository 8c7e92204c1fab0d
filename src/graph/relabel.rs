//! Assigns consecutive indices to the labels of an edge list, in the labels' order, by a sample
//! sort.

use bytemuck::{Pod, Zeroable};

use super::labels::LabelStore;
use super::{Label, Labels, Layout, Spread};
use crate::queue::{BytesOp, Outbox, WithBytes};
use crate::rma::Team;
use crate::{Queue, Result};

/// The mean number of samples that a PE contributes.
const SAMPLES: usize = 16;
const CHUNK_BYTES: usize = 16 << 10;

/// Carries one chunk of an [`alltoallv`] message. The field is the sender's rank.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Chunk(usize);

impl BytesOp for Chunk {
    type State<'a> = Vec<Vec<u8>>;
    type Sends = ();

    fn apply(self, bytes: &[u8], parts: &mut Vec<Vec<u8>>, _: &mut Outbox<()>) {
        parts[self.0].extend_from_slice(bytes);
    }
}

/// Collective: sends `parts[rank]` to each rank, and returns the bytes received from each rank.
pub(super) fn alltoallv(team: &Team, parts: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
    let (mut queue, mut got) =
        (Queue::<WithBytes<Chunk>>::new(team)?, vec![Vec::new(); team.size()]);
    for (rank, part) in parts.into_iter().enumerate() {
        part.chunks(CHUNK_BYTES)
            .for_each(|chunk| queue.push_bytes(&mut got, rank, Chunk(team.rank()), chunk));
    }
    queue.finish(&mut got).map(|()| got)
}

/// Serializes labels. Each is a tag byte and a word: 0 and the number, or 1 and the length of the
/// name that follows.
pub(super) fn encode<'a>(labels: impl IntoIterator<Item = &'a Label<'a>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for label in labels {
        let (tag, word, name): (u8, u64, &[u8]) = match label {
            Label::Number(number) => (0, *number, &[]),
            Label::Name(name) => (1, name.len() as u64, name),
        };
        [&[tag][..], &word.to_ne_bytes(), name]
            .iter()
            .for_each(|part| bytes.extend_from_slice(part));
    }
    bytes
}

pub(super) fn decode(mut bytes: &[u8]) -> impl Iterator<Item = Label<'_>> {
    std::iter::from_fn(move || {
        let (&[tag, ref word @ ..], rest) = bytes.split_first_chunk::<9>()?;
        let (word, name) = (u64::from_ne_bytes(*word), tag == 1);
        let text;
        (text, bytes) = rest.split_at(if name { word as usize } else { 0 });
        Some(if name { Label::Name(text.into()) } else { Label::Number(word) })
    })
}

/// Collective: numbers the distinct labels of all PEs. `seen` holds this PE's labels, without
/// duplicates. `spread` chooses a spread from the number of vertices and the index of each label in `seen`.
///
/// Returns the index of each label in `seen`, the layout of the vertices, and the vertices' labels.
pub(super) fn relabel(
    team: &Team,
    seen: Vec<Label<'static>>,
    spread: impl FnOnce(u64, &[u64]) -> Result<Spread>,
) -> Result<(Vec<u64>, Layout, Labels)> {
    let mut seen = Vec::from_iter(seen.into_iter().zip(0_usize..));
    seen.sort_unstable();
    // All PEs sample with the same stride, so a PE with more labels contributes more samples.
    let step = (team.sum(seen.len())? / (SAMPLES * team.size())).max(1);
    let samples =
        team.collect(&encode(seen.iter().skip(step / 2).step_by(step).map(|it| &it.0)))?;
    let mut samples = Vec::from_iter(decode(&samples));
    samples.sort_unstable();
    let mut rest = &seen[..];
    let part = |rank: usize| {
        let bound = samples.get((rank + 1) * samples.len() / team.size());
        let count = bound.map_or(rest.len(), |bound| rest.partition_point(|it| it.0 < *bound));
        encode(rest.split_off(..count).unwrap_or_default().iter().map(|it| &it.0))
    };
    let requests = alltoallv(team, (0..team.size()).map(part).collect())?;

    let mut range = Vec::from_iter(requests.iter().flat_map(|bytes| decode(bytes)));
    range.sort();
    range.dedup();
    let (before, count) = team.prefix_sum(range.len() as u64)?;
    let answer = |bytes: &Vec<u8>| {
        let index = |label| before + range.binary_search(&label).expect("it is among them") as u64;
        decode(bytes).flat_map(|label| index(label).to_ne_bytes()).collect()
    };
    let answers = alltoallv(team, requests.iter().map(answer).collect())?.concat();
    let mut indices = vec![0; seen.len()];
    seen.into_iter()
        .zip(answers.as_chunks().0)
        .for_each(|((_, at), &index)| indices[at] = u64::from_ne_bytes(index));

    let (layout, mut owned) =
        (Layout::new(team, count, spread(count, &indices)?), vec![Vec::new(); team.size()]);
    (before..).zip(&range).for_each(|(index, label)| owned[layout.locate(index).0].push(label));
    let own = alltoallv(team, owned.into_iter().map(encode).collect())?.concat();
    let own = decode(&own).map(Label::into_owned).collect();
    Ok((indices, layout, Labels(LabelStore::Listed(layout, own))))
}
