//! The program's pushes wait while handlers' ops are backed up, on any PE.

use windrow::queue::{Limits, Op, Options, Outbox, Queue};
use windrow::{Pe, Result, conveyor};

use crate::common::{job, try_job};

const PES: usize = 4;
const WALKS: u64 = 60_000;
const STEPS: u64 = 4;
/// The walks of all PEs take five times as much.
const SPILL_LIMIT: usize = 512 << 10;

windrow::plain_data! {
    /// A walk, with this many steps to go.
    struct Walk(u64);
}

struct Walker {
    random: fastrand::Rng,
    /// Whether most steps go to PE 0, which then falls behind while the other PEs have room.
    is_skewed: bool,
    steps: u64,
}

impl Walker {
    fn new(pe: &Pe, is_skewed: bool) -> Self {
        Self { random: fastrand::Rng::with_seed(pe.rank() as u64), is_skewed, steps: 0 }
    }

    fn next(&mut self) -> usize {
        if self.is_skewed && self.random.u8(..8) > 0 { 0 } else { self.random.usize(..PES) }
    }
}

impl Op for Walk {
    type State<'a> = Walker;
    type Sends = Self;

    fn apply(self, walker: &mut Walker, out: &mut Outbox<Self>) {
        walker.steps += 1;
        if self.0 > 1 {
            out.push(walker.next(), Self(self.0 - 1));
        }
    }
}

fn options() -> Options {
    Options::new().spill_limit(SPILL_LIMIT).conveyor(conveyor::Options::new().buffer_bytes(512))
}

type Start = fn(&mut Queue<Walk>, &mut Walker, Vec<usize>);

fn walks_finish(options: Options, start: Start) {
    for is_skewed in [false, true] {
        let steps = job(PES, move |pe| {
            let mut queue = Queue::with_options(pe.world(), options)?;
            let mut walker = Walker::new(pe, is_skewed);
            let firsts = Vec::from_iter((0..WALKS).map(|_| walker.next()));
            start(&mut queue, &mut walker, firsts);
            queue.finish(&mut walker).map(|()| walker.steps)
        });
        assert_eq!(steps.iter().sum::<u64>(), PES as u64 * WALKS * STEPS);
    }
}

fn push_each(queue: &mut Queue<Walk>, walker: &mut Walker, firsts: Vec<usize>) {
    firsts.into_iter().for_each(|first| queue.push(walker, first, Walk(STEPS)));
}

#[test]
fn walks_stay_within_the_spill_limit_with_push() {
    walks_finish(options(), push_each);
}

#[test]
fn walks_stay_within_the_spill_limit_with_limits() {
    walks_finish(options().limits(Limits::new().max_ops(200)), push_each);
}

#[test]
fn walks_stay_within_the_spill_limit_with_push_all() {
    walks_finish(options(), |queue, walker, firsts| {
        queue.push_all(walker, firsts.into_iter().map(|first| (first, Walk(STEPS))));
    });
}

#[test]
fn walks_stay_within_the_spill_limit_with_try_push() {
    walks_finish(options(), |queue, walker, firsts| {
        for first in firsts {
            while !queue.try_push(first, Walk(STEPS)) {
                queue.progress(walker);
            }
        }
    });
}

#[test]
fn walks_stay_within_the_spill_limit_beside_another_queue() {
    let steps = job(PES, |pe| {
        let _idle = Queue::<Walk>::new(pe.world())?;
        let mut queue = Queue::with_options(pe.world(), options())?;
        let mut walker = Walker::new(pe, false);
        // Only PE 0's handlers have a backlog at first, and the other PEs have room.
        push_each(&mut queue, &mut walker, vec![0; WALKS as usize]);
        queue.finish(&mut walker).map(|()| walker.steps)
    });
    assert_eq!(steps.iter().sum::<u64>(), PES as u64 * WALKS * STEPS);
}

#[test]
fn walks_finish_with_the_default_buffers_and_a_spill_limit_of_16_mib() {
    const MANY: u64 = 1_000_000;
    let steps = try_job(PES, &[("spill-limit", 16 << 20)], |pe| {
        let (mut queue, mut walker) = (Queue::<Walk>::new(pe.world())?, Walker::new(pe, true));
        for _ in 0..MANY {
            let first = walker.next();
            queue.push(&mut walker, first, Walk(3));
        }
        queue.finish(&mut walker).map(|()| walker.steps)
    });
    assert_eq!(steps.unwrap().iter().sum::<u64>(), PES as u64 * MANY * 3);
}

windrow::plain_data! {
    /// Pushes this many empty bursts to PE 2.
    struct Burst(u64);
}

impl Op for Burst {
    type State<'a> = u64;
    type Sends = Self;

    fn apply(self, handled: &mut u64, out: &mut Outbox<Self>) {
        *handled += 1;
        (0..self.0).for_each(|_| out.push(2, Self(0)));
    }
}

#[test]
fn a_push_does_not_wait_for_a_congested_pe_that_is_busy_in_another_queue() {
    let handled = job(3, |pe| -> Result<u64> {
        let mut first = Queue::<Burst>::with_options(pe.world(), options())?;
        let (mut second, mut handled) = (Queue::<Burst>::with_options(pe.world(), options())?, 0);
        // PE 0 is left congested, as PE 2 takes nothing.
        if pe.rank() == 0 {
            first.push(&mut handled, 0, Burst(10_000));
            while handled == 0 {
                first.progress(&mut handled);
            }
        }
        pe.world().barrier()?;
        if pe.rank() == 1 {
            (0..1000).for_each(|_| first.push(&mut handled, 1, Burst(0)));
        }
        second.finish(&mut handled)?;
        first.finish(&mut handled).map(|()| handled)
    });
    assert_eq!(handled, [1, 1000, 10_000]);
}
