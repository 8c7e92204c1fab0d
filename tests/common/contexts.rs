//! Random operations on a context, in and out of batches, against a serial model.

use fastrand::Rng;
use windrow::rma::{Access, Compare, Context, Strides, Threading, Update};
use windrow::{Pe, Result};

use super::injection::point;

const WORDS: usize = 3000;

/// Each PE works on a part of its own of every PE's array, with a fence between operations. Last
/// comes a flag, which must not be seen before the rest.
pub fn operate<K: Threading>(pe: &Pe, context: &Context<K>, seed: u64, ops: usize) -> Result<()> {
    let (me, pes) = (pe.rank(), pe.size());
    let (array, flags) = (pe.alloc::<u32>(WORDS * pes)?, pe.alloc::<u64>(pes)?);
    let (remote, mut random) = (context.access(&array), Rng::with_seed(seed ^ me as u64));
    let mut models = vec![vec![0; WORDS]; pes];
    for _ in 0..ops {
        let target = (me + random.usize(..3)) % pes;
        step(context, &remote, (target, me * WORDS), &mut models[target], &mut random);
        context.fence();
        point(pe)?;
    }
    let digest = |words: &[u32]| {
        words.iter().fold(1_u64, |sum, &word| sum.wrapping_mul(31) ^ u64::from(word)) | 1
    };
    for (target, model) in models.iter().enumerate() {
        match random.bool() {
            true => context.access(&flags).put(target, me, digest(model)),
            false => context.access(&flags).signal_set(me, digest(model)).send(target),
        }
    }
    let mut got = vec![0; WORDS];
    for source in 0..pes {
        let expected = context.access(&flags).wait_until(source, Compare::NotEqual, 0);
        point(pe)?;
        array.get_slice(me, source * WORDS, &mut got);
        assert_eq!(digest(&got), expected, "from PE {source}");
    }
    context.stop_batch();
    context.quiet();
    pe.world().barrier()
}

fn step<K: Threading>(
    context: &Context<K>,
    array: &Access<u32>,
    (pe, first): (usize, usize),
    model: &mut [u32],
    random: &mut Rng,
) {
    // Mostly the same few words, so that a wrong order shows.
    let (at, len, value) =
        (random.usize(..4), random.usize(..WORDS - 4) >> random.u8(..14), random.u32(..));
    let mut own = Vec::from_iter((0..len).map(|_| random.u32(..)));
    let (block, gap) =
        (1 + random.usize(..400) / [1, 100, 400][random.usize(..3)], random.usize(..3));
    let count = len / (block + 2);
    let strides = Strides::blocks(count, block).remote(block + gap).local(block + 1);
    let places = (0..count * block)
        .map(|it| (at + it / block * (block + gap) + it % block, it + it / block));
    let kind = random.u8(..14);
    if (8..).contains(&kind) {
        // Fences order no gets.
        context.quiet_pes(&[pe]);
    }
    match kind {
        0 => context.start_batch(),
        1 if random.bool() => context.stop_batch(),
        1..4 => {
            array.put(pe, first + at, value);
            model[at] = value;
        }
        4 => {
            array.put_slice(pe, first + at, &own);
            model[at..][..len].copy_from_slice(&own);
        }
        5 => {
            array.put_strided(pe, first + at, strides, &own);
            places.for_each(|(remote, local)| model[remote] = own[local]);
        }
        6 | 7 => {
            array.update(pe, first + at, Update::Add(value));
            model[at] = model[at].wrapping_add(value);
        }
        8 => {
            array.get_slice(pe, first + at, &mut own);
            assert_eq!(own, model[at..][..len]);
        }
        9 => {
            let mut expected = own.clone();
            places.for_each(|(remote, local)| expected[local] = model[remote]);
            array.get_strided(pe, first + at, strides, &mut own);
            assert_eq!(own, expected);
        }
        10 => {
            assert_eq!(array.fetch_update(pe, first + at, Update::Max(value)), model[at]);
            model[at] = model[at].max(value);
        }
        11 => {
            assert_eq!(array.compare_swap(pe, first + at, model[at], value), model[at]);
            model[at] = value;
        }
        _ => {
            let (mut old, view) = ([7; 5], array.view());
            let [xored, swapped, compared, got, _] = &mut old;
            context.scope(|scope| {
                scope.fetch_update(view, pe, first, Update::Xor(value), xored);
                scope.swap(view, pe, first + 1, value, swapped);
                scope.compare_swap(view, pe, first + 2, model[2], !value, compared);
                scope.get_slice(view, pe, first + 3, std::slice::from_mut(got));
            });
            assert_eq!((&old[..4], old[4]), (&model[..4], 7));
            [model[0], model[1], model[2]] = [model[0] ^ value, value, !value];
        }
    }
    own.fill(0);
}

/// No update under a lock is lost, however the lock was taken.
pub fn contend(pe: &Pe, rounds: usize) -> Result<()> {
    let (locks, counts) = (pe.alloc_locks(2)?, pe.alloc::<usize>(2)?);
    for (round, lock) in (0..2 * rounds).map(|round| (round, (round + pe.rank()) % 2)) {
        let guard = (round % 3 == 0)
            .then(|| locks.try_lock(lock))
            .flatten()
            .unwrap_or_else(|| locks.lock(lock));
        point(pe)?;
        assert!(locks.try_lock(lock).is_none());
        counts.put(pe.size() - 1, lock, counts.get(pe.size() - 1, lock) + 1);
        drop(guard);
    }
    pe.world().barrier()?;
    assert_eq!([0, 1].map(|lock| counts.get(pe.size() - 1, lock)), [rounds * pe.size(); 2]);
    Ok(())
}
