//! The conveyor's contract.

use proptest::prelude::*;
use windrow::bytemuck::{Pod, Zeroable};
use windrow::conveyor::{Options, State};
use windrow::rma::Compare;
use windrow::{Conveyor, RequestReply};

use crate::common::programs::{Traffic, traffic};
use crate::common::rounds::sparse_rounds;
use crate::common::{in_time, job, seeded, try_job};

/// Otherwise the cases with several nodes go over TCP, which takes far longer.
fn is_on_shared_memory() -> bool {
    std::env::var("WINDROW_FABRIC").is_ok_and(|fabric| fabric == "shm")
}

proptest! {
    #![proptest_config(seeded(if is_on_shared_memory() { 200 } else { 60 }))]

    #[test]
    fn items_arrive_exactly_once_and_in_order_from_each_source(traffic in traffic()) {
        try_job(traffic.pes, &[("pes-per-node", traffic.per_node)], move |pe| traffic.deliver(pe)).unwrap();
    }

    #[test]
    fn replies_come_in_the_order_of_their_requests(traffic in traffic()) {
        try_job(traffic.pes, &[("pes-per-node", traffic.per_node)], move |pe| traffic.ask(pe)).unwrap();
    }
}

fn with_each_hop_count(pes: usize, program: fn(&windrow::Pe, Options) -> windrow::Result<()>) {
    for hops in 1..=3 {
        job(pes, move |pe| program(pe, Options::new().hops(hops)));
    }
}

/// Few links take words a block at a time, where the processor can.
#[test]
fn words_keep_their_order_over_few_links() {
    check_words_over_few_links("auto");
}

#[test]
fn words_keep_their_order_with_vector_instructions_off() {
    check_words_over_few_links("off");
}

fn check_words_over_few_links(simd: &'static str) {
    /// Runs of one destination lie among mixed stretches, so that lanes fill at different times.
    fn words(source: usize, pes: usize, count: usize) -> impl Iterator<Item = (usize, u64)> {
        let mut random = fastrand::Rng::with_seed(source as u64);
        (0..count).map(move |n| {
            let destination = if n / 300 % 3 == 2 { n / 900 % pes } else { random.usize(..pes) };
            (destination, (source << 32 | n) as u64)
        })
    }
    for (pes, bytes) in (1..=5).flat_map(|pes| [(pes, 520), (pes, 4000), (pes, 32 << 10)]) {
        let program = move |pe: &windrow::Pe| {
            let options = || Options::new().hops(1).buffer_bytes(bytes);
            let mut one_way = Conveyor::<u64>::with_options(pe.world(), options())?;
            let mut two_way = RequestReply::<u64, u64>::with_options(pe.world(), options())?;
            for count in [63, 64, 100, 129, 20_011] {
                let mut got = Vec::<u64>::new();
                one_way.exchange(words(pe.rank(), pes, count), |batch| got.extend(batch))?;
                got.sort_by_key(|word| word >> 32);
                let sent = (0..pes).flat_map(|source| words(source, pes, count));
                assert!(sent.filter(|&(to, _)| to == pe.rank()).map(|(_, word)| word).eq(got));

                let (mut replies, stamp) =
                    (vec![0; count], |word, rank| word | (rank as u64) << 48);
                let asked = || words(pe.rank(), pes, count);
                two_way.gather(asked(), |word| stamp(word, pe.rank()), &mut replies)?;
                assert!(asked().map(|(to, word)| stamp(word, to)).eq(replies));
            }
            Ok(())
        };
        let settings = windrow::Settings::from_env().unwrap().with("simd", simd).unwrap();
        in_time(move || windrow::run_threads_with(pes, &settings, program)).unwrap();
    }
}

#[test]
fn no_item_crosses_into_the_next_session() {
    with_each_hop_count(9, |pe, options| {
        let mut conveyor = Conveyor::<usize>::with_options(pe.world(), options.buffer_bytes(64))?;
        for round in 0..100 {
            let mut count = 0;
            let items = (0..pe.size() * (round % 7)).map(|index| (index % pe.size(), round));
            conveyor.exchange(items, |batch| {
                assert!(batch.iter().all(|&mark| mark == round));
                count += batch.len();
            })?;
            assert_eq!(count, pe.size() * (round % 7));
        }
        Ok(())
    });
}

#[test]
fn sessions_end_when_none_or_one_has_anything_to_send() {
    for pes in [1, 5] {
        with_each_hop_count(pes, |pe, options| {
            let mut conveyor = Conveyor::<u8>::with_options(pe.world(), options)?;
            conveyor.exchange([], |_| panic!("nothing was sent"))?;
            let (mut got, last) = (Vec::<u8>::new(), pe.size() - 1);
            conveyor.exchange((pe.rank() == last).then_some((0, 7)), |batch| got.extend(batch))?;
            assert_eq!(got, if pe.rank() == 0 { vec![7_u8] } else { vec![] });
            let mut gather = RequestReply::<u8, u8>::with_options(pe.world(), options)?;
            gather.gather([], |_| panic!("nothing was asked"), &mut [])
        });
    }
}

