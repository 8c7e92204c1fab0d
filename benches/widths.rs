//! What the size of an item costs, and the kind of iterator that yields the items.
//!
//! Two PEs exchange the same number of bytes in each case, and sum one word of each item. The cases
//! take turns, and the table has the median of each.

use std::time::Instant;

use windrow::{Conveyor, Pe, Result};

const BYTES: usize = 48 << 20;
const ROUNDS: usize = 15;
/// The items that one element of the outer iterator yields in the case of `flat_map`.
const ROW: usize = 16;

/// Runs one session, and returns the sum of the words that this PE has received.
type Session<'a> = Box<dyn FnMut() -> Result<u64> + 'a>;

/// Items of `N` 32-bit words. The first word of an item is random, and also chooses the destination.
fn items<const N: usize>(pe: &Pe) -> Vec<[u32; N]> {
    let mut random = fastrand::Rng::with_seed(pe.rank() as u64);
    Vec::from_iter((0..BYTES / size_of::<[u32; N]>()).map(|_| [random.u32(..); N]))
}

fn address<const N: usize>(item: &[u32; N]) -> (usize, [u32; N]) {
    (item[0] as usize % 2, *item)
}

fn sum<const N: usize>(items: &[[u32; N]]) -> u64 {
    items.iter().map(|item| u64::from(item[N - 1])).sum()
}

/// A session, and the sum of the words that it sends from this PE.
fn case<const N: usize>(pe: &Pe, is_flat_map: bool) -> Result<(Session<'_>, u64)> {
    let (mut conveyor, items) = (Conveyor::new(pe.world())?, items::<N>(pe));
    let (sent, row) = (sum(&items), std::hint::black_box(ROW));
    let session = move || {
        let mut received = 0;
        let receive = |batch: windrow::conveyor::Batch<[u32; N]>| received += sum(&batch);
        match is_flat_map {
            true => conveyor
                .exchange(items.chunks(row).flat_map(|row| row.iter().map(address)), receive),
            false => conveyor.exchange(items.iter().map(address), receive),
        }
        .map(|()| received)
    };
    Ok((Box::new(session), sent))
}

fn main() -> Result<()> {
    windrow::run_threads(2, |pe| {
        let mut cases = [
            ("8 bytes", case::<2>(pe, false)?),
            ("12 bytes", case::<3>(pe, false)?),
            ("16 bytes", case::<4>(pe, false)?),
            ("24 bytes", case::<6>(pe, false)?),
            ("32 bytes", case::<8>(pe, false)?),
            ("8 bytes from `flat_map`", case::<2>(pe, true)?),
            ("16 bytes from `flat_map`", case::<4>(pe, true)?),
        ];
        let (world, mut times) = (pe.world(), vec![Vec::new(); cases.len()]);
        for _ in 0..ROUNDS {
            for ((_, (session, sent)), times) in cases.iter_mut().zip(&mut times) {
                world.barrier()?;
                let (start, received) = (Instant::now(), session()?);
                times.push(start.elapsed());
                assert_eq!(world.sum(received)?, world.sum(*sent)?);
            }
        }
        if pe.rank() == 0 {
            println!("| Items | ms | GB/s |\n|---|---|---|");
            for ((name, _), times) in cases.iter().zip(&mut times) {
                let seconds = times.select_nth_unstable(ROUNDS / 2).1.as_secs_f64();
                println!(
                    "| {name} | {:.1} | {:.1} |",
                    seconds * 1e3,
                    2e-9 * BYTES as f64 / seconds
                );
            }
        }
        Ok(())
    })
    .map(drop)
}
