//! Many conveyor sessions with next to nothing in them, for any fabric to run.

use windrow::conveyor::Options;
use windrow::{Conveyor, Pe, RequestReply, Result};

use super::injection::point;

/// The `(source, destination)` of each item of a round, which any PE can work out. An item is its
/// index in this list.
fn plan(random: &mut fastrand::Rng, pes: usize) -> Vec<(usize, usize)> {
    (0..random.usize(..6) / 2 * random.usize(1..4))
        .map(|_| (random.usize(..pes), random.usize(..pes)))
        .collect()
}

/// Checks that each session delivers exactly its own few items, however the PEs reach its end.
pub fn sparse_rounds(pe: &Pe, hops: usize, seed: u64) -> Result<()> {
    let (world, mut random) = (pe.world(), fastrand::Rng::with_seed(seed));
    let (options, is_steady) = (Options::new().hops(hops), random.bool());
    let options = if is_steady { options.steady() } else { options };
    let mut conveyor = Conveyor::<usize>::with_options(world, options)?;
    let mut requests = RequestReply::<usize, usize>::with_options(world, options)?;
    for _ in 0..12 {
        let plan = plan(&mut random, pe.size());
        let items = || plan.iter().enumerate();
        let own = Vec::from_iter(
            items().filter(|(_, it)| it.0 == pe.rank()).map(|(item, it)| (it.1, item)),
        );
        let expected = Vec::from_iter(items().filter(|(_, it)| it.1 == pe.rank()).map(|it| it.0));
        let (mut got, style, late) = (Vec::new(), random.u8(..3), random.usize(..pe.size()));
        // A steady relay may send more buffers than a PE that is not pulling has room for.
        match if is_steady { style % 2 } else { style } {
            0 => conveyor.exchange(own, |batch| got.extend(batch))?,
            1 => {
                let mut replies = vec![0; own.len()];
                let serve = |item: usize| {
                    got.push(item);
                    !item
                };
                requests.gather(own.iter().copied(), serve, &mut replies)?;
                assert!(own.iter().map(|(_, item)| !item).eq(replies));
            }
            // One PE says that it is done, and then waits in a barrier before it pulls anything. The
            // others enter that barrier only when their sessions are complete.
            _ => {
                conveyor.begin()?;
                let mut rest = &own[..];
                while let Some(&(destination, item)) = rest.first() {
                    match conveyor.push(destination, item) {
                        true => rest = &rest[1..],
                        // The credits of earlier sessions may still be on their way.
                        false => _ = conveyor.advance(false),
                    }
                }
                point(pe)?;
                if pe.rank() == late {
                    conveyor.advance(true);
                    world.barrier()?;
                }
                while conveyor.advance(true) {
                    got.extend(conveyor.pull());
                }
                if pe.rank() != late {
                    world.barrier()?;
                }
            }
        }
        point(pe)?;
        got.sort_unstable();
        assert_eq!(got, expected);
    }
    Ok(())
}