#[test]
fn sessions_end_though_a_pe_pulls_its_few_items_late() {
    for (pes, per_node, hops) in [(2, 1, 1), (7, 2, 1), (7, 2, 2), (11, 11, 3), (10, 3, 3)] {
        let program =
            move |pe: &windrow::Pe| (0..4).try_for_each(|seed| sparse_rounds(pe, hops, seed));
        try_job(pes, &[("pes-per-node", per_node)], program).unwrap();
    }
}

#[test]
fn odd_and_overaligned_items_survive_three_hops() {
    #[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
    #[repr(C, align(64))]
    struct Line([u8; 64]);

    for (style, buffer_bytes) in [(0, 1), (0, 1000), (1, 333)] {
        let (pes, per_node, hops, most_items) = (7, 2, 3, 500);
        let traffic = Traffic {
            pes,
            per_node,
            hops,
            buffer_bytes,
            most_items,
            size: 0,
            style,
            steady: false,
            seed: 3,
        };
        job(pes, move |pe| {
            traffic.deliver_as::<u8>(pe)?;
            traffic.deliver_as::<[u8; 3]>(pe)?;
            traffic.deliver_as::<[u32; 3]>(pe)?;
            traffic.deliver_as::<Line>(pe)
        });
    }
}

/// Buffer numbers, doorbells and the rounds of collectives all start just below their maximum.
#[test]
fn counters_wrap_without_harm() {
    with_each_hop_count(3, |pe, options| {
        let mut conveyor = Conveyor::<u32>::with_options(pe.world(), options.buffer_bytes(1))?;
        for _ in 0..10 {
            let mut got = Vec::new();
            let items = (0..100).map(|item| ((pe.rank() + 1) % 3, item));
            conveyor.exchange(items, |batch| got.extend_from_slice(&batch))?;
            assert_eq!(got, Vec::from_iter(0..100));
        }
        assert!(conveyor.statistics().buffers >= 500);
        Ok(())
    });
}

#[test]
fn forwarding_is_spread_over_the_pes() {
    for (pes, per_node, hops) in [(8, 2, 3), (7, 3, 2), (11, 4, 3), (12, 12, 2), (9, 1, 3)] {
        let forwarded = try_job(pes, &[("pes-per-node", per_node), ("hops", hops)], |pe| {
            let mut conveyor = Conveyor::<u8>::new(pe.world())?;
            conveyor.exchange((0..pe.size()).map(|to| (to, 0)), |_| {})?;
            Ok(conveyor.statistics().forwarded as usize)
        })
        .unwrap();
        let mean = (hops - 1) * pes;
        assert_eq!(forwarded.iter().sum::<usize>(), mean * pes);
        assert!(forwarded.iter().all(|&count| count <= 2 * mean), "{forwarded:?}");
    }
}

#[test]
fn a_steady_conveyor_delivers_before_anyone_is_done() {
    with_each_hop_count(5, |pe, options| {
        let mut conveyor = Conveyor::<usize>::with_options(pe.world(), options.steady())?;
        let (mut token, mut held) = ((pe.rank() == 0).then_some(0), 0);
        conveyor.begin()?;
        while conveyor.advance(held == 20 && token.is_none()) {
            if let Some(count) =
                token.take_if(|count| conveyor.push((pe.rank() + 1) % 5, *count + 1))
            {
                assert_eq!(count, held * 5 + pe.rank());
                held += 1;
            }
            token = token.or_else(|| conveyor.pull().filter(|&count| count < 100));
        }
        assert_eq!(held, 20);
        Ok(())
    });
}

#[test]
fn a_request_may_depend_on_the_last_reply() {
    with_each_hop_count(5, |pe, options| {
        let mut conveyor = RequestReply::<usize, usize>::with_options(pe.world(), options)?;
        let (goal, mut value, mut asking) = (if pe.rank() == 3 { 200 } else { 0 }, 0, false);
        conveyor.begin()?;
        while conveyor.advance(value == goal, |value| value + 1) {
            asking = asking || (value < goal && conveyor.push(value % 5, value));
            if let Some(reply) = conveyor.pull() {
                assert_eq!(reply, value + 1);
                (value, asking) = (reply, false);
            }
        }
        Ok(())
    });
}

