//! Times puts, gets and atomics from the threads of PE 0 to the last PE.

use std::hint::black_box;
use std::ops::Range;
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use windrow::rma::{Access, Context, Scope, Threading, Update, View};
use windrow::{Pe, Result};

use super::{ContextKind, Hint, Op, Pace, Point, Run};

/// A window has at most this many operations or `WINDOW_BYTES`, at consecutive addresses.
const WINDOW_OPS: usize = 4096;
const WINDOW_BYTES: usize = 1 << 20;
/// Keeps threads off each other's cache lines.
const GAP_WORDS: usize = 32;

/// What the default context and the others have in common.
trait AnyContext {
    fn scope<'env>(&'env self, body: impl FnOnce(&Scope<'env>));
    fn quiet(&self);
    fn start_batch(&self);
}

macro_rules! any_context {
    ($($head:tt)*) => {
        $($head)* {
            #[inline]
            fn scope<'env>(&'env self, body: impl FnOnce(&Scope<'env>)) { self.scope(body) }
            #[inline]
            fn quiet(&self) { self.quiet() }
            fn start_batch(&self) { self.start_batch() }
        }
    };
}
any_context!(impl AnyContext for Pe);
any_context!(impl<K: Threading> AnyContext for Context<'_, K>);

/// The word that is at an index of the target before a run.
fn initial(index: usize) -> u64 {
    (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

struct Trial {
    point: Point,
    pace: Pace,
    rounds: u64,
    target: usize,
    /// The operations of a round.
    window: usize,
    all_ready: Barrier,
}

/// When a thread started and ended, and whether it fetched what it should have.
type Lap = (Instant, Instant, bool);

pub(super) fn run(pe: &Pe, point: Point, pace: Pace, rounds: u64) -> Result<Run> {
    let window =
        if pace == Pace::Single { 1 } else { (WINDOW_BYTES / point.bytes).clamp(1, WINDOW_OPS) };
    let (target, all_ready) = (pe.size() - 1, Barrier::new(point.threads));
    let trial = Trial { point, pace, rounds, target, window, all_ready };
    let words = trial.words_of(point.threads - 1).end;
    pe.check_memory("this size", 2 * 8 * words as u64)?;
    let mut array = pe.alloc::<u64>(words)?;
    array
        .with_local(|own| own.iter_mut().enumerate().for_each(|(at, word)| *word = initial(at)))?;
    let laps = if pe.rank() == 0 { trial.on_threads(pe, &array) } else { Vec::new() };
    pe.stop_batch();
    let mut places = (0..point.threads).flat_map(|thread| trial.words_of(thread));
    let is_right = array
        .with_local(|own| pe.rank() != target || places.all(|at| own[at] == trial.after(at)))?;
    let span = laps.iter().map(|lap| lap.0).min().zip(laps.iter().map(|lap| lap.1).max());
    let seconds = pe.world().max(span.map_or(0.0, |(start, end)| (end - start).as_secs_f64()))?;
    let is_right = pe.world().min(u8::from(is_right && laps.iter().all(|lap| lap.2)))? == 1;
    Ok(Run { seconds, ops: rounds * window as u64, is_right })
}

impl Trial {
    fn words_of(&self, thread: usize) -> Range<usize> {
        let words = self.window * self.point.bytes / 8;
        thread * (words + GAP_WORDS)..thread * (words + GAP_WORDS) + words
    }

    /// The word that is at an index of the target after a run, which has one more round to warm up.
    fn after(&self, index: usize) -> u64 {
        match self.point.op {
            Op::Put => !initial(index),
            Op::Get => initial(index),
            _ => initial(index).wrapping_add(self.rounds + 1),
        }
    }

    fn on_threads(&self, pe: &Pe, array: &Access<u64>) -> Vec<Lap> {
        if self.point.context == ContextKind::Default {
            return vec![self.lap(pe, array, 0)];
        }
        let (contexts, view) = (&pe.world().contexts(), array.view());
        let shared = &(self.point.context == ContextKind::Shared).then(|| contexts.shared());
        thread::scope(|threads| {
            let spawn = |thread: usize| {
                let given =
                    (self.point.context == ContextKind::Serialized).then(|| contexts.serialized());
                let lap = move || match (shared, given) {
                    (Some(context), _) => self.lap_on(context, view, thread),
                    (_, Some(context)) => self.lap_on(&context, view, thread),
                    _ => self.lap_on(&contexts.private(), view, thread),
                };
                // Do not return an error here: the scope would wait for the other threads, which
                // wait for the thread that failed to start.
                let started = thread::Builder::new().spawn_scoped(threads, lap);
                started.unwrap_or_else(|cause| panic!("{}", windrow::ulimit::thread_error(cause)))
            };
            let started = Vec::from_iter((0..self.point.threads).map(spawn));
            started.into_iter().map(|it| it.join().expect("a panic ends the job")).collect()
        })
    }

    fn lap_on<K: Threading>(&self, context: &Context<K>, array: View<u64>, thread: usize) -> Lap {
        self.lap(context, &context.access(array), thread)
    }

    fn lap(&self, context: &impl AnyContext, array: &Access<u64>, thread: usize) -> Lap {
        let words = self.words_of(thread);
        let mut own = Vec::from_iter(words.clone().map(|at| !initial(at)));
        if self.point.hint == Hint::Batch {
            context.start_batch();
        }
        self.rounds(context, array, words.start, &mut own, 1);
        self.all_ready.wait();
        let start = Instant::now();
        self.rounds(context, array, words.start, &mut own, self.rounds);
        let end = Instant::now();
        let is_right = own.iter().zip(words).all(|(&word, at)| match self.point.op {
            Op::Get => word == initial(at),
            Op::FetchAdd => word == self.after(at).wrapping_sub(1),
            _ => true,
        });
        (start, end, is_right)
    }

    fn rounds(
        &self,
        context: &impl AnyContext,
        array: &Access<u64>,
        first: usize,
        own: &mut [u64],
        rounds: u64,
    ) {
        let (pe, view, len) = (self.target, array.view(), self.point.bytes / 8);
        let places = || (first..).step_by(len);
        let mut repeat =
            |round: &mut dyn FnMut(&mut [u64])| (0..rounds).for_each(|_| round(black_box(own)));
        match (self.point.op, self.pace) {
            (Op::Put, Pace::Single) => repeat(&mut |own| {
                array.put_slice(pe, first, own);
                context.quiet();
            }),
            (Op::Get, Pace::Single) => repeat(&mut |own| array.get_slice(pe, first, own)),
            (Op::FetchAdd, Pace::Single) => {
                repeat(&mut |own| own[0] = array.fetch_add(pe, first, 1))
            }
            (Op::Put, Pace::Streamed) => repeat(&mut |own| {
                let pieces = own.chunks(len).zip(places());
                context.scope(|scope| {
                    pieces.for_each(|(from, at)| scope.put_slice(view, pe, at, from))
                });
            }),
            (Op::Get, Pace::Streamed) => repeat(&mut |own| {
                let pieces = own.chunks_mut(len).zip(places());
                context.scope(|scope| {
                    pieces.for_each(|(into, at)| scope.get_slice(view, pe, at, into))
                });
            }),
            (Op::FetchAdd, Pace::Streamed) => repeat(&mut |own| {
                let pieces = own.iter_mut().zip(places());
                context.scope(|it| {
                    pieces.for_each(|(old, at)| it.fetch_update(view, pe, at, Update::Add(1), old))
                });
            }),
            _ => repeat(&mut |own| {
                (first..first + own.len()).for_each(|at| array.add(pe, at, 1));
                context.quiet();
            }),
        }
    }
}
