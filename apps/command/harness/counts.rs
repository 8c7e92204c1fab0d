//! What the PEs of a job have sent in one run of a kernel.

use windrow::conveyor::{Shape, Statistics};
use windrow::rma::{Reduce, Team};
use windrow::{Conveyor, Pe, Result, SimulatedTraffic};

use super::Carrier;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// `None` if the mode uses no buffers.
    pub buffers: Option<Buffers>,
    /// `None` unless the fabric counts network traffic.
    pub network: Option<Network>,
}

#[derive(Clone, Copy)]
pub struct Buffers {
    pub shape: Shape,
    pub count: u64,
    pub sent_bytes: u64,
    /// How full the buffers were, from 0 to 1; `None` if no buffer was sent.
    pub fill: Option<f64>,
}

#[derive(Clone, Copy)]
pub struct Network {
    pub messages: u64,
    pub bytes: u64,
}

impl Counts {
    /// Collective: sums the counts of all PEs. Each pair has this PE's counts before and after the
    /// run.
    pub fn sum(
        world: &Team,
        carrier: Option<(Carrier, Carrier)>,
        traffic: Option<(SimulatedTraffic, SimulatedTraffic)>,
    ) -> Result<Self> {
        let mut counts = Self::default();
        if let Some(((shape, before), (_, after))) = carrier {
            let [before, after] =
                [before, after].map(|it| [it.buffers, it.bytes, it.filled_bytes, it.room_bytes]);
            let [count, sent_bytes, filled, room] = growth(world, before, after)?;
            let fill = (room > 0).then(|| filled as f64 / room as f64);
            counts.buffers = Some(Buffers { shape, count, sent_bytes, fill });
        }
        if let Some((before, after)) = traffic {
            let [messages, bytes] =
                growth(world, [before.messages, before.bytes], [after.messages, after.bytes])?;
            counts.network = Some(Network { messages, bytes });
        }
        Ok(counts)
    }

    pub fn hops(&self) -> usize {
        self.buffers.map_or(1, |buffers| buffers.shape.hops)
    }
}

fn growth<const N: usize>(world: &Team, before: [u64; N], after: [u64; N]) -> Result<[u64; N]> {
    let mut sums = std::array::from_fn(|index| after[index] - before[index]);
    world.reduce(Reduce::Sum, &mut sums).map(|()| sums)
}

/// Collective: the shape of the conveyors that the library's graph algorithms create.
pub fn usual_shape(pe: &Pe) -> Result<Shape> {
    Ok(Conveyor::<[u64; 2]>::new(pe.world())?.shape())
}

/// What all of a PE's conveyors have sent, without headers and replies.
pub fn all_statistics(pe: &Pe) -> Statistics {
    let (read, mut all) =
        (|name| pe.monitor().open(name).expect("it is listed").read(), Statistics::default());
    [all.buffers, all.bytes, all.filled_bytes, all.room_bytes] =
        ["queue.buffers", "queue.fill", "queue.fill", "queue.room"].map(read);
    all
}
