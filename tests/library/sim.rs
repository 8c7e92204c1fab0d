//! The simulator's own promises: it replays, it makes trouble, and it says what went wrong.

use std::sync::Mutex;

use windrow::ErrorKind::{Deadlock, Input, Launch, Network, Panic, Setting};
use windrow::conveyor::Options;
use windrow::queue::{self, ItemQueue};
use windrow::rma::Compare;
use windrow::{Conveyor, Pe, RequestReply, Result, Settings};

use crate::common::assert_error;

pub fn simulate<R: Send + 'static>(
    pes: usize,
    seed: u64,
    changes: &'static [(&str, &str)],
    program: impl Fn(&Pe) -> Result<R> + Send + Sync + 'static,
) -> Result<Vec<R>> {
    let settings = Settings::default().with("fabric", "sim")?.with("sim-seed", seed)?;
    let settings = changes.iter().try_fold(settings, |it, (name, value)| it.with(name, value))?;
    crate::common::in_time(move || windrow::run_threads_with(pes, &settings, program))
}

fn all_to_all(pe: &Pe) -> Result<Vec<usize>> {
    let (options, mut order) = (Options::new().hops(2).buffer_bytes(40), Vec::new());
    let items = (0..200).map(|step| (step % pe.size(), pe.rank()));
    Conveyor::with_options(pe.world(), options)?.exchange(items, |it| order.extend(it))?;
    Ok(order)
}

/// Whether some seed makes some PE say true.
fn can_happen(pes: usize, program: fn(&Pe) -> Result<bool>) -> bool {
    (0..200).any(|seed| simulate(pes, seed, &[], program).unwrap().contains(&true))
}

#[test]
fn a_seed_fixes_the_order_of_all_that_happens() {
    let history = |seed| {
        static EVENTS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
        let outcome = simulate(7, seed, &[("pes-per-node", "3")], |pe| {
            let order = all_to_all(pe)?;
            EVENTS.lock().unwrap().push(pe.rank());
            Ok((order, pe.traffic()))
        });
        (outcome.unwrap(), std::mem::take(&mut *EVENTS.lock().unwrap()))
    };
    for seed in 0..20 {
        assert!(history(seed) == history(seed) && history(seed) != history(seed + 1));
    }
}

#[test]
fn puts_overtake_each_other_unless_there_is_a_fence() {
    fn is_overtaken<const FENCE: bool>(pe: &Pe) -> Result<bool> {
        let words = pe.alloc::<u64>(2)?;
        words.put(1 - pe.rank(), 0, 1);
        if FENCE {
            pe.fence();
        }
        words.put(1 - pe.rank(), 1, 1);
        words.wait_until(1, Compare::Equal, 1);
        Ok(words.get(pe.rank(), 0) == 0)
    }
    assert!(can_happen(2, is_overtaken::<false>) && !can_happen(2, is_overtaken::<true>));
}

#[test]
fn the_end_of_a_put_can_land_before_its_start() {
    assert!(can_happen(2, |pe| {
        let words = pe.alloc::<u64>(100)?;
        if pe.rank() == 0 {
            words.put_slice(1, 0, &[1; 100]);
        }
        words.put(0, 99, 1);
        words.wait_until(99, Compare::Equal, 1);
        Ok(pe.rank() == 1 && words.get(1, 0) == 0)
    }));
}

#[test]
fn a_pe_that_spins_on_a_word_lets_its_peers_run() {
    for (seed, nodes) in (0..20).zip([&[][..], &[("pes-per-node", "3")]].into_iter().cycle()) {
        let spin = |pe: &Pe| {
            let turn = pe.alloc::<usize>(1)?;
            while turn.get(pe.rank(), 0) != pe.rank() {}
            turn.put((pe.rank() + 1) % 3, 0, pe.rank() + 1);
            Ok(())
        };
        simulate(3, seed, nodes, spin).unwrap();
    }
}

