//! The promises of data queues.

mod back_pressure;
mod containers;

use std::time::Duration;

use proptest::prelude::*;
use rayon::prelude::*;
use windrow::ErrorKind::{Deadlock, Memory, Mismatch, Misuse, Panic, Setting};
use windrow::bytemuck::{Pod, Zeroable};
use windrow::conveyor;
use windrow::queue::{
    Asking, BytesOp, Combine, Combining, ItemQueue, Limits, MAX_OP_BYTES, Op, Ops, Options, Outbox,
    Queue, Request, WithBytes,
};
use windrow::rma::Compare;
use windrow::{Pe, Result};

use crate::common::op_graph::op_graph;
use crate::common::{assert_error, fails, job, seeded, try_job};

#[derive(Default)]
struct State {
    pes: usize,
    count: u64,
    seen: Vec<u64>,
    texts: Vec<Vec<u8>>,
}

fn state(pe: &Pe) -> State {
    State { pes: pe.size(), ..State::default() }
}

macro_rules! ops {
    ($($(#[$doc:meta])* $name:ident sends $sends:ty: |$value:pat_param, $state:pat_param, $out:pat_param| $body:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(C)]
        struct $name(u64);

        impl Op for $name {
            type State<'a> = State;
            type Sends = $sends;

            fn apply(self, $state: &mut State, $out: &mut Outbox<$sends>) {
                let $value = self.0;
                $body
            }
        }
    )*};
}

ops! {
    Note sends (): |value, state, _| state.seen.push(value);
    Count sends (): |value, state, _| state.count += value >> 32;
    /// Pushes two that are one less.
    Split sends Split: |depth, state, out| {
        state.count += 1;
        for child in (0..2).filter(|_| depth > 0) {
            out.push((state.count + child) as usize % state.pes, Split(depth - 1));
        }
    };
    /// Pushes one that is one less, now and then to another PE.
    Link sends Link: |left, state, out| {
        state.count += 1;
        if left > 0 {
            out.push(left as usize / 500 % state.pes, Link(left - 1));
        }
    };
    Fan sends Count: |width, _, out| (0..width).for_each(|_| out.push(0, Count(1 << 32)));
    Fail sends (): |value, _, _| assert!(value != 7, "no sevens");
    Stray sends Note: |destination, _, out| out.push(destination as usize, Note(0));
}

/// The low half is the key, and the high half the amount.
impl Combine for Count {
    type Key = u32;

    fn key(&self) -> u32 {
        self.0 as u32
    }

    fn merge(self, later: Self) -> Option<Self> {
        Some(Self(self.0 + (later.0 >> 32 << 32)))
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Text;

impl BytesOp for Text {
    type State<'a> = State;
    type Sends = ();

    fn apply(self, bytes: &[u8], state: &mut State, _: &mut Outbox<()>) {
        state.texts.push(bytes.to_vec());
    }
}

/// Has its source and its number.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Page(usize, usize);

fn page(Page(source, number): Page) -> Vec<u8> {
    // A buffer of 1,024 bytes holds a page of 1,000.
    let largest = if source == 1 { 64 << 20 } else { 600_001 };
    let lengths = [1, 0, 999, 1000, 1001, 0, largest, 0, 5, 1023, 1024, 1025, 0, 70_000, 2, 0];
    let mut bytes = vec![0; lengths[number]];
    fastrand::Rng::with_seed((source * 16 + number) as u64).fill(&mut bytes);
    bytes
}

impl BytesOp for Page {
    type State<'a> = [usize; 4];
    type Sends = ();

    fn apply(self, bytes: &[u8], next: &mut [usize; 4], _: &mut Outbox<()>) {
        assert!(self.1 == next[self.0] && bytes == page(self), "page {} of {}", self.1, self.0);
        next[self.0] += 1;
    }
}

/// Answers bytes with none.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Echo;

impl BytesOp for Echo {
    type State<'a> = State;
    type Sends = WithBytes<Echo>;

    fn apply(self, bytes: &[u8], state: &mut State, out: &mut Outbox<WithBytes<Echo>>) {
        state.count += 1;
        if !bytes.is_empty() {
            out.push_bytes(0, Echo, &[]);
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Next(u64);

impl Request for Next {
    type State<'a> = State;
    type Reply = u64;
    type Sends = ();

    fn answer(self, _: &mut State, _: &mut Outbox<()>) -> u64 {
        self.0 + 1
    }

    fn receive(replies: &[u64], state: &mut State, _: &mut Outbox<()>) {
        state.seen.extend(replies);
    }
}

fn shaped(hops: usize, buffer_bytes: usize) -> Options {
    Options::new().conveyor(conveyor::Options::new().hops(hops).buffer_bytes(buffer_bytes))
}

fn queue<L: Ops>(pe: &Pe, options: Options) -> Result<(Queue<'_, L>, State)> {
    Ok((Queue::with_options(pe.world(), options)?, state(pe)))
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn graphs_of_op_types_do_what_a_serial_model_does(graph in op_graph()) {
        try_job(graph.pes, &[("pes-per-node", graph.per_node)], move |pe| graph.run(pe)).unwrap();
    }
}

#[test]
fn no_op_crosses_into_the_next_round() {
    for hops in [1, 3] {
        job(9, move |pe| {
            let (mut queue, mut state) = queue::<Note>(pe, shaped(hops, 64))?;
            let mut plain = ItemQueue::with_options(pe.world(), shaped(hops, 64))?;
            for round in 0..100 {
                queue.push_all(&mut state, (0..45).map(|n| (n % 9, Note(round))));
                queue.finish(&mut state)?;
                assert_eq!(std::mem::take(&mut state.seen), [round; 45]);
            }
            for round in 0..100 {
                (0..180).for_each(|n| plain.push(n % 9, round));
                plain.finish()?;
                assert_eq!(Vec::from_iter(std::iter::from_fn(|| plain.pop())), [round; 180]);
            }
            Ok(())
        });
    }
}

#[test]
fn handlers_that_push_more_than_tiny_buffers_hold_still_finish() {
    for hops in 1..=3 {
        let counts = job(3, move |pe| {
            let (mut queue, mut state) = queue::<Split>(pe, shaped(hops, 400))?;
            queue.push(&mut state, 0, Split(16));
            queue.finish(&mut state).map(|()| state.count)
        });
        assert_eq!(counts.iter().sum::<u64>(), 3 * ((1 << 17) - 1));
    }
}

#[test]
fn a_chain_of_a_million_does_not_grow_the_stack() {
    let counts = job(2, |pe| {
        let (mut queue, mut state) = queue::<Link>(pe, shaped(1, 16))?;
        queue.push_all(&mut state, (pe.rank() == 0).then_some((0, Link(999_999))));
        queue.finish(&mut state).map(|()| state.count)
    });
    assert_eq!(counts.iter().sum::<u64>(), 1_000_000);
}

#[test]
fn items_of_any_length_arrive_whole_and_in_order() {
    for hops in 1..=3 {
        job(4, move |pe| {
            let (mut queue, mut next) =
                (queue::<WithBytes<Page>>(pe, shaped(hops, 1024))?.0, [0; 4]);
            for head in (0..16).map(|number| Page(pe.rank(), number)) {
                queue.push_bytes(&mut next, 2, head, &page(head));
            }
            queue.finish(&mut next)?;
            assert_eq!(next, [if pe.rank() == 2 { 16 } else { 0 }; 4]);
            Ok(())
        });
    }
}

#[test]
fn what_the_program_pushes_is_no_spill() {
    let counts = job(2, |pe| {
        let (mut queue, mut state) = queue::<WithBytes<Echo>>(pe, shaped(1, 64).spill_limit(4096))?;
        (0..8).for_each(|_| queue.push_bytes(&mut state, 1 - pe.rank(), Echo, &[1; 100_000]));
        queue.finish(&mut state).map(|()| state.count)
    });
    assert_eq!(counts, [24, 8]);
}

#[test]
fn the_largest_ops_of_one_size_fit_on_the_stack() {
    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(transparent)]
    struct Block<const WORDS: usize>([u64; WORDS]);

    impl<const WORDS: usize> Op for Block<WORDS> {
        type State<'a> = u64;
        type Sends = ();

        fn apply(self, sum: &mut u64, _: &mut Outbox<()>) {
            *sum += self.0[WORDS - 1];
        }
    }

    impl Combine for Block<512> {
        type Key = u64;

        fn key(&self) -> u64 {
            self.0[0]
        }

        fn merge(mut self, later: Self) -> Option<Self> {
            self.0[511] += later.0[511];
            Some(self)
        }
    }

    job(3, |pe| {
        type Largest = Block<{ 16 << 10 }>;
        let (mut queue, mut sum) =
            (queue::<(Largest, Combining<Block<512>>)>(pe, shaped(3, 64))?.0, 0);
        let (largest, combining): (Largest, _) = (Block([1; _]), Block([100; 512]));
        queue.push_all(&mut sum, (0..30).map(|n| (n % 3, largest)));
        for n in 0..30 {
            queue.push(&mut sum, n % 3, largest);
            queue.push(&mut sum, n % 3, combining);
        }
        queue.finish(&mut sum)?;
        assert!(sum == 3060 && queue.statistics().pushed < 90);
        Ok(())
    });
}

#[test]
fn a_large_item_arrives_while_its_source_waits_elsewhere() {
    job(2, |pe| {
        let (mut queue, mut state) = queue::<WithBytes<Text>>(pe, shaped(1, 64))?;
        let mut large = vec![0; 300_000];
        fastrand::Rng::with_seed(7).fill(&mut large);
        match pe.rank() {
            0 => queue.push_bytes(&mut state, 1, Text, &large),
            _ => {
                while state.texts.is_empty() {
                    queue.progress(&mut state);
                }
                assert!(state.texts == [large], "the item was damaged");
            }
        }
        pe.world().barrier()?;
        queue.finish(&mut state)?;
        assert_eq!(state.texts.len(), pe.rank());
        Ok(())
    });
}

#[test]
fn a_moved_queue_keeps_its_ops() {
    job(3, |pe| {
        let (mut queue, mut state) = queue::<(Note, Combining<Count>)>(pe, Options::new())?;
        for round in 1..=2 {
            for target in (0..30).map(|n| n % 3) {
                queue.push(&mut state, target, Note(1));
                queue.push(&mut state, target, Count(1 << 32));
            }
            let mut moved = vec![Box::new(queue)];
            moved[0].finish(&mut state)?;
            assert_eq!((state.count, state.seen.len() as u64), (30 * round, 30 * round));
            queue = *moved.remove(0);
        }
        Ok(())
    });
}

#[test]
fn a_queue_finishes_with_nothing_to_send_or_one_sender() {
    for (pes, hops) in [(1, 1), (1, 3), (5, 1), (5, 2), (5, 3)] {
        job(pes, move |pe| {
            type All = (Note, Asking<Next>, WithBytes<Text>, Combining<Count>);
            let (mut queue, mut state) = queue::<All>(pe, shaped(hops, 64))?;
            queue.finish(&mut state)?;
            queue.push_all(&mut state, std::iter::empty::<(usize, Next)>());
            queue.push_all(&mut state, std::iter::empty::<(usize, Count)>());
            queue.finish(&mut state)?;
            let requests = (0..100).map(|n| (n % pes, Next(n as u64))).filter(|_| pe.rank() == 0);
            queue.push_all(&mut state, requests);
            queue.finish(&mut state)?;
            assert!(state.seen.into_iter().eq((1..=100).filter(|_| pe.rank() == 0)));
            Ok(())
        });
    }
}

#[test]
fn dependent_requests_wait_for_no_timer() {
    for hops in [1, 3] {
        job(4, move |pe| {
            let limits = Limits::new().flush_timeout(Duration::from_secs(3600));
            let (mut queue, mut state) =
                queue::<Asking<Next>>(pe, shaped(hops, 4096).limits(limits))?;
            let mut last = 0;
            while pe.rank() == 1 && last < 5000 {
                queue.push(&mut state, last as usize % 4, Next(last));
                while state.seen.is_empty() {
                    queue.progress(&mut state);
                }
                last = state.seen.pop().unwrap();
            }
            queue.finish(&mut state)
        });
    }
}

#[test]
fn odd_counts_of_pes_fill_their_buffers_even_if_all_start_with_one_pe() {
    for (pes, hops) in [3, 5, 6, 9].into_iter().flat_map(|pes| [(pes, 1), (pes, 2), (pes, 3)]) {
        job(pes, move |pe| {
            let (mut queue, mut state) = queue::<Count>(pe, shaped(hops, 1200))?;
            queue.push_all(&mut state, (0..pes * 5000).map(|n| (n / 5000, Count(1 << 32))));
            queue.finish(&mut state)?;
            assert_eq!(state.count, 5000 * pes as u64);
            // A forwarder's buffers depend on timing, but a source's go only when they are full.
            let buffers = queue.statistics().buffers as usize;
            assert!(hops > 1 || buffers == pes * 5000_usize.div_ceil(150), "{buffers}");
            Ok(())
        });
    }
}

#[test]
fn only_a_cycle_spills_and_then_up_to_its_limit() {
    let options = shaped(1, 256).name("visits").spill_limit(4096);
    let counts = job(3, move |pe| {
        let (mut queue, mut state) = queue::<(Count, Fan)>(pe, options)?;
        let mut most = 0;
        for _ in 0..400 {
            queue.push(&mut state, pe.rank(), Fan(1000));
            most = most.max(queue.size().outstanding);
        }
        // That is what one buffer of fans pushes.
        assert!(most < 33_000, "{most} ops were waiting");
        queue.finish(&mut state).map(|()| state.count)
    });
    assert_eq!(counts, [1_200_000, 0, 0]);
    fails(3, Memory, &["queue `visits`", "4.0 KiB", "WINDROW_SPILL_LIMIT"], move |pe| {
        let (mut queue, mut state) = queue::<Split>(pe, options)?;
        queue.push(&mut state, 0, Split(60));
        queue.finish(&mut state)
    });
}

#[test]
fn combining_merges_repeated_keys_and_backs_off_from_others() {
    for one_by_one in [false, true] {
        job(2, move |pe| {
            let (mut queue, mut state) = queue::<Combining<Count>>(pe, Options::new())?;
            let mut sent_of = |count: u64, keys: u64| {
                let before = queue.statistics().pushed;
                let ops = (0..count).map(|n| (n as usize % 2, Count((1 << 32) | (n % keys))));
                match one_by_one {
                    true => ops.for_each(|(target, op)| queue.push(&mut state, target, op)),
                    false => queue.push_all(&mut state, ops),
                }
                queue.finish(&mut state)?;
                assert_eq!(std::mem::take(&mut state.count), count);
                Ok::<_, windrow::Error>(queue.statistics().pushed - before)
            };
            assert_eq!(sent_of(100_000, 10)?, 10);
            assert_eq!(sent_of(400_000, 1 << 30)?, 400_000);
            // Where a short trial falls between two rests depends on when the links were full.
            let mut repeated = Vec::new();
            for _ in 0..3 {
                repeated.push(sent_of(1000, 10)?);
                sent_of(30_000, 1 << 30)?;
            }
            assert!(repeated.contains(&1000), "the table rests: {repeated:?}");
            assert!(sent_of(4_000_000, 10)? < 1_200_000, "and is tried again");
            Ok(())
        });
    }
}

#[test]
fn limits_refuse_a_try_and_the_size_says_so() {
    for (limits, room) in [
        (Limits::new().max_ops(100), 100),
        (Limits::new().max_bytes(400), 50),
        (Limits::new(), 4 * 128),
    ] {
        job(2, move |pe| {
            let (mut queue, mut state) = queue::<Note>(pe, shaped(1, 1024).limits(limits))?;
            assert_eq!(queue.size().available, if room > 100 { 2 * room } else { room });
            let pushed = (0..).take_while(|&n| queue.try_push(1 - pe.rank(), Note(n))).count();
            let size = queue.size();
            // With no limit, one more may wait for a buffer.
            assert_eq!((pushed, size.outstanding_bytes), (room + room / 512, 8 * pushed));
            assert_eq!((size.outstanding, size.available == 0), (pushed, room <= 100));
            pe.world().barrier()?;
            for number in pushed as u64..2000 {
                queue.push(&mut state, 1 - pe.rank(), Note(number));
                assert!(queue.size().outstanding <= pushed);
            }
            let target = 1 - pe.rank();
            queue.share(&mut state, |mut it| (2000..4000).for_each(|n| it.push(target, Note(n))));
            assert!(queue.size().outstanding <= pushed);
            queue.finish(&mut state)?;
            assert!(state.seen.into_iter().eq(0..4000) && queue.size().outstanding == 0);
            Ok(())
        });
    }
}

#[test]
fn a_flush_timeout_sends_part_full_buffers() {
    for (timeout, flushes) in [(1, true), (3_600_000, false)] {
        job(2, move |pe| {
            let limits = Limits::new().flush_timeout(Duration::from_millis(timeout));
            let (mut queue, mut state) = queue::<Note>(pe, shaped(1, 4096).limits(limits))?;
            for number in 0..400 {
                queue.push(&mut state, 0, Note(number));
                std::thread::sleep(Duration::from_micros(10));
            }
            assert_eq!(queue.statistics().buffers > 0, flushes);
            queue.finish(&mut state)
        });
    }
}

#[test]
fn threads_share_a_queue() {
    job(3, |pe| {
        type All = (Note, WithBytes<Text>, Combining<Count>, Asking<Next>);
        let (mut queue, mut state) = queue::<All>(pe, shaped(2, 512))?;
        let answer = queue.share(&mut state, |mut pusher| {
            (0..300_000_u64).into_par_iter().for_each_with(pusher.clone(), |pusher, n| {
                pusher.push(n as usize % 3, Count((1 << 32) | (n % 5000)));
                if n % 1000 == 0 {
                    pusher.push_bytes(n as usize % 3, Text, &vec![1; n as usize / 100]);
                }
            });
            (0..9000).for_each(|n| pusher.push(n as usize % 3, Next(n)));
            42
        });
        queue.finish(&mut state)?;
        assert_eq!((answer, state.count, state.texts.len()), (42, 300_000, 300));
        assert!(state.seen.into_iter().eq(1..=9000));
        Ok(())
    });
}

#[test]
fn threads_that_take_long_are_no_deadlock() {
    job(2, |pe| {
        let (mut queue, mut state) = queue::<Note>(pe, Options::new())?;
        let time = Duration::from_millis(1500 * pe.rank() as u64);
        queue.share(&mut state, |_| std::thread::sleep(time));
        queue.finish(&mut state)
    });
}

#[test]
fn plain_items_are_popped_in_order_and_pile_up_only_to_the_limit() {
    job(3, |pe| {
        let mut queue =
            ItemQueue::<[u32; 2]>::with_options(pe.world(), shaped(3, 64).spill_limit(4096))?;
        let mut next = [0; 3];
        let mut pop_all = |queue: &mut ItemQueue<[u32; 2]>| {
            while let Some([source, number]) = queue.pop() {
                assert_eq!(std::mem::replace(&mut next[source as usize], number + 1), number);
            }
            next
        };
        for number in 0..30_000 {
            while !queue.try_push(number as usize % 3, [pe.rank() as u32, number / 3]) {
                pop_all(&mut queue);
            }
        }
        while pop_all(&mut queue) != [10_000; 3] {}
        queue.finish()?;
        assert_eq!((queue.arrived(), queue.pop()), (0, None));
        Ok(())
    });
    let sums = job(2, |pe| {
        let (mut queue, mut sum) =
            (ItemQueue::with_options(pe.world(), shaped(1, 64).spill_limit(4096))?, 0);
        let mut add = |numbers: &[u64]| sum += numbers.iter().sum::<u64>();
        let count = 10_000 * pe.rank() as u64;
        queue.share(&mut add, |mut pusher| (0..count).for_each(|number| pusher.push(0, number)));
        queue.finish_with(add).map(|()| sum)
    });
    assert_eq!(sums, [49_995_000, 0]);
    fails(2, Memory, &["PE 0:", "queue `u64`", "not popped"], |pe| {
        let mut queue = ItemQueue::with_options(pe.world(), shaped(1, 64).spill_limit(4096))?;
        (0..10_000_u64).for_each(|number| queue.push(0, number));
        queue.finish()
    });
}

#[test]
fn a_panic_in_a_handler_or_a_thread_ends_the_job_with_its_message() {
    fails(4, Panic, &["PE 3: panicked", "no sevens"], |pe| {
        let (mut queue, mut state) = queue::<Fail>(pe, Options::new())?;
        queue.push_all(&mut state, (0..100).map(|n| (n as usize % 4, Fail(n))));
        queue.finish(&mut state)
    });
    fails(2, Panic, &["PE 1: panicked", "no sevens"], |pe| {
        let (mut queue, mut state) = queue::<Fail>(pe, shaped(1, 64))?;
        queue.share(&mut state, |mut pusher| (0..1 << 20).for_each(|n| pusher.push(1, Fail(n))));
        queue.finish(&mut state)
    });
    fails(2, Panic, &["panicked", "destination 2 is out of range"], |pe| {
        let (mut queue, mut state) = queue::<Note>(pe, Options::new())?;
        queue.share(&mut state, |mut pusher| pusher.push(2, Note(0)));
        queue.finish(&mut state)
    });
}

#[test]
fn misuse_ends_the_job() {
    type All = (Note, Stray, WithBytes<Text>, Combining<Count>);
    type Step = fn(&mut Queue<All>, &mut State);
    let range = ["destination 3 is out of range", "queue.rs"];
    let cases: [([&str; 2], Step); 9] = [
        (range, |queue, state| queue.push(state, 3, Note(0))),
        (range, |queue, state| queue.push_all(state, [(3, Note(0))])),
        (range, |queue, _| _ = queue.try_push(3, Count(0))),
        (range, |queue, state| queue.push_bytes(state, 3, Text, &[])),
        (range, |queue, state| queue.push(state, 1, Stray(3))),
        (["destination 18446744073709551615", "queue.rs"], |queue, state| {
            queue
                .push_all(state, (0..99).map(|n| (if n == 50 { usize::MAX } else { 0 }, Count(0))));
        }),
        (["destination 3", "queue.rs"], |queue, state| queue.push_all(state, [(3, Count(0))])),
        (["the limit is 1.0 GiB", "queue.rs"], |queue, state| {
            queue.push_bytes(state, 0, Text, &vec![0; MAX_OP_BYTES + 1]);
        }),
        (["leaked a pusher", "queue.rs"], |queue, state| {
            queue.share(state, |it| std::mem::forget(it))
        }),
    ];
    for (words, step) in cases {
        fails(3, Misuse, &[&words[..], &["PE 1:"]].concat(), move |pe| {
            let (mut queue, mut state) = queue::<All>(pe, Options::new())?;
            if pe.rank() == 1 {
                step(&mut queue, &mut state);
            }
            queue.finish(&mut state)
        });
    }
    fails(2, Misuse, &["dropped queue `Note` without finishing"], |pe| {
        queue::<Note>(pe, Options::new())
            .map(|(mut queue, mut state)| queue.push(&mut state, 0, Note(0)))
    });
    fails(2, Setting, &["does not list Count", "Sends of Fan"], |pe| {
        queue::<Fan>(pe, Options::new()).map(drop)
    });
}

#[test]
fn pes_that_disagree_on_a_queue_are_told() {
    job(3, |pe| {
        let error = match pe.rank() {
            1 => Queue::<Note>::new(pe.world()).map(drop),
            _ => Queue::<Count>::new(pe.world()).map(drop),
        };
        assert_error(&error.unwrap_err(), Mismatch, &["Note", "Count"]);
        let (mut queue, mut state) = queue::<Note>(pe, Options::new())?;
        let error = if pe.rank() == 1 { pe.world().barrier() } else { queue.finish(&mut state) };
        assert_error(&error.unwrap_err(), Mismatch, &["barrier", "the end of queue `Note`"]);
        Ok(())
    });
    fails(
        2,
        Deadlock,
        &["PE 0 waits for room in queue `notes`", "PE 1 waits in wait_until"],
        |pe| {
            let (word, (mut queue, mut state)) =
                (pe.alloc::<u32>(1)?, queue::<Note>(pe, shaped(1, 64).name("notes"))?);
            match pe.rank() {
                0 => (0..1000).for_each(|n| queue.push(&mut state, 1, Note(n))),
                _ => _ = word.wait_until(0, Compare::Equal, 1),
            }
            Ok(())
        },
    );
}
