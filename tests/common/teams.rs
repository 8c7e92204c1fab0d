//! Random nests of teams, and random collectives on each, against a serial model.

use fastrand::Rng;
use windrow::rma::{Reduce, Symmetric, Team, TeamConfig};
use windrow::{Conveyor, Pe, Result};

use super::injection::point;

struct Nest<'a> {
    pe: &'a Pe,
    /// Holds its PE's number.
    numbers: Symmetric<'a, usize>,
    most_values: usize,
}

/// Each collective has up to `most_values` on each member.
pub fn nest(pe: &Pe, seed: u64, most_values: usize) -> Result<()> {
    let mut numbers = pe.alloc(1)?;
    numbers.with_local(|own| own[0] = pe.rank())?;
    let near = Vec::from_iter((0..pe.size()).filter(|&other| numbers.as_ptr(other).is_some()));
    let nest = Nest { pe, numbers, most_values };
    nest.visit(pe.world(), &Vec::from_iter(0..pe.size()), seed, 3)?;
    nest.visit(pe.shared(), &near, !seed, 1)?;
    pe.world().barrier()
}

fn value(pe: usize, index: usize) -> u64 {
    (pe as u64 + 3).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(index as u32) ^ index as u64
}

impl Nest<'_> {
    /// `pes` is the model: the PE of each rank.
    fn visit(&self, team: &Team, pes: &[usize], seed: u64, depth: usize) -> Result<()> {
        let (world, mut random) = (self.pe.world(), Rng::with_seed(seed ^ pes[0] as u64));
        assert_eq!((pes[team.rank()], team.size()), (self.pe.rank(), pes.len()));
        for at in 0..=world.size() {
            assert_eq!(team.translate(at, world), pes.get(at).copied());
            assert_eq!(world.translate(at, team), pes.iter().position(|&pe| pe == at));
        }
        (0..3).try_for_each(|_| self.collective(team, pes, &mut random))?;
        if depth == 0 {
            return Ok(());
        }
        let mut children = Vec::new();
        if random.bool() {
            let width = random.usize(1..=pes.len() + 1);
            let row = pes.chunks(width).nth(team.rank() / width).unwrap().to_vec();
            let column = pes[team.rank() % width..].iter().step_by(width).copied().collect();
            children
                .extend(team.split_2d(width, Default::default())?.into_iter().zip([row, column]));
        } else {
            let (start, stride) = (random.usize(..pes.len()), [1, 2, 3, -1, -2][random.usize(..5)]);
            let ranks = (0..).map(|step| start.wrapping_add_signed(step * stride));
            let mut all = Vec::from_iter(ranks.map_while(|rank| pes.get(rank).copied()));
            all.truncate(all.len().max(2) - random.usize(..2));
            let child = team.split_strided(start, stride, all.len(), TeamConfig::new())?;
            assert_eq!(child.is_some(), all.contains(&self.pe.rank()));
            children.extend(child.map(|child| (child, all)));
        }
        let (seed, destroys) = (random.u64(..), random.bool());
        for (child, pes) in children {
            self.visit(&child, &pes, seed, depth - 1)?;
            if destroys {
                child.destroy()?;
            }
        }
        self.collective(team, pes, &mut random)
    }

    fn collective(&self, team: &Team, pes: &[usize], random: &mut Rng) -> Result<()> {
        point(self.pe)?;
        let (rank, me) = (team.rank(), self.pe.rank());
        let len = random.usize(..=self.most_values) >> [0, 0, 3, 8, 14][random.usize(..5)];
        let of = |pe: usize, len: usize| Vec::from_iter((0..len).map(|index| value(pe, index)));
        let fold = |pes: &[usize], first, op: fn(u64, u64) -> u64| {
            Vec::from_iter((0..len).map(|at| pes.iter().map(|&pe| value(pe, at)).fold(first, op)))
        };
        let (mut own, kind) = (of(me, len), random.u8(..11));
        let expected = match kind {
            0 => {
                let root = random.usize(..pes.len());
                team.broadcast(root, &mut own).map(|()| of(pes[root], len))?
            }
            1 => team.reduce(Reduce::Sum, &mut own).map(|()| fold(pes, 0, u64::wrapping_add))?,
            2 => team.reduce_with(&mut own, u64::min).map(|()| fold(pes, u64::MAX, u64::min))?,
            3 => {
                team.exclusive_scan(&mut own).map(|()| fold(&pes[..rank], 0, u64::wrapping_add))?
            }
            4 => {
                team.inclusive_scan(&mut own).map(|()| fold(&pes[..=rank], 0, u64::wrapping_add))?
            }
            5 => {
                let part = |pe: usize| of(pe, len * (pe % 3) / pes.len());
                own = team.collect(&part(me))?;
                pes.iter().flat_map(|&pe| part(pe)).collect()
            }
            6 => {
                own = team.fcollect(&own[..len / pes.len()])?;
                pes.iter().flat_map(|&pe| of(pe, len / pes.len())).collect()
            }
            7 => {
                let part = len / pes.len();
                own.truncate(part * pes.len());
                team.all_to_all(&mut own)?;
                pes.iter()
                    .flat_map(|&pe| (rank * part..).take(part).map(move |at| value(pe, at)))
                    .collect()
            }
            8 => {
                let options =
                    windrow::conveyor::Options::new().hops(random.usize(1..=3)).buffer_bytes(64);
                let items = (0..pes.len()).map(|to| (to, value(me, pes[to])));
                own.clear();
                Conveyor::with_options(team, options)?
                    .exchange(items, |batch| own.extend_from_slice(&batch))?;
                let mut expected = Vec::from_iter(pes.iter().map(|&pe| value(pe, me)));
                [&mut own, &mut expected].into_iter().for_each(|items| items.sort());
                expected
            }
            9 => {
                let context = team.contexts().sharing_default().private();
                own = (0..pes.len())
                    .map(|rank| context.access(&self.numbers).get(rank, 0) as u64)
                    .collect();
                pes.iter().map(|&pe| pe as u64).collect()
            }
            _ => {
                // Sums of these depend on their order, and every member must get the same one.
                let mut sums = Vec::from_iter(own.iter().map(|&bits| 1.0 / bits as f32));
                team.reduce(Reduce::Sum, &mut sums)?;
                own = sums.iter().map(|sum| sum.to_bits().into()).collect();
                let mut first = own.clone();
                team.sync().and_then(|()| team.broadcast(0, &mut first)).map(|()| first)?
            }
        };
        assert!(own == expected, "collective {kind} of {len} values on {pes:?}");
        Ok(())
    }
}
