//! Tries each kind of put, get, atomic and collective. Each function is collective, and returns the number
//! of wrong results that this PE has seen.

use std::cell::Cell;

use windrow::queue::CommQueue;
use windrow::rma::{Compare, Strides, TeamConfig, Update};
use windrow::{Pe, Result};

use super::nodes::{Nodes, Partners};

type Operation = fn(&Pe, Partners) -> Result<usize>;

pub const ONE_SIDED: [(&str, Operation); 10] = [
    ("puts", puts),
    ("gets", gets),
    ("non-blocking puts and gets", non_blocking),
    ("strided puts and gets", strided),
    ("puts with a signal", signals),
    ("fences", fences),
    ("atomics", atomics),
    ("locks", locks),
    ("batches", batches),
    ("contexts on another thread", contexts),
];

/// Lengths in bytes. The short ones travel in messages, and the long ones by RMA, in many packets.
pub const LENGTHS: [usize; 6] = [1, 8, 61, 4099, 65_536, LONGEST];
const LONGEST: usize = (1 << 20) + 3;
/// How often each PE takes part in a race for one word.
const ROUNDS: u64 = 20;
/// The most PEs in an all-to-all, which connects each member to every other.
const MOST_MEMBERS: usize = 64;

/// Bytes that differ for each PE and length.
pub fn pattern(rank: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed((rank as u64) << 32 | len as u64).fill(&mut bytes);
    bytes
}

fn count_false(results: impl IntoIterator<Item = bool>) -> usize {
    results.into_iter().filter(|is_right| !is_right).count()
}

fn puts(pe: &Pe, Partners { target, source }: Partners) -> Result<usize> {
    let (mut array, mut wrong) = (pe.alloc::<u8>(1 + LONGEST)?, 0);
    for len in LENGTHS {
        array.put_slice(target, 1, &pattern(pe.rank(), len));
        wrong += array.with_local(|own| count_false([own[1..][..len] == pattern(source, len)]))?;
    }
    Ok(wrong)
}

fn gets(pe: &Pe, Partners { target, .. }: Partners) -> Result<usize> {
    let (mut array, mut wrong) = (pe.alloc::<u8>(1 + LONGEST)?, 0);
    for len in LENGTHS {
        array.with_local(|own| own[1..][..len].copy_from_slice(&pattern(pe.rank(), len)))?;
        let mut fetched = vec![0; len];
        array.get_slice(target, 1, &mut fetched);
        wrong += count_false([fetched == pattern(target, len)]);
    }
    Ok(wrong)
}

fn non_blocking(pe: &Pe, Partners { target, source }: Partners) -> Result<usize> {
    const PIECE: usize = 5000;
    let (mut array, sent) = (pe.alloc::<u8>(LONGEST)?, pattern(pe.rank(), LONGEST));
    let (view, mut fetched) = (array.view(), vec![0; LONGEST]);
    pe.scope(|scope| {
        for (piece, from) in sent.chunks(PIECE).enumerate() {
            scope.put_slice(view, target, piece * PIECE, from);
        }
    });
    pe.scope(|scope| {
        for (piece, into) in fetched.chunks_mut(PIECE).enumerate() {
            scope.get_slice(view, target, piece * PIECE, into);
        }
    });
    array.with_local(|own| count_false([fetched == sent, *own == pattern(source, LONGEST)]))
}

fn strided(pe: &Pe, Partners { target, source }: Partners) -> Result<usize> {
    const LEN: usize = 1000;
    let (mut array, strides) = (pe.alloc::<u8>(3 * LEN)?, Strides::elements(LEN).remote(3));
    let (sent, mut fetched) = (pattern(pe.rank(), LEN), vec![0; LEN]);
    array.put_strided(target, 0, strides, &sent);
    pe.quiet();
    array.get_strided(target, 0, strides, &mut fetched);
    let expected = Vec::from_iter(pattern(source, LEN).into_iter().flat_map(|byte| [byte, 0, 0]));
    array.with_local(|own| count_false([fetched == sent, *own == expected]))
}

