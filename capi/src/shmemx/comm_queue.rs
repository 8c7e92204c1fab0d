//! Communication queues.

use std::ffi::c_int;

use windrow::queue::CommQueue;
use windrow::raw::{self, Atomic, Transfer};

use super::queue::{CommOrData, Config, Queue};
use crate::fault::Name;
use crate::job::{Job, WORLD};

#[derive(Clone, Copy)]
enum Op {
    Put,
    Get,
    Increment,
    Update(fn(u64) -> Atomic),
}

/// From `SHMEMX_QUEUE_OP_PUT` on.
const OPS: [Op; 10] = [
    Op::Put,
    Op::Get,
    Op::Update(Atomic::Add),
    Op::Increment,
    Op::Update(Atomic::Swap),
    Op::Update(Atomic::And),
    Op::Update(Atomic::Or),
    Op::Update(Atomic::Xor),
    Op::Update(Atomic::SignedMin),
    Op::Update(Atomic::SignedMax),
];

pub struct Comm {
    pub queue: CommQueue<'static>,
    op: Op,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmemx_queue_comm_create(queue: *mut *mut Queue, config: &Config) -> c_int {
    let name = Name::of(c"shmemx_queue_comm_create");
    let (inside, &Config { op_type, elem_size, .. }) = (Job::enter(name), config);
    let op = match OPS.get((op_type as usize).wrapping_sub(1)) {
        None => name.misuse(format_args!("{op_type} is no op_type of a communication queue")),
        Some(Op::Increment | Op::Update(_)) if ![4, 8].contains(&elem_size) => {
            name.misuse(format_args!("the elem_size of an atomic is 4 or 8, not {elem_size}"))
        }
        Some(&op) => op,
    };
    let comm = Comm { queue: CommQueue::with_limits(inside.pe(), config.limits(name)), op };
    // SAFETY: the terms of the call.
    unsafe { queue.write(Queue::make(CommOrData::Comm(comm), config, inside.keeper(WORLD))) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmemx_queue_comm_push(
    queue: Option<&Queue>,
    dest: *mut u8,
    source: *const u8,
    count: usize,
    pe: c_int,
) -> c_int {
    let name = Name::of(c"shmemx_queue_comm_push");
    Queue::with(queue, name, |job, &Queue { elem_size: size, .. }, kind| {
        let CommOrData::Comm(Comm { queue, op }) = kind else {
            name.misuse("this is a data queue")
        };
        let (pe, bytes) = (name.rank(pe, job.size), count.saturating_mul(size));
        // SAFETY: the terms of the call; the places are checked.
        unsafe {
            let operand = |at: usize| match size {
                4 => source.add(at).cast::<u32>().read_unaligned().into(),
                _ => source.add(at).cast::<u64>().read_unaligned(),
            };
            match *op {
                _ if count == 0 => {}
                Op::Put => raw::queue_transfer(
                    queue,
                    pe,
                    job.offset(name, dest, bytes),
                    Transfer::Put(source, bytes),
                ),
                Op::Get => {
                    if let Some(offset) = job.source(name, dest, source, bytes) {
                        raw::queue_transfer(queue, pe, offset, Transfer::Get(dest, bytes));
                    }
                }
                op => {
                    let first = job.words(name, dest, size, count);
                    for at in (0..count).map(|index| index * size) {
                        let update = if let Op::Update(make) = op {
                            make(operand(at))
                        } else {
                            Atomic::Add(1)
                        };
                        raw::queue_atomic(queue, pe, (first + at, size), update);
                    }
                }
            }
        }
    });
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmemx_queue_comm_destroy(queue: *mut Queue) -> c_int {
    // SAFETY: the terms of the call.
    unsafe { Queue::destroy(queue, Name::of(c"shmemx_queue_comm_destroy")) }
}
