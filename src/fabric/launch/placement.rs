//! Works out the placement of a job's PEs on machines, from each PE's description of its machine.

use std::collections::{BTreeMap, BTreeSet};

use super::machine::Machine;

pub(in crate::fabric) struct Placement {
    /// The ranks on this PE's machine, ascending; `None` if that is all of them.
    pub local_ranks: Option<Vec<usize>>,
    /// The PEs on each machine, if every machine holds consecutive ranks and equally many (the last
    /// may hold fewer). Otherwise 1, as routes cannot follow the machines.
    pub pes_per_node: usize,
    /// This PE's index among the PEs that may use the same cores, and the number of those PEs.
    pub sharing_cores: (usize, usize),
    /// The PEs under this PE's kernel, divided by the cores that they may use, rounded up.
    pub pes_per_core: usize,
}

impl Placement {
    /// For PEs that are known to be on one machine, with `cores` between them.
    pub fn together(rank: usize, pes: usize, cores: usize) -> Self {
        let pes_per_core = pes.div_ceil(cores);
        let (local_ranks, sharing_cores) = (None, (rank, pes));
        Self { local_ranks, pes_per_node: pes, sharing_cores, pes_per_core }
    }

    /// `machines` has each PE's machine, in order of rank.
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
            local_ranks: (counts.len() > 1).then(|| ranks(&|other| other.id == own.id)),
            pes_per_node: if machines.chunks(first).all(is_whole) { first } else { 1 },
            sharing_cores: (sharing.partition_point(|&other| other < rank), sharing.len()),
            pes_per_core: under_kernel.count().div_ceil(core_sets.iter().map(|it| it.1).sum()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(rank: usize, ids: &[u64]) -> Placement {
        let machine = |&id| Machine { id, kernel: id, core_set: 0, cores: 2 };
        Placement::discover(rank, &Vec::from_iter(ids.iter().map(machine)))
    }

    #[test]
    fn nodes_are_found_however_ranks_are_placed() {
        let dealt = place(3, &[7, 8, 9, 7, 8, 7]);
        assert_eq!((dealt.local_ranks, dealt.sharing_cores), (Some(vec![0, 3, 5]), (1, 3)));
        assert_eq!((dealt.pes_per_node, dealt.pes_per_core), (1, 2));
        let blocks = place(4, &[7, 7, 8, 8, 9]);
        assert_eq!(blocks.local_ranks, Some(vec![4]));
        assert_eq!((blocks.pes_per_node, blocks.pes_per_core), (2, 1));
        assert_eq!(place(0, &[7, 7, 7, 8, 8, 9]).pes_per_node, 1);
        assert_eq!(place(1, &[7, 7]).local_ranks, None);
    }
}