#[test]
fn a_deadlock_is_reported_with_what_each_pe_waits_for() {
    let error = simulate(5, 9, &[("buffer-bytes", "64"), ("sim-polls", "10K")], |pe| {
        let (word, mut queue) = (pe.alloc::<u32>(1)?, ItemQueue::new(pe.world())?);
        match pe.rank() {
            0 => pe.world().barrier()?,
            1 => _ = word.wait_until(0, Compare::Equal, 1),
            2 => (0..1000_u64).for_each(|item| queue.push(1, item)),
            3 => while queue.pop().is_none() {},
            _ => while word.get(4, 0) == 0 {},
        }
        Ok(())
    });
    let words = [
        "presumed deadlock, after 10000 polls",
        "PE 0 waits in a barrier, for PEs 1, 2, 3, 4; PE 1 waits in wait_until; ",
        "PE 2 waits for room in queue `u64`, for PE 1; PE 3 polls queue `u64`",
        "PE 4 keeps reading a word",
        "(sim-seed 9)",
    ];
    assert_error(&error.unwrap_err(), Deadlock, &words);
}

#[test]
fn a_pe_that_polls_while_it_computes_is_no_deadlock() {
    let outcome = simulate(64, 1, &[], |pe| {
        let mut queue = ItemQueue::<u8>::new(pe.world())?;
        (0..if pe.rank() == 5 { 100_000 } else { 0 }).for_each(|_| queue.progress());
        queue.finish()
    });
    assert_eq!(outcome.unwrap().len(), 64);
}

#[test]
fn a_job_that_never_ends_is_stopped_after_its_steps() {
    let error = simulate(2, 1, &[("sim-steps", "10K")], |pe| -> Result<()> {
        loop {
            pe.world().barrier()?;
        }
    });
    assert_error(&error.unwrap_err(), Deadlock, &["no end after 10000 steps", "PE 1"]);
}

#[test]
fn a_fault_ends_the_job_and_names_its_pes() {
    for seed in 0..20 {
        let error = simulate(5, seed, &[("sim-fault", "kill:3:30")], all_to_all).unwrap_err();
        assert_error(&error, Launch, &["PE 3: was killed", &format!("(sim-seed {seed})")]);
        let error = simulate(5, seed, &[("sim-fault", "cut:0-4:9")], all_to_all).unwrap_err();
        assert_error(&error, Network, &["lost its connection", "PE 0", "PE 4"]);
    }
    let harmless: [(&[_], _); 4] = [
        (&[("sim-fault", "kill:2:0")], "PE 2, in a job of 2"),
        (&[("sim-fault", "kill:1:1M")], "was over before"),
        (&[("sim-fault", "cut:0-1:0"), ("pes-per-node", "2")], "share a node"),
        (&[("sim-fault", "kill:1:0"), ("fabric", "shm")], "needs the fabric sim"),
    ];
    for (changes, words) in harmless {
        assert_error(&simulate(2, 1, changes, all_to_all).unwrap_err(), Setting, &[words]);
    }
}

#[test]
fn a_panic_names_its_seed_and_every_pe_unwinds() {
    static DROPS: Mutex<usize> = Mutex::new(0);
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            *DROPS.lock().unwrap() += 1;
        }
    }
    let error = simulate(6, 77, &[], |pe| {
        let _counted = Counted;
        pe.world().barrier()?;
        assert!(pe.rank() != 4, "out of sheep");
        pe.world().barrier()
    });
    assert_error(&error.unwrap_err(), Panic, &["PE 4:", "out of sheep", "(sim-seed 77)"]);
    assert_eq!(*DROPS.lock().unwrap(), 6);
}

