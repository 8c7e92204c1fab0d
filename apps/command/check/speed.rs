//! Measures latency and bandwidth within each node, and from each node to the next.

use std::hint::black_box;
use std::time::{Duration, Instant};

use serde::Serialize;
use windrow::rma::Symmetric;
use windrow::{Pe, Result};

use super::nodes::{Nodes, Path};
use crate::harness::median;

/// The size of the puts and gets whose bandwidth is measured.
const BLOCK_BYTES: usize = 1 << 20;
/// How long each operation is repeated.
const MEASURING_TIME: Duration = Duration::from_millis(30);
/// Short operations are timed in runs of about this length, which is far above the cost of the clock.
const RUN_SECONDS: f64 = 20e-6;

/// The speed of one PE's operations on another PE. Each operation is completed before the next starts.
#[derive(Clone, Serialize)]
pub struct Speed {
    pub path: Path,
    pub from: usize,
    pub to: usize,
    pub put_seconds: f64,
    pub get_seconds: f64,
    pub fetch_add_seconds: f64,
    pub put_bytes_per_second: f64,
    pub get_bytes_per_second: f64,
}

/// Collective: returns the speeds of all measured pairs, and the seconds of a barrier.
pub fn measure(pe: &Pe, nodes: &Nodes) -> Result<(Vec<Speed>, f64)> {
    let (world, array) = (pe.world(), pe.alloc::<u64>(BLOCK_BYTES / 8)?);
    let (index, mut speeds) = (nodes.node_of(pe.rank()), Vec::new());
    let (node, next_node) = (&nodes.0[index], &nodes.0[(index + 1) % nodes.count()]);
    // Even and odd nodes take turns, so that a node does not send while it receives.
    let turns = [
        (Path::WithinNode, node.last()),
        (Path::BetweenNodes, next_node.first().filter(|_| index % 2 == 0)),
        (Path::BetweenNodes, next_node.first().filter(|_| index % 2 == 1)),
    ];
    for (path, target) in turns {
        let target = target.copied().filter(|&target| pe.rank() == node[0] && target != node[0]);
        let own = Vec::from_iter(target.map(|target| time_pair(pe, &array, target)));
        let pairs = world.collect(&Vec::from_iter(target.map(|target| [pe.rank(), target])))?;
        for ([from, to], seconds) in pairs.into_iter().zip(world.collect(&own)?) {
            let [put_seconds, get_seconds, fetch_add_seconds, put_block, get_block] = seconds;
            speeds.push(Speed {
                path,
                from,
                to,
                put_seconds,
                get_seconds,
                fetch_add_seconds,
                put_bytes_per_second: BLOCK_BYTES as f64 / put_block,
                get_bytes_per_second: BLOCK_BYTES as f64 / get_block,
            });
        }
    }
    let barrier = |_| {
        let start = Instant::now();
        world.barrier().map(|()| start.elapsed().as_secs_f64())
    };
    let barriers: Vec<f64> = (0..20).map(barrier).collect::<Result<_>>()?;
    Ok((speeds, median(&barriers).expect("there are barriers")))
}

/// The seconds of a put, a get and a fetch-add of one word, and of a put and a get of a block.
fn time_pair(pe: &Pe, array: &Symmetric<u64>, target: usize) -> [f64; 5] {
    let mut block = vec![1; array.len()];
    let put = |words: &[u64]| {
        array.put_slice(target, 0, black_box(words));
        pe.quiet();
    };
    [
        seconds_of(|| put(&block[..1])),
        seconds_of(|| _ = black_box(array.get(target, 0))),
        seconds_of(|| _ = black_box(array.fetch_add(target, 0, 1))),
        seconds_of(|| put(&block)),
        seconds_of(|| array.get_slice(target, 0, black_box(&mut block))),
    ]
}

/// The median time of an operation, after a warm-up.
fn seconds_of(mut operation: impl FnMut()) -> f64 {
    let mut run = |count: u32| {
        let start = Instant::now();
        (0..count).for_each(|_| operation());
        start.elapsed().as_secs_f64() / f64::from(count)
    };
    let count = (RUN_SECONDS / run(1).min(run(1))).clamp(1.0, 1000.0) as u32;
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || start.elapsed() < MEASURING_TIME {
        times.push(run(count));
    }
    median(&times).expect("there are runs")
}
