//! Programs that check their own results, for any fabric to run.

use proptest::prelude::*;
use windrow::bytemuck::{self, Pod};
use windrow::conveyor::{Options, Statistics};
use windrow::rma::{Compare, Reduce};
use windrow::{Conveyor, Pe, RequestReply, Result};

use super::injection::{handler_point, point};

/// Some sessions of a conveyor, whose every item any PE can work out.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    pub pes: usize,
    pub per_node: usize,
    pub hops: usize,
    pub buffer_bytes: usize,
    pub most_items: usize,
    /// Chooses the types.
    pub size: usize,
    /// Chooses the calls.
    pub style: usize,
    pub steady: bool,
    pub seed: u64,
}

pub fn traffic() -> impl Strategy<Value = Traffic> {
    let buffer_bytes = prop_oneof![1..40_usize, 40..400_usize, Just(4096)];
    let shape = (1..=13_usize, 1..=7_usize, 1..=3_usize, buffer_bytes);
    let usage = (0..600_usize, 0..7_usize, 0..4_usize, any::<bool>(), any::<u64>());
    (shape, usage).prop_map(|((pes, per_node, hops, buffer_bytes), usage)| {
        let (most_items, size, style, steady, seed) = usage;
        Traffic { pes, per_node, hops, buffer_bytes, most_items, size, style, steady, seed }
    })
}

/// Only the bits of `mask` can be set in each 8 bytes, so that packing has something to leave out.
fn random_item<T: Pod>(random: &mut fastrand::Rng, mask: u64) -> T {
    let mut item = T::zeroed();
    for part in bytemuck::bytes_of_mut(&mut item).chunks_mut(8) {
        part.copy_from_slice(&(random.u64(..) & mask).to_ne_bytes()[..part.len()]);
    }
    item
}

/// What `server` replies to a request.
fn reply<Q: Pod, R: Pod>(server: usize, request: Q) -> R {
    let mix = |sum: u64, &byte: &u8| sum.wrapping_mul(257).wrapping_add(byte.into());
    let seed = bytemuck::bytes_of(&request).iter().fold(server as u64, mix);
    random_item(&mut fastrand::Rng::with_seed(seed), u64::MAX >> (server * 19 % 64))
}

impl Traffic {
    fn options(&self) -> Options {
        let options = Options::new().hops(self.hops).buffer_bytes(self.buffer_bytes);
        let options = if self.seed.is_multiple_of(3) { options } else { options.packing() };
        if self.steady { options.steady() } else { options }
    }

    /// What `source` pushes: perhaps nothing, and perhaps mostly to one PE.
    fn items<T: Pod>(&self, session: u64, source: usize) -> Vec<(usize, T)> {
        let mut random = fastrand::Rng::with_seed(self.seed ^ session << 32 ^ source as u64);
        let count = if random.u8(..5) == 0 { 0 } else { random.usize(..=self.most_items) };
        let (favourite, bias) = (random.usize(..self.pes), [0, 50, 97][random.usize(..3)]);
        let halves = [(); 2].map(|()| u64::from(u32::MAX) >> random.u32(..=32));
        let mask = if random.u8(..4) == 0 { u64::MAX } else { halves[0] << 32 | halves[1] };
        let mut next = || {
            let destination =
                if random.u8(..100) < bias { favourite } else { random.usize(..self.pes) };
            (destination, random_item(&mut random, mask))
        };
        (0..count).map(|_| next()).collect()
    }

    /// Every item arrives exactly once, in order for each pair, after exactly `hops` hops.
    pub fn deliver(&self, pe: &Pe) -> Result<()> {
        let check = [
            Self::deliver_as::<u8>,
            Self::deliver_as::<[u8; 3]>,
            Self::deliver_as::<u32>,
            Self::deliver_as::<u64>,
            Self::deliver_as::<[u32; 3]>,
            Self::deliver_as::<[u64; 2]>,
            Self::deliver_as::<[u16; 50]>,
        ];
        check[self.size](self, pe)
    }

    pub fn deliver_as<T: Pod + PartialEq + std::fmt::Debug>(&self, pe: &Pe) -> Result<()> {
        let mut conveyor = Conveyor::<T>::with_options(pe.world(), self.options().origin())?;
        let mut anonymous = Conveyor::<T>::with_options(pe.world(), self.options())?;
        let mut pushed = 0;
        for session in 0..2 {
            let own = self.items::<T>(session, pe.rank());
            let from = |source| {
                let items = self.items::<T>(session, source).into_iter();
                Vec::from_iter(items.filter(|&(to, _)| to == pe.rank()).map(|(_, item)| item))
            };
            let expected = Vec::from_iter((0..self.pes).map(from));
            assert_eq!(self.session(pe, &mut conveyor, &own)?, expected);
            pushed += own.len() as u64;

            let bytes = |item: &T| bytemuck::bytes_of(item).to_vec();
            let (mut got, mut wanted) =
                (Vec::new(), Vec::from_iter(expected.concat().iter().map(bytes)));
            anonymous.exchange(own, |batch| got.extend(batch.iter().map(bytes)))?;
            got.sort();
            wanted.sort();
            assert_eq!(got, wanted);
        }
        self.check_counts(pe, conveyor.statistics(), pushed)
    }

