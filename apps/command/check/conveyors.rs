//! Tries conveyors and queues. Each function is collective.

use std::time::Instant;

use windrow::conveyor::Options;
use windrow::queue::{BytesOp, Outbox, WithBytes};
use windrow::{Conveyor, Pe, Queue, RequestReply, Result};

use super::Tally;
use super::nodes::Partners;
use super::operations::{LENGTHS, pattern};

/// The items that each PE pushes. In a small job they fill each link's buffers several times.
const ITEMS: usize = 1 << 18;
const REQUESTS: usize = 1 << 14;
/// The most PEs that one PE pushes to, so that a large job does not connect every pair of PEs.
const MOST_DESTINATIONS: usize = 64;

/// A one-way conveyor must deliver each item once and in order, and a two-way conveyor each reply.
pub fn exchange(pe: &Pe, hops: usize) -> Result<Tally> {
    let (world, rank, pes, options) = (pe.world(), pe.rank(), pe.size(), Options::new().hops(hops));
    // The destinations are spread over the job, and over the places within a node.
    let count = pes.min(MOST_DESTINATIONS);
    let (gap, each) = (pes / count, ITEMS / count);
    let destinations = Vec::from_iter((0..count).map(|it| (rank + it * gap + it % gap) % pes));
    let items = |each: usize| {
        let numbers = (0..each as u32).map(move |number| [rank as u32, number]);
        numbers.flat_map(|item| destinations.iter().map(move |&destination| (destination, item)))
    };

    let (mut conveyor, mut wrong) = (Conveyor::<[u32; 2]>::with_options(world, options)?, 0);
    let mut seconds = 0.0;
    // The first session makes the connections, so the second is the one that is timed.
    for _ in 0..2 {
        let (mut expected, mut received) = (vec![0; pes], 0);
        world.barrier()?;
        let start = Instant::now();
        conveyor.exchange(items(each), |batch| {
            received += batch.len();
            for &[origin, number] in batch.iter() {
                let next = expected.get_mut(origin as usize);
                wrong += usize::from(
                    next.map(|next| std::mem::replace(next, *next + 1)) != Some(number),
                );
            }
        })?;
        seconds = world.max(start.elapsed().as_secs_f64())?;
        wrong += received.abs_diff(each * count);
    }
    drop(conveyor);

    let reply = |server: usize, [origin, number]: [u32; 2]| [origin ^ !number, server as u32];
    let (requests, mut replies) =
        (|| items(REQUESTS / count), vec![[0; 2]; REQUESTS / count * count]);
    let mut two_way = RequestReply::with_options(world, options)?;
    two_way.gather(requests(), |request| reply(rank, request), &mut replies)?;
    let expected = requests().map(|(server, request)| reply(server, request));
    wrong += expected.zip(replies).filter(|(expected, reply)| expected != reply).count();
    Ok(Tally { wrong, items_per_second: Some((each * count * pes) as f64 / seconds) })
}

windrow::plain_data! { struct Keep; }

impl BytesOp for Keep {
    type State<'a> = Vec<Vec<u8>>;
    type Sends = ();

    fn apply(self, bytes: &[u8], kept: &mut Vec<Vec<u8>>, _: &mut Outbox<()>) {
        kept.push(bytes.into());
    }
}

/// An item that is larger than a buffer takes a path of its own. Returns 1 if this PE got a wrong item.
pub fn large_items(pe: &Pe, Partners { target, source }: Partners) -> Result<usize> {
    let (mut queue, mut kept) = (Queue::<WithBytes<Keep>>::new(pe.world())?, Vec::new());
    for len in LENGTHS {
        queue.push_bytes(&mut kept, target, Keep, &pattern(pe.rank(), len));
    }
    queue.finish(&mut kept)?;
    Ok((kept != LENGTHS.map(|len| pattern(source, len))).into())
}
