//! The promises of contexts, and of the threads that use them.

use std::thread;
use std::time::Duration;

use windrow::rma::{Access, Compare, Context, Threading, View};
use windrow::{ErrorKind, Pe};

use crate::common::contexts::operate;
use crate::common::{fails, job, try_job};

#[test]
fn fences_and_quiets_hold_in_and_out_of_batches() {
    for (seed, pes) in (0..).zip([1, 2, 3, 5]) {
        job(pes, move |pe| {
            let contexts = pe.world().contexts();
            operate(pe, &contexts.private(), seed, 300)?;
            operate(pe, &contexts.serialized(), seed + 10, 100)?;
            operate(pe, &contexts.sharing_default().shared(), seed + 20, 100)
        });
    }
}

/// Returns the sum of the tickets.
fn draw<K: Threading>(context: &Context<K>, counts: View<u64>) -> u64 {
    let counts = context.access(counts);
    (0..100).for_each(|round| counts.add(round % context.size(), 1, 1));
    (0..50).map(|_| counts.fetch_add(0, 0, 1)).sum()
}

#[test]
fn threads_lose_no_update_on_any_kind_of_context_however_few_the_resources() {
    for resources in [0, 2, 16] {
        try_job(2, &[("context-resources", resources)], |pe| {
            let counts = pe.alloc::<u64>(2)?;
            let (contexts, view) = (pe.world().contexts(), counts.view());
            let (shared, serialized) = (contexts.shared(), contexts.serialized());
            let mut tickets = draw(&serialized, view);
            thread::scope(|threads| {
                let others = [
                    threads.spawn(|| draw(&contexts.private(), view)),
                    threads.spawn(|| draw(&contexts.private(), view)),
                    threads.spawn(|| draw(&shared, view)),
                    threads.spawn(|| draw(&shared, view)),
                    threads.spawn(move || draw(&serialized, view)),
                ];
                tickets +=
                    draw(&shared, view) + others.map(|it| it.join().unwrap()).iter().sum::<u64>();
            });
            shared.quiet();
            assert_eq!(pe.world().sum(tickets)?, 700 * 699 / 2);
            assert_eq!(counts.get(pe.rank(), 1), 700);
            Ok(())
        })
        .unwrap();
    }
}

#[test]
fn a_put_arrives_though_its_context_is_never_used_again() {
    job(2, |pe| {
        let (flag, context) = (pe.alloc::<u64>(1)?, pe.world().contexts().private());
        context.access(&flag).put(1 - pe.rank(), 0, 1);
        flag.wait_until(0, Compare::Equal, 1);
        Ok(())
    });
}

/// PE 1 answers each put that PE 0 has left in a batch, and each PE waits through `words`.
fn rally<K: Threading>(batching: &Context<K>, words: &Access<u64>) {
    let (ball, other) = (batching.access(words.view()), 1 - batching.rank());
    batching.start_batch();
    for turn in 1..=6 {
        if other == 1 {
            // The second must wait for the first to come back.
            ball.put(other, 1, turn);
            words.test(1, Compare::Equal, u64::MAX);
            ball.put(other, 0, turn);
        }
        match turn % 3 {
            0 => _ = words.wait_until(0, Compare::Equal, turn),
            1 => _ = words.watch(Compare::Equal, [(0, turn)]).wait_any(),
            _ => while !words.test(0, Compare::Equal, turn) {},
        }
        if other == 0 {
            ball.put(other, 0, turn);
        }
    }
    batching.stop_batch();
}

#[test]
fn a_wait_sends_the_batches_of_the_other_contexts_of_its_thread() {
    across_nodes(|pe| {
        let contexts = pe.world().contexts();
        rally(&contexts.private(), &*pe.alloc(2)?);
        rally(&contexts.serialized(), &*pe.alloc(2)?);
        rally(&contexts.shared(), &*pe.alloc(2)?);
        let words = pe.alloc(2)?;
        rally(&contexts.private(), &contexts.private().access(&words));
        Ok(())
    });
}

#[test]
fn a_wait_on_another_thread_sends_that_threads_batches() {
    job(2, |pe| {
        let words = pe.alloc(3)?;
        let (contexts, view) = (pe.world().contexts(), words.view());
        thread::scope(|threads| {
            threads.spawn(|| {
                let waiting = contexts.private();
                rally(&contexts.private(), &waiting.access(view));
                waiting.access(view).signal_set(2, 1).send(waiting.rank());
            });
            words.wait_until(2, Compare::Equal, 1);
        });
        Ok(())
    });
}

#[test]
fn collectives_and_locks_send_the_batches_that_they_depend_on() {
    across_nodes(|pe| {
        let (flags, locks) = (pe.alloc::<u64>(2)?, pe.alloc_locks(1)?);
        let context = pe.world().contexts().private();
        context.start_batch();
        let guard = (pe.rank() == 1).then(|| locks.lock(0));
        let tell = |index| match pe.rank() {
            0 => context.access(&flags).put(1, index, 1),
            _ => _ = flags.wait_until(index, Compare::Equal, 1),
        };
        tell(0);
        pe.world().barrier()?;
        tell(1);
        drop(guard.unwrap_or_else(|| locks.lock(0)));
        Ok(())
    });
}

/// Two PEs on the environment's fabric, and on the simulator: within a node nothing is batched.
fn across_nodes(program: fn(&Pe) -> windrow::Result<()>) {
    job(2, program);
    let settings = windrow::Settings::default().with("fabric", "sim").unwrap();
    crate::common::in_time(move || windrow::run_threads_with(2, &settings, program)).unwrap();
}