#[test]
fn only_what_leaves_a_node_is_counted() {
    let counts = simulate(4, 1, &[("pes-per-node", "2")], |pe| {
        let (words, before) = (pe.alloc::<u32>(10)?, pe.traffic().unwrap());
        (0..4).for_each(|target| words.put_slice(target, 0, &[1; 10]));
        let after = pe.traffic().unwrap();
        Ok((after.messages - before.messages, after.bytes - before.bytes))
    });
    assert_eq!(counts.unwrap(), [(2, 80); 4]);
}

#[test]
fn a_link_that_carries_no_item_carries_no_message() {
    const PES: usize = 128;
    const ROUNDS: usize = 10;
    for hops in 1..=3 {
        let messages = simulate(PES, 1, &[("pes-per-node", "16")], move |pe| {
            let (world, options) = (pe.world(), Options::new().hops(hops));
            let mut conveyor = Conveyor::<u8>::with_options(world, options)?;
            let mut requests = RequestReply::<u8, u8>::with_options(world, options)?;
            let mut queue =
                ItemQueue::<u8>::with_options(world, queue::Options::new().conveyor(options))?;
            let before = pe.traffic().unwrap().messages;
            for round in 0..ROUNDS {
                let (item, mut count) = ((pe.rank() == round).then_some((PES - 1, 7)), 0);
                conveyor.exchange(item, |batch| count += batch.len())?;
                requests.exchange(item, |request| request, |replies| count += replies.len())?;
                item.inspect(|&(destination, item)| queue.push(destination, item));
                queue.finish()?;
                count += std::iter::from_fn(|| queue.pop()).count();
                assert_eq!(world.sum(count)?, 3);
            }
            Ok(pe.traffic().unwrap().messages - before)
        });
        let each = messages.unwrap().iter().sum::<u64>() as f64 / (PES * ROUNDS) as f64;
        assert!(each < 2.0, "{each} messages for each PE and round, on {hops} hops");
    }
}

#[test]
fn packing_sends_only_significant_bits_and_never_adds_a_byte() {
    const WORDS: u64 = 50_000;
    let bytes = |bits: u32, options: Options| {
        let sent = simulate(2, 1, &[], move |pe| {
            let mut requests = RequestReply::<u64, u64>::with_options(pe.world(), options)?;
            let mask = u64::MAX.checked_shr(64 - bits).unwrap_or(0);
            let words = || (0..WORDS).map(|word| word.wrapping_mul(0x9e37_79b9_7f4a_7c15) & mask);
            let (mut replies, before) = (vec![0; WORDS as usize], pe.traffic().unwrap().bytes);
            requests.gather(
                words().map(|word| (1 - pe.rank(), word)),
                |word| word ^ mask,
                &mut replies,
            )?;
            assert!(words().map(|word| word ^ mask).eq(replies));
            Ok(pe.traffic().unwrap().bytes - before)
        });
        sent.unwrap().iter().sum::<u64>()
    };
    for bits in [0, 1, 7, 23, 32, 33, 61] {
        let (packed, least) =
            (bytes(bits, Options::new().packing()), 4 * WORDS * u64::from(bits) / 8);
        assert!((least..least + 4000).contains(&packed), "{packed} bytes for words of {bits} bits");
    }
    assert_eq!(bytes(64, Options::new().packing()), bytes(64, Options::new()));
}

#[test]
fn a_thousand_pes_exchange_items_and_too_many_links_are_refused() {
    let counts = simulate(1000, 1, &[("pes-per-node", "8"), ("hops", "3")], |pe| {
        let (items, mut count) = ((0..50).map(|step| ((pe.rank() + step * 37) % 1000, 0_u8)), 0);
        Conveyor::new(pe.world())?.exchange(items, |batch| count += batch.len()).map(|()| count)
    });
    assert_eq!(counts.unwrap(), [50; 1000]);
    let error =
        simulate(16_000, 1, &[("hops", "1")], |pe| Conveyor::<u8>::new(pe.world()).map(drop));
    assert_error(&error.unwrap_err(), Input, &["a conveyor with 16000 links", "share of memory"]);
}