    fn check_counts(&self, pe: &Pe, counts: Statistics, pushed: u64) -> Result<()> {
        assert_eq!(counts.pushed, pushed);
        let mut totals = [pushed, counts.forwarded, counts.delivered];
        pe.world().reduce(Reduce::Sum, &mut totals)?;
        assert_eq!(totals, [1, self.hops as u64 - 1, 1].map(|times| times * totals[0]));
        Ok(())
    }

    /// Returns what came from each source.
    fn session<T: Pod>(
        &self,
        pe: &Pe,
        conveyor: &mut Conveyor<T>,
        own: &[(usize, T)],
    ) -> Result<Vec<Vec<T>>> {
        let mut got = vec![Vec::new(); self.pes];
        if self.style == 0 {
            conveyor.exchange(own.iter().copied(), |batch| {
                handler_point(pe);
                (0..batch.len()).for_each(|index| got[batch.origin(index)].push(batch[index]));
            })?;
            return Ok(got);
        }
        let (mut random, mut rest) = (fastrand::Rng::with_seed(self.seed), own);
        conveyor.begin()?;
        while conveyor.advance(rest.is_empty()) {
            point(pe)?;
            let burst = &rest[..rest.len().min(random.usize(..60))];
            let pushed = match (self.style, burst.first()) {
                (_, None) => 0,
                (1, _) => burst.iter().take_while(|&&(to, item)| conveyor.push(to, item)).count(),
                (2, _) => {
                    let mut items = burst.iter().copied();
                    let refused = conveyor.push_some(&mut items);
                    burst.len() - items.len() - usize::from(refused.is_some())
                }
                (_, Some(&(to, _))) => {
                    let run = burst.iter().take_while(|pair| pair.0 == to).map(|pair| pair.1);
                    conveyor.push_slice(to, &Vec::from_iter(run))
                }
            };
            rest = &rest[pushed..];
            for _ in 0..random.usize(..60) {
                if random.bool() {
                    let Some((source, item)) = conveyor.pull_with_origin() else { break };
                    if random.u8(..4) == 0 { conveyor.unpull(1) } else { got[source].push(item) }
                } else if let Some(batch) = conveyor.pull_batch() {
                    let (all, kept) = (batch.len(), random.usize(..=batch.len()));
                    (0..kept).for_each(|index| got[batch.origin(index)].push(batch[index]));
                    conveyor.unpull(all - kept);
                }
            }
        }
        point(pe).map(|()| got)
    }

    /// Every request is served once, by its destination, and replies come in order.
    pub fn ask(&self, pe: &Pe) -> Result<()> {
        let check = [
            Self::ask_as::<u8, u8>,
            Self::ask_as::<u64, u64>,
            Self::ask_as::<u32, u64>,
            Self::ask_as::<u64, [u8; 3]>,
            Self::ask_as::<[u8; 3], [u16; 50]>,
            Self::ask_as::<[u16; 50], [u32; 3]>,
            Self::ask_as::<u64, [u8; 9]>,
        ];
        check[self.size](self, pe)
    }

    fn ask_as<Q: Pod, R: Pod + PartialEq + std::fmt::Debug>(&self, pe: &Pe) -> Result<()> {
        let mut conveyor = RequestReply::<Q, R>::with_options(pe.world(), self.options())?;
        let (mut asked, mut served) = (0, 0);
        let mut serve = |request| {
            handler_point(pe);
            served += 1;
            reply::<Q, R>(pe.rank(), request)
        };
        for session in 0..3 {
            let (own, mut got) = (self.items::<Q>(session, pe.rank()), Vec::new());
            match self.style {
                0 => conveyor
                    .exchange(own.clone(), &mut serve, |replies| got.extend_from_slice(replies))?,
                1 => {
                    got.resize(own.len(), R::zeroed());
                    conveyor.gather(own.clone(), &mut serve, &mut got)?;
                }
                _ => {
                    let (mut random, mut rest) = (fastrand::Rng::with_seed(self.seed), &own[..]);
                    conveyor.begin()?;
                    while conveyor.advance(rest.is_empty(), &mut serve) {
                        point(pe)?;
                        let burst = rest.iter().take(random.usize(..60));
                        rest =
                            &rest[burst.take_while(|&&(to, it)| conveyor.push(to, it)).count()..];
                        got.extend(std::iter::from_fn(|| conveyor.pull()).take(random.usize(..60)));
                    }
                }
            }
            point(pe)?;
            assert_eq!(
                got,
                Vec::from_iter(own.iter().map(|&(to, request)| reply::<Q, R>(to, request)))
            );
            asked += own.len() as u64;
        }
        assert_eq!(served, conveyor.statistics().delivered);
        self.check_counts(pe, conveyor.statistics(), asked)
    }
}