fn signals(pe: &Pe, partners: Partners) -> Result<usize> {
    data_arrives_before_flag(pe, partners, false)
}

fn fences(pe: &Pe, partners: Partners) -> Result<usize> {
    data_arrives_before_flag(pe, partners, true)
}

/// Reads the data as soon as its flag is raised, with no barrier between.
fn data_arrives_before_flag(pe: &Pe, partners: Partners, by_fence: bool) -> Result<usize> {
    let (array, flag, mut wrong) = (pe.alloc::<u8>(LONGEST)?, pe.alloc::<u64>(1)?, 0);
    for (round, len) in (1..).zip(LENGTHS) {
        let (sent, expected) = (pattern(pe.rank(), len), pattern(partners.source, len));
        let mut arrived = vec![0; len];
        if by_fence {
            array.put_slice(partners.target, 0, &sent);
            pe.fence();
            flag.set(partners.target, 0, round);
        } else {
            array.put_with_signal(partners.target, 0, &sent, flag.signal_set(0, round));
        }
        flag.wait_until(0, Compare::GreaterOrEqual, round);
        array.get_slice(pe.rank(), 0, &mut arrived);
        wrong += count_false([arrived == expected]);
        pe.world().barrier()?;
    }
    Ok(wrong)
}

fn atomics(pe: &Pe, Partners { target, .. }: Partners) -> Result<usize> {
    const HIGH: u64 = 1 << 40;
    let (mut wide, narrow) = (pe.alloc::<u64>(2)?, pe.alloc::<i32>(1)?);
    let results = [
        wide.swap(target, 0, HIGH + 0b1100) == 0,
        wide.fetch_add(target, 0, 1) == HIGH + 0b1100,
        wide.fetch_and(target, 0, HIGH + 0b0111) == HIGH + 0b1101,
        wide.fetch_or(target, 0, 0b0011) == HIGH + 0b0101,
        wide.fetch_xor(target, 0, HIGH) == HIGH + 0b0111,
        wide.compare_swap(target, 0, 1, 9) == 0b0111,
        wide.compare_swap(target, 0, 0b0111, 9) == 0b0111,
        wide.get(target, 0) == 9,
        narrow.fetch_add(target, 0, -5) == 0,
        narrow.compare_swap(target, 0, -5, 7) == -5,
        narrow.get(target, 0) == 7,
    ];
    // Each PE races with its source for its own word.
    for _ in 0..ROUNDS {
        wide.add(target, 1, 1);
        wide.add(pe.rank(), 1, 1);
    }
    wide.with_local(|own| count_false(results) + count_false([own[1] == 2 * ROUNDS]))
}

/// Each PE's counter has a lock, for which the PE competes with its source.
fn locks(pe: &Pe, Partners { target, .. }: Partners) -> Result<usize> {
    let (locks, mut counter) = (pe.alloc_locks(pe.size())?, pe.alloc::<u64>(1)?);
    for owner in (0..ROUNDS).flat_map(|_| [target, pe.rank()]) {
        let _guard = locks.lock(owner);
        counter.put(owner, 0, counter.get(owner, 0).wrapping_add(1));
    }
    counter.with_local(|own| count_false([own[0] == 2 * ROUNDS]))
}

/// A context's batch, and then a communication queue's.
fn batches(pe: &Pe, Partners { target, .. }: Partners) -> Result<usize> {
    const LEN: usize = 4000;
    let (mut array, olds) = (pe.alloc::<usize>(LEN)?, vec![Cell::new(0); LEN]);
    pe.start_batch();
    (0..LEN).for_each(|index| array.put(target, index, index));
    pe.stop_batch();
    pe.quiet();
    let mut queue = CommQueue::new(pe);
    for (index, old) in olds.iter().enumerate() {
        queue.fetch(&array, target, index, Update::Add(LEN), old);
    }
    queue.quiet();
    drop(queue);
    let is_right = |index: usize, new: usize| olds[index].get() == index && new == index + LEN;
    array.with_local(|own| count_false((0..LEN).map(|index| is_right(index, own[index]))))
}