#[test]
fn one_conveyor_can_feed_another() {
    with_each_hop_count(6, |pe, options| {
        let options = options.buffer_bytes(100).origin();
        let mut there = Conveyor::<u32>::with_options(pe.world(), options)?;
        let mut back = Conveyor::<u64>::with_options(pe.world(), options)?;
        let (mut next, mut sum) = (0, 0);
        there.begin()?;
        back.begin()?;
        while back.advance(!there.advance(next == 2000)) {
            while next < 2000 && there.push(next as usize % 6, next) {
                next += 1;
            }
            while let Some((origin, item)) = there.pull_with_origin() {
                if !back.push(origin, 2 * u64::from(item)) {
                    there.unpull(1);
                    break;
                }
            }
            sum += std::iter::from_fn(|| back.pull()).sum::<u64>();
        }
        assert_eq!(sum, 1999 * 2000);
        Ok(())
    });
}

#[test]
fn a_pe_that_is_blocked_elsewhere_still_forwards() {
    for hops in [2, 3] {
        job(8, move |pe| {
            let mut conveyor =
                Conveyor::<u8>::with_options(pe.world(), Options::new().hops(hops).steady())?;
            let arrived = pe.alloc::<u32>(1)?;
            conveyor.begin()?;
            match pe.rank() {
                0 => {
                    assert!(conveyor.push(7, 42));
                    while arrived.get(0, 0) == 0 {
                        conveyor.advance(false);
                    }
                }
                7 => {
                    while conveyor.advance(false) && conveyor.pull() != Some(42) {}
                    (0..8).for_each(|rank| arrived.set(rank, 0, 1));
                }
                _ => _ = arrived.wait_until(0, Compare::Equal, 1),
            }
            while conveyor.advance(true) {}
            assert_eq!(pe.world().sum(conveyor.statistics().forwarded)?, hops as u64 - 1);
            Ok(())
        });
    }
}

#[test]
fn a_conveyor_can_be_moved_and_reused_for_another_type() {
    with_each_hop_count(3, |pe, options| {
        let mut first = Conveyor::<u8>::with_options(pe.world(), options.buffer_bytes(40))?;
        assert_eq!(first.state(), State::Dormant);
        first.begin()?;
        assert!(first.push(0, 5) && first.state() == State::Working);
        let (mut moved, mut sum) = (Box::new(first), 0);
        while moved.advance(true) {
            sum += moved.pull().unwrap_or(0);
        }
        assert_eq!((sum, moved.state()), (if pe.rank() == 0 { 15 } else { 0 }, State::Complete));
        let (mut wide, mut got) = (moved.reuse::<[u64; 2]>()?, Vec::new());
        wide.exchange((0..50).map(|n| (pe.rank(), [n, !n])), |batch| {
            got.extend_from_slice(&batch)
        })?;
        assert_eq!(got, Vec::from_iter((0..50).map(|n| [n, !n])));
        assert!(wide.reuse::<[u64; 9]>().is_err());
        Ok(())
    });
}

#[test]
fn dropped_conveyors_give_their_memory_back() {
    let outcomes = try_job(3, &[("arena-size", 4 << 20), ("buffer-bytes", 16 << 10)], |pe| {
        for round in 0..200 {
            let mut got = Vec::new();
            Conveyor::<u32>::new(pe.world())?
                .exchange([(pe.rank(), round)], |batch| got.extend_from_slice(&batch))?;
            assert_eq!(got, [round]);
        }
        Ok(Vec::from_iter((0..200).map(|_| Conveyor::<u32>::new(pe.world()))).pop().unwrap().err())
    });
    for refusal in outcomes.unwrap() {
        assert!(refusal.unwrap().to_string().contains("WINDROW_ARENA_SIZE"));
    }
}

#[test]
fn large_buffers_arrive_whole() {
    for (hops, style) in [(1, 0), (2, 1), (3, 2)] {
        let (pes, per_node, buffer_bytes, most_items) = (4, 2, 20_000, 40_000);
        let traffic = Traffic {
            pes,
            per_node,
            hops,
            buffer_bytes,
            most_items,
            size: 3,
            style,
            steady: false,
            seed: 5,
        };
        job(pes, move |pe| traffic.deliver(pe).and_then(|()| traffic.ask(pe)));
    }
}

#[test]
fn a_steady_conveyor_does_not_hold_back_a_trickle() {
    job(1, |pe| {
        let mut conveyor =
            Conveyor::<u64>::with_options(pe.world(), Options::new().hops(3).steady())?;
        conveyor.begin()?;
        let mut turn =
            |_| conveyor.push(0, 7) && conveyor.advance(false) && conveyor.pull().is_some();
        assert!((0..100).any(&mut turn));
        while conveyor.advance(true) {
            conveyor.pull_batch();
        }
        Ok(())
    });
}
