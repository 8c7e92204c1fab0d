//! A sample sort. Ids break ties between keys, so a common key is split over several PEs.

use windrow::graph::Layout;
use windrow::{Conveyor, Result, Team};

const SAMPLES_PER_PE: usize = 64;

windrow::plain_data! {
    #[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
    struct Record {
        key: u64,
        id: u64,
    }
}

/// Sorts `len` records, whose keys are below `keys`. Returns this PE's run, and where that starts.
fn run(team: &Team, len: u64, keys: u64) -> Result<(u64, Vec<Record>)> {
    let mut own =
        Vec::from_iter(Layout::cyclic(team, len).local_indices().map(|id| record(id, keys)));
    own.sort_unstable();

    let samples = own.iter().copied().step_by(own.len().div_ceil(SAMPLES_PER_PE).max(1));
    let mut samples = team.collect(&Vec::from_iter(samples))?;
    samples.sort_unstable();
    let splitters =
        (1..team.size()).filter_map(|rank| samples.get(rank * samples.len() / team.size()));
    let splitters = Vec::from_iter(splitters.copied());

    let routed =
        own.into_iter().map(|record| (splitters.partition_point(|&it| it <= record), record));
    let mut sorted = Vec::new();
    Conveyor::new(team)?.exchange(routed, |batch| sorted.extend_from_slice(&batch))?;
    sorted.sort();

    let (first, _) = team.prefix_sum(sorted.len() as u64)?;
    Ok((first, sorted))
}

fn record(id: u64, keys: u64) -> Record {
    Record { key: id.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29) % keys, id }
}

#[test]
fn records_are_sorted_as_a_serial_program_sorts_them() {
    for (len, keys) in [(20_000, u64::MAX), (20_000, 3), (20_000, 1), (2, 5), (0, 1)] {
        let mut expected = Vec::from_iter((0..len).map(|id| record(id, keys)));
        expected.sort_by_key(|record| record.key);
        for pes in [1, 3, 4] {
            let mut all = Vec::new();
            for (first, part) in crate::job(pes, move |pe| run(pe.world(), len, keys)) {
                assert_eq!(first, all.len() as u64);
                all.extend(part);
            }
            assert!(all == expected, "{pes} PEs, {keys} keys");
        }
    }
}