/// A context has an endpoint of its own, with its own connections and registrations.
fn contexts(pe: &Pe, Partners { target, source }: Partners) -> Result<usize> {
    let (mut array, sent) = (pe.alloc::<u8>(LONGEST)?, pattern(pe.rank(), LONGEST));
    let (contexts, view, mut fetched) = (pe.world().contexts(), array.view(), vec![0; LONGEST]);
    let done = pe.alloc::<u64>(1)?;
    let done_view = done.view();
    std::thread::scope(|threads| {
        let put_and_get = || {
            let context = contexts.private();
            context.access(view).put_slice(target, 0, &sent);
            context.quiet();
            context.access(view).get_slice(target, 0, &mut fetched);
            context.access(done_view).signal_add(0, 1).send(target);
            context.quiet();
        };
        let thread = std::thread::Builder::new().spawn_scoped(threads, put_and_get);
        thread.map_err(windrow::ulimit::thread_error)?;
        // With `--progress off`, the source's thread is served only while this PE is in the library.
        done.wait_until(0, Compare::Equal, 1);
        pe.world().sync()
    })?;
    drop(contexts);
    array.with_local(|own| count_false([fetched == sent, *own == pattern(source, LONGEST)]))
}

/// The PEs of each node share out the other nodes, and fetch a block from each.
pub fn reach(pe: &Pe, nodes: &Nodes) -> Result<usize> {
    // This is more than a jumbo frame, so a link with too small an MTU loses the block.
    const LEN: usize = 16 << 10;
    let (mut array, own_node, mut fetched) = (pe.alloc::<u8>(LEN)?, pe.shared(), vec![0; LEN]);
    array.with_local(|own| own.copy_from_slice(&pattern(pe.rank(), LEN)))?;
    let others = nodes.0.iter().skip(own_node.rank()).step_by(own_node.size());
    // Different nodes ask different PEs of a node, so that no PE gets all the connections.
    let index = nodes.node_of(pe.rank());
    let wrong = count_false(others.map(|node| {
        let target = node[index % node.len()];
        array.get_slice(target, 0, &mut fetched);
        fetched == pattern(target, LEN)
    }));
    pe.world().barrier().map(|()| wrong)
}

pub fn collectives(pe: &Pe) -> Result<usize> {
    let (world, rank, pes) = (pe.world(), pe.rank(), pe.size());
    let mut bytes = pattern(rank, LONGEST);
    world.broadcast(pes - 1, &mut bytes)?;
    let mut wrong = count_false([
        bytes == pattern(pes - 1, LONGEST),
        world.sum(rank)? == pes * (pes - 1) / 2,
        world.max(rank as f64)? == (pes - 1) as f64,
        world.prefix_sum(1)? == (rank, pes),
        world.fcollect(&[rank])?.into_iter().eq(0..pes),
    ]);
    let size = pes.min(MOST_MEMBERS);
    if let Some(team) = world.split_strided(0, (pes / size) as isize, size, TeamConfig::new())? {
        let mut parts = Vec::from_iter((0..size).map(|member| [team.rank(), member]));
        team.all_to_all(&mut parts)?;
        wrong += count_false((0..size).map(|member| parts[member] == [member, team.rank()]));
    }
    Ok(wrong)
}

#[test]
fn data_from_the_wrong_pe_and_updates_at_the_wrong_pe_are_counted() {
    let wrong = |operation: Operation, target: fn(usize) -> usize| {
        let trial =
            |pe: &Pe| operation(pe, Partners { target: target(pe.rank()), source: pe.rank() });
        windrow::run_threads(2, trial).unwrap()
    };
    for operation in [puts, non_blocking, strided, signals, fences, contexts] {
        assert!(!wrong(operation, |rank| 1 - rank).contains(&0));
    }
    for operation in [atomics, locks, batches] {
        assert_ne!(wrong(operation, |_| 0)[1], 0);
    }
}
