//! The promises of teams and their collectives.

use proptest::prelude::*;
use windrow::queue::{Op, Outbox};
use windrow::rma::{Reduce, TeamConfig};
use windrow::{Conveyor, ErrorKind, Queue};

use crate::common::{assert_error, fails, job, seeded, teams, try_job};

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn nested_teams_and_their_collectives_agree_with_a_serial_model(pes in 1..=11_usize, seed: u64) {
        job(pes, move |pe| teams::nest(pe, seed, 3000));
    }
}

#[test]
fn large_collectives_agree_with_a_serial_model() {
    for (seed, pes) in [2, 3, 2, 5, 4, 3].into_iter().enumerate() {
        job(pes, move |pe| teams::nest(pe, seed as u64, 150_000));
    }
}

#[test]
fn every_subset_reduces_and_no_other_is_a_team() {
    for pes in [3, 5, 6, 7] {
        job(pes, move |pe| {
            let shapes =
                (0..=pes).flat_map(|start| (-3..pes as isize).map(move |stride| (start, stride)));
            for ((start, stride), size) in
                shapes.flat_map(|it| (0..=pes).map(move |size| (it, size)))
            {
                let ranks =
                    Vec::from_iter((0..size as isize).map(|step| start as isize + step * stride));
                let is_team = size > 0
                    && (stride != 0 || size == 1)
                    && ranks.iter().all(|rank| (0..pes as isize).contains(rank));
                let team = pe.world().split_strided(start, stride, size, TeamConfig::new());
                if !is_team {
                    assert_error(
                        &team.err().unwrap(),
                        ErrorKind::Misuse,
                        &["has no", "with stride"],
                    );
                } else if let Some(team) = team? {
                    let mut bits = [1 << pe.rank(), 1];
                    team.reduce(Reduce::Sum, &mut bits)?;
                    assert_eq!(bits, [ranks.iter().map(|rank| 1 << rank).sum(), size]);
                } else {
                    assert!(!ranks.contains(&(pe.rank() as isize)));
                }
            }
            Ok(())
        });
    }
}

#[test]
fn shapes_that_overflow_are_refused() {
    job(2, |pe| {
        for (start, stride, size) in
            [(0, isize::MAX, 3), (1, isize::MIN, 2), (0, 1, usize::MAX), (usize::MAX, 1, 2)]
        {
            assert!(pe.world().split_strided(start, stride, size, TeamConfig::new()).is_err());
        }
        assert!(pe.world().split_2d(0, Default::default()).is_err());
        let alone =
            pe.world().split_strided(1, isize::MIN, 1, TeamConfig::new().with_contexts(1))?;
        assert_eq!(alone.map(|team| team.config().contexts), (pe.rank() == 1).then_some(1));
        Ok(())
    });
}

#[test]
fn collectives_of_nothing_return() {
    job(3, |pe| {
        let (world, none) = (pe.world(), &mut [0_u64; 0]);
        world.broadcast(1, none)?;
        world.reduce(Reduce::Max, none)?;
        world.inclusive_scan(none)?;
        world.exclusive_scan(none)?;
        world.all_to_all(none)?;
        world.reduce_with(&mut [(); 3], |(), ()| ())?;
        assert_eq!((world.collect(none)?, world.fcollect(none)?), (vec![], vec![]));
        Ok(())
    });
}

#[test]
fn members_that_disagree_all_find_out_and_can_go_on() {
    for odd in 0..4 {
        job(4, move |pe| {
            let (world, more) = (pe.world(), usize::from(pe.rank() == odd));
            for len in [4, 400_000, 4] {
                let outcomes = [
                    world.all_to_all(&mut vec![0_u8; len + 4 * more]),
                    world.reduce(Reduce::Sum, &mut vec![0_u8; len + more]),
                    world.fcollect(&vec![0_u8; len * more]).map(drop),
                    world.exclusive_scan(&mut vec![0_u8; len * more]),
                    world.split_strided(more, 1, 4, TeamConfig::new()).map(drop),
                ];
                for outcome in outcomes {
                    assert_error(&outcome.unwrap_err(), ErrorKind::Mismatch, &["PEs disagree"]);
                }
                let mut ranks = vec![pe.rank() as u8; len];
                world.all_to_all(&mut ranks)?;
                assert!(
                    ranks
                        .chunks(len / 4)
                        .zip(0..)
                        .all(|(part, rank)| part.iter().all(|&it| it == rank))
                );
            }
            Ok(())
        });
    }
}

#[test]
fn members_that_wait_in_different_teams_are_a_deadlock() {
    fails(
        2,
        ErrorKind::Deadlock,
        &["PE 0 waits in a barrier", "PE 1 waits in a reduction"],
        |pe| {
            let [row, _] = pe.world().split_2d(2, Default::default())?;
            if pe.rank() == 0 { row.barrier() } else { pe.world().sum(1).map(drop) }
        },
    );
}

#[test]
fn a_team_outlives_its_parent_and_none_leaks_memory() {
    try_job(3, &[("arena-size", 8 << 20), ("buffer-bytes", 32 << 10)], |pe| {
        for _ in 0..20 {
            let mut team = pe.world().split_strided(0, 1, 3, TeamConfig::new())?.unwrap();
            for _ in 0..3 {
                Conveyor::<u64>::new(&team)?;
                team = team.split_strided(2, -1, 3, TeamConfig::new())?.unwrap();
            }
            assert_eq!(team.fcollect(&[pe.rank()])?, [2, 1, 0]);
        }
        Ok(())
    })
    .unwrap();
}

#[derive(Clone, Copy, windrow::bytemuck::Pod, windrow::bytemuck::Zeroable)]
#[repr(C)]
struct Add(u64);

impl Op for Add {
    type State<'a> = u64;
    type Sends = ();

    fn apply(self, sum: &mut u64, _: &mut Outbox<()>) {
        *sum += self.0;
    }
}

#[test]
fn queues_on_rows_and_columns_take_pushes_in_any_order() {
    try_job(4, &[("buffer-bytes", 256)], |pe| {
        let (teams, mut sums) = (pe.world().split_2d(2, Default::default())?, [0; 2]);
        let mut queues = [Queue::<Add>::new(&teams[0])?, Queue::new(&teams[1])?];
        // Each PE starts on the queue that its target there comes to last.
        let first = [0, 1, 1, 0][pe.rank()];
        for way in [first, 1 - first] {
            for _ in 0..1000 {
                queues[way].push(&mut sums[way], 1 - teams[way].rank(), Add(pe.rank() as u64));
            }
        }
        queues.iter_mut().zip(&mut sums).try_for_each(|(queue, sum)| queue.finish(sum))?;
        assert_eq!(sums, [1, 2].map(|bit| 1000 * (pe.rank() as u64 ^ bit)));
        Ok(())
    })
    .unwrap();
}

#[test]
fn keys_with_a_pattern_are_spread_evenly() {
    job(4, |pe| {
        for shift in [0, 2, 32, 48] {
            let owner = |number: u64| pe.world().owner_of((number << shift).to_le_bytes());
            let own = (0..8000).filter(|&number| owner(number) == pe.rank()).count();
            assert!((1800..2200).contains(&own), "{own} keys, shifted by {shift}");
        }
        Ok(())
    });
}
