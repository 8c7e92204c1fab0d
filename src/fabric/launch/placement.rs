//! Where the PEs of a job are, worked out from what each says of its machine.

use std::collections::{BTreeMap, BTreeSet};

use super::machine::Machine;

pub(in crate::fabric) struct Placement {
    /// The ranks on this PE's machine, ascending; `None` if that is all of them.
    pub neighbours: Option<Vec<usize>>,
    /// If machines hold consecutive ranks, and equally many but for fewer on the last: how many.
    /// Otherwise 1, as routes cannot follow them.
    pub pes_per_node: usize,
    /// The least share of memory that any PE has.
    pub memory_bytes: usize,
    /// This PE's place among those that may use the same cores, and their number.
    pub sharing_cores: (usize, usize),
    /// The PEs under this PE's kernel for each of their cores, rounded up.
    pub pes_per_core: usize,
}

impl Placement {
    /// For PEs that are known to be on one machine, with `cores` between them.
    pub fn together(rank: usize, pes: usize, memory_bytes: usize, cores: usize) -> Self {
        let (memory_bytes, pes_per_core) = (memory_bytes / pes, pes.div_ceil(cores));
        Self {
            neighbours: None,
            pes_per_node: pes,
            memory_bytes,
            sharing_cores: (rank, pes),
            pes_per_core,
        }
    }

    /// `machines` is by rank.
    pub fn discover(rank: usize, machines: &[Machine]) -> Self {
        let (own, mut counts) = (machines[rank], BTreeMap::<u64, usize>::new());
        machines.iter().for_each(|machine| *counts.entry(machine.id).or_default() += 1);
        let ranks = |test: &dyn Fn(&Machine) -> bool| {
            Vec::from_iter((0..machines.len()).filter(|&it| test(&machines[it])))
        };

        let first = counts[&machines[0].id];
        let is_whole = |block: &[Machine]| {
            block.iter().all(|it| it.id == block[0].id) && counts[&block[0].id] == block.len()
        };
        let sharing = ranks(&|other| (other.kernel, other.core_set) == (own.kernel, own.core_set));
        let under_kernel = machines.iter().filter(|other| other.kernel == own.kernel);
        let core_sets =
            BTreeSet::from_iter(under_kernel.clone().map(|other| (other.core_set, other.cores)));
        Self {
            neighbours: (counts.len() > 1).then(|| ranks(&|other| other.id == own.id)),
            pes_per_node: if machines.chunks(first).all(is_whole) { first } else { 1 },
            memory_bytes: machines
                .iter()
                .map(|it| it.memory_bytes / counts[&it.id])
                .min()
                .unwrap_or(0),
            sharing_cores: (sharing.partition_point(|&other| other < rank), sharing.len()),
            pes_per_core: under_kernel.count().div_ceil(core_sets.iter().map(|it| it.1).sum()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(rank: usize, ids: &[u64]) -> Placement {
        let machine = |&id| Machine { id, kernel: id, memory_bytes: 600, core_set: 0, cores: 2 };
        Placement::discover(rank, &Vec::from_iter(ids.iter().map(machine)))
    }

    #[test]
    fn nodes_are_found_however_ranks_are_placed() {
        let dealt = place(3, &[7, 8, 9, 7, 8, 7]);
        assert_eq!((dealt.neighbours, dealt.sharing_cores), (Some(vec![0, 3, 5]), (1, 3)));
        assert_eq!((dealt.pes_per_node, dealt.memory_bytes, dealt.pes_per_core), (1, 200, 2));
        let blocks = place(4, &[7, 7, 8, 8, 9]);
        assert_eq!(
            (blocks.neighbours, blocks.pes_per_node, blocks.pes_per_core),
            (Some(vec![4]), 2, 1)
        );
        assert_eq!(place(0, &[7, 7, 7, 8, 8, 9]).pes_per_node, 1);
        assert_eq!(place(1, &[7, 7]).neighbours, None);
    }
}