/// Puts, gets, signals, fences and atomics keep their promises, between neighbours in a ring.
pub fn one_sided(pe: &Pe) -> Result<()> {
    let (world, me, pes) = (pe.world(), pe.rank(), pe.size());
    let (left, right) = ((me + pes - 1) % pes, (me + 1) % pes);
    let (data, words) = (pe.alloc::<[u16; 3]>(3000)?, pe.alloc::<u64>(4)?);
    let pattern = |from: usize, round: u64, length: usize| {
        Vec::from_iter((0..length).map(|index| [from as u16, round as u16, index as u16]))
    };
    for (round, length) in (1..).zip([0, 1, 5, 11, 3000, 2999, 64, 700, 0, 1000, 3, 2048]) {
        let mut source = pattern(me, round, length);
        match round % 4 {
            0 => data.put_with_signal(right, 0, &source, words.signal_set(0, round)),
            1 => {
                pe.scope(|it| it.put_with_signal(&data, right, 0, &source, words.signal_add(0, 1)))
            }
            2 => {
                data.put_slice(right, 0, &source);
                source.fill([0; 3]);
                pe.fence();
                words.put(right, 0, round);
            }
            _ => {
                pe.scope(|scope| scope.put_slice(&data, right, 0, &source));
                words.add(right, 0, 1);
            }
        }
        source.fill([0; 3]);
        let signal = words.wait_until(0, Compare::GreaterOrEqual, round);
        point(pe)?;
        assert_eq!(signal, round);
        data.get_slice(me, 0, &mut source);
        assert_eq!(source, pattern(left, round, length));
        pe.quiet();
        pe.scope(|scope| scope.get_slice(&data, right, 0, &mut source));
        assert_eq!(source, pattern(me, round, length));
        world.barrier()?;
    }

    let tickets: u64 = (0..50).map(|_| words.fetch_add(0, 1, 1)).sum();
    let all = 50 * pes as u64;
    assert_eq!(world.sum(tickets)?, all * (all - 1) / 2);
    let winners = u64::from(words.compare_swap(0, 2, 0, me as u64 + 1) == 0);
    assert_eq!(world.sum(winners)?, 1);

    let small = pe.alloc::<i32>(3)?;
    assert_eq!(small.swap(right, 1, -8), 0);
    assert_eq!(small.fetch_add(right, 1, 10), -8);
    assert_eq!(small.fetch_or(right, 1, 0b1100), 2);
    assert_eq!(small.fetch_and(right, 1, 0b0111), 0b1110);
    assert_eq!(small.fetch_xor(right, 1, -1), 0b0110);
    assert_eq!(small.compare_swap(right, 1, 3, 9), !0b0110);
    small.set(right, 1, 6);
    pe.fence();
    small.and(right, 1, 3);
    pe.quiet();
    small.or(right, 1, 8);
    small.xor(right, 1, 1);
    world.barrier()?;
    assert_eq!([0, 1, 2].map(|index| small.get(left, index)), [0, 11, 0]);
    Ok(())
}

/// Collectives agree with a serial model, for values that span several messages too.
pub fn collectives(pe: &Pe) -> Result<()> {
    let (world, me, pes) = (pe.world(), pe.rank() as u64, pe.size() as u64);
    let value = |rank: u64, index: u64| {
        (rank + 3).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(index as u32)
    };
    type Model = fn(u64, u64) -> u64;
    let models: [(Reduce, Model); 7] = [
        (Reduce::Sum, u64::wrapping_add),
        (Reduce::Product, u64::wrapping_mul),
        (Reduce::Min, u64::min),
        (Reduce::Max, u64::max),
        (Reduce::And, |a, b| a & b),
        (Reduce::Or, |a, b| a | b),
        (Reduce::Xor, |a, b| a ^ b),
    ];
    for ((op, model), length) in models.into_iter().zip([1500, 0, 512, 513, 1, 2, 7]) {
        let mut values = Vec::from_iter((0..length).map(|index| value(me, index)));
        point(pe)?;
        world.reduce(op, &mut values)?;
        let expected = |index| (0..pes).map(|rank| value(rank, index)).reduce(model).unwrap();
        assert_eq!(values, Vec::from_iter((0..length).map(expected)), "{op:?}");
    }
    assert_eq!(world.max(-0.5 * me as f64 - 1.0)?, -1.0);
    assert_eq!(world.prefix_sum(me + 1)?, (me * (me + 1) / 2, pes * (pes + 1) / 2));
    for root in [0, pes / 2, pes - 1] {
        let bytes = |rank| Vec::from_iter((0..5001).map(|index| value(rank, index) as u8));
        let mut own = bytes(me);
        point(pe)?;
        world.broadcast(root as usize, &mut own)?;
        assert_eq!(own, bytes(root));
    }
    Ok(())
}
