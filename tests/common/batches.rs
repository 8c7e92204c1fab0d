//! Random ops through a communication queue, against a model of each PE's part of the arrays.

use std::cell::Cell;

use windrow::queue::{CommQueue, Limits, Update};
use windrow::rma::Word;
use windrow::{Pe, Result};

use super::injection::point;

const CELLS: usize = 5;
type Wide = [u16; 700];

/// Each source has cells of its own at each target, so that all it fetches follows from its order.
pub fn communicate(pe: &Pe, ops: usize, seed: u64) -> Result<()> {
    let limits = [Limits::new(), Limits::new().max_ops(3), Limits::new().max_bytes(900)];
    let limits = limits[seed as usize % 3];
    words(pe, limits, ops, seed, |bits| bits, |a, b| [a.wrapping_add(b), a & b, a | b, a ^ b])?;
    words(
        pe,
        limits,
        ops,
        seed,
        |bits| bits as i64,
        |a, b| [a.wrapping_add(b), a & b, a | b, a ^ b],
    )?;
    words(
        pe,
        limits,
        ops,
        seed,
        |bits| bits as i32,
        |a, b| [a.wrapping_add(b), a & b, a | b, a ^ b],
    )?;

    let (wide, narrow) = (pe.alloc::<Wide>(pe.size())?, pe.alloc::<[u8; 3]>(pe.size())?);
    let value = |target: usize| -> Wide { std::array::from_fn(|at| (at * 7 + target) as u16) };
    let cells = vec![(Cell::new([0; 700]), Cell::new([0; 3])); pe.size()];
    let mut queue = CommQueue::with_limits(pe, limits);
    for (target, (long, short)) in cells.iter().enumerate() {
        queue.put(&wide, target, pe.rank(), value(target));
        queue.put(&narrow, target, pe.rank(), [1, 2, target as u8]);
        queue.get(&narrow, target, pe.rank(), short);
        queue.get(&wide, target, pe.rank(), long);
    }
    queue.quiet();
    for (target, (long, short)) in cells.iter().enumerate() {
        assert_eq!((long.get(), short.get()), (value(target), [1, 2, target as u8]));
    }
    pe.world().barrier()
}

fn words<T: Word + std::fmt::Debug>(
    pe: &Pe,
    limits: Limits,
    ops: usize,
    seed: u64,
    narrow: fn(u64) -> T,
    combine: fn(T, T) -> [T; 4],
) -> Result<()> {
    let (array, found) = (pe.alloc::<T>(CELLS * pe.size())?, vec![Cell::new(narrow(0)); ops]);
    let (mut model, mut expected) = (vec![[narrow(0); CELLS]; pe.size()], vec![narrow(0); ops]);
    let mut queue = CommQueue::with_limits(pe, limits);
    let mut random = fastrand::Rng::with_seed(seed ^ pe.rank() as u64);
    for (into, expected) in found.iter().zip(&mut expected) {
        let (target, cell, value) =
            (random.usize(..pe.size()), random.usize(..CELLS), narrow(random.u64(..)));
        let (index, old) = (pe.rank() * CELLS + cell, model[target][cell]);
        let [sum, and, or, xor] = combine(old, value);
        let (update, mut new) = random
            .choice([
                (Update::Set(value), value),
                (Update::Add(value), sum),
                (Update::Increment, combine(old, narrow(1))[0]),
                (Update::And(value), and),
                (Update::Or(value), or),
                (Update::Xor(value), xor),
                (Update::Min(value), old.min(value)),
                (Update::Max(value), old.max(value)),
            ])
            .unwrap();
        match random.u8(..5) {
            0 => queue.push(&array, target, index, update),
            1 => {
                while !queue.try_push(&array, target, index, update) {
                    queue.progress();
                }
            }
            2 => {
                queue.fetch(&array, target, index, update, into);
                *expected = old;
            }
            3 => {
                queue.get(&array, target, index, into);
                (*expected, new) = (old, old);
            }
            _ => {
                queue.put(&array, target, index, value);
                new = value;
            }
        }
        model[target][cell] = new;
        point(pe)?;
    }
    queue.quiet();
    assert_eq!(queue.size().outstanding, 0);
    assert_eq!(Vec::from_iter(found.iter().map(Cell::get)), expected);
    for (target, cells) in model.iter().enumerate() {
        let mut there = [narrow(0); CELLS];
        array.get_slice(target, pe.rank() * CELLS, &mut there);
        assert_eq!(&there, cells);
    }
    Ok(())
}