#[test]
fn a_slice_is_lent_only_when_every_context_is_quiet() {
    job(2, |pe| {
        let (mut array, context) = (pe.alloc::<u64>(2)?, pe.world().contexts().private());
        let leaked = pe.world().contexts().private();
        for (index, context) in [&context, &leaked].into_iter().enumerate() {
            context.start_batch();
            context.access(&array).put(1 - pe.rank(), index, 7);
        }
        std::mem::forget(leaked);
        array.with_local(|own| assert_eq!(own, [7, 7]))
    });
}

#[test]
fn a_pe_whose_thread_is_still_at_work_is_not_deadlocked() {
    job(2, |pe| {
        let flag = pe.alloc::<u64>(1)?;
        let (contexts, view) = (pe.world().contexts(), flag.view());
        thread::scope(|threads| {
            threads.spawn(move || {
                thread::sleep(Duration::from_millis(1500));
                let context = contexts.private();
                context.access(view).signal_add(0, 1).send(1 - context.rank());
            });
            flag.wait_until(0, Compare::Equal, 1);
        });
        Ok(())
    });
}

#[test]
fn a_private_context_hides_no_deadlock() {
    fails(2, ErrorKind::Deadlock, &["waits in wait_until"], |pe| {
        let (flag, context) = (pe.alloc::<u64>(2)?, pe.world().contexts().private());
        context.access(&flag).put(1 - pe.rank(), 1, 1);
        context.access(&flag).wait_until(0, Compare::Equal, 1);
        Ok(())
    });
}

#[test]
fn misuse_on_another_thread_ends_the_job() {
    fails(
        3,
        ErrorKind::Misuse,
        &["PE 1: PE 2 is out of range in a context's team of 2", "contexts.rs"],
        |pe| {
            let (array, [row, _]) =
                (pe.alloc::<u64>(1)?, pe.world().split_2d(2, Default::default())?);
            let (context, view) = (row.contexts().shared(), array.view());
            if pe.rank() == 1 {
                thread::scope(|threads| _ = threads.spawn(|| context.access(view).put(2, 0, 1)));
            }
            pe.world().barrier()
        },
    );
}

/// The contexts on each resource but the default's.
fn loads(contexts: &[Context]) -> Vec<usize> {
    let mut resources = Vec::from_iter(contexts.iter().map(|context| context.resource().unwrap()));
    resources.sort_by_key(|resource| resource.index);
    let groups = resources.chunk_by(|one, other| one.index == other.index);
    groups
        .inspect(|group| assert!(group[0].index > 0 && group[0].contexts == group.len()))
        .map(<[_]>::len)
        .collect()
}

fn spread(pe: &Pe) -> windrow::Result<()> {
    let (counts, maker, mut contexts) = (pe.alloc::<usize>(1)?, pe.world().contexts(), Vec::new());
    if pe.shared().size() == pe.size() {
        assert_eq!(maker.private().resource(), None);
        return Ok(());
    }
    for count in 1..=11_usize {
        contexts.push(maker.private());
        let loads = loads(&contexts);
        assert!(
            loads.len() == count.min(3)
                && loads.iter().all(|&it| it == count / 3 || it == count.div_ceil(3))
        );
        contexts.iter().for_each(|context| context.access(&counts).add((pe.rank() + 2) % 4, 0, 1));
    }
    let freed = contexts[1].resource().unwrap().index;
    contexts.retain(|context| context.resource().unwrap().index != freed);
    let own = maker.private();
    assert_eq!(own.resource().map(|it| (it.index, it.contexts)), Some((freed, 1)));
    let translators =
        [pe.shared().contexts().sharing(&own), pe.shared().contexts().sharing_default()];
    assert_eq!(
        translators.map(|it| it.private().resource().map(|it| (it.index, it.contexts))),
        [Some((freed, 2)), Some((0, 2))]
    );
    drop(contexts);
    pe.world().barrier()?;
    assert_eq!(counts.get(pe.rank(), 0), 66);
    Ok(())
}

#[test]
fn contexts_past_the_limit_are_spread_evenly_and_give_their_resources_back() {
    try_job(4, &[("context-resources", 3)], spread).unwrap();
    let settings = windrow::Settings::default().with("fabric", "sim").unwrap();
    let settings = settings.with("context-resources", 3).unwrap();
    crate::common::in_time(move || windrow::run_threads_with(4, &settings, spread)).unwrap();
}

#[test]
fn a_scope_that_panics_gets_no_results_afterwards() {
    let settings = windrow::Settings::default().with("fabric", "sim").unwrap();
    let seen = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let log = seen.clone();
    let outcome = crate::common::in_time(move || {
        windrow::run_threads_with(2, &settings, |pe| {
            let mut array = pe.alloc::<u64>(1)?;
            array.with_local(|own| own[0] = 7)?;
            let (context, view, mut into) = (pe.world().contexts().serialized(), array.view(), [1]);
            if pe.rank() == 0 {
                let (lent, buffer) = (&mut { context }, &mut into);
                let fail = |context: &mut Context<_>, buffer: &mut [u64]| {
                    context.start_batch();
                    context.scope(|scope| {
                        scope.get_slice(view, 1, 0, buffer);
                        panic!("on purpose")
                    })
                };
                thread::scope(|threads| threads.spawn(|| fail(lent, buffer)).join().unwrap_err());
                thread::scope(|threads| _ = threads.spawn(move || lent.quiet()).join());
                log.lock().unwrap().push(into[0]);
            }
            Ok(())
        })
    });
    assert_eq!(
        (outcome.unwrap_err().kind(), &seen.lock().unwrap()[..]),
        (ErrorKind::Panic, &[1][..])
    );
}
