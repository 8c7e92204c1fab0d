//! Communication queues.

use std::ffi::c_int;

use windrow::bytemuck::pod_read_unaligned as read;
use windrow::queue::CommQueue;
use windrow::raw::{self, Atomic, LocalBuffer, QueuedOp};

use super::queue::{CommOrData, Config, Queue};
use crate::fault::Name;
use crate::job::{Job, SymmetricMemory, WORLD};

#[derive(Clone, Copy)]
enum Op {
    Put,
    Get,
    Increment,
    Update(fn(u64) -> Atomic),
}

/// In the order of the `SHMEMX_QUEUE_OP_` constants, from `SHMEMX_QUEUE_OP_PUT` on.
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
    let (locked, &Config { op_type, elem_size, .. }) = (Job::lock(name), config);
    let op = match OPS.get((op_type as usize).wrapping_sub(1)) {
        None => name.misuse(format_args!(
            "op_type {op_type} is none of SHMEMX_QUEUE_OP_PUT, _GET and _ATOMIC_*"
        )),
        Some(Op::Increment | Op::Update(_)) if ![4, 8].contains(&elem_size) => {
            name.misuse(format_args!("the elem_size of an atomic must be 4 or 8, not {elem_size}"))
        }
        Some(&op) => op,
    };
    let comm = Comm { queue: CommQueue::with_limits(locked.pe(), config.limits(name)), op };
    // SAFETY: shmemx.h requires that `queue` points to a handle that can be written.
    unsafe { queue.write(Queue::make(CommOrData::Comm(comm), config, locked.keep_alive(WORLD))) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmemx_queue_comm_push(
    queue: Option<&Queue>,
    dest: *mut u8,
    from: *const u8,
    count: usize,
    pe: c_int,
) -> c_int {
    let name = Name::of(c"shmemx_queue_comm_push");
    Queue::with(queue, name, |job, &Queue { elem_size: size, .. }, kind| {
        let CommOrData::Comm(Comm { queue, op }) = kind else {
            name.misuse("this routine takes a communication queue, and was given a data queue")
        };
        let (pe, bytes) = (name.rank(pe, job.size), count.saturating_mul(size));
        let memory = SymmetricMemory { name, job, context: raw::default_context(job.pe()), pe };
        // SAFETY: shmemx.h requires `count` elements at `from` for a put, and for an update that has
        // operands. Those are the ops that call this closure.
        let source = || unsafe { crate::slice(from, bytes) };
        match *op {
            _ if count == 0 => {}
            Op::Put => {
                raw::enqueue(queue, memory.span(dest, bytes, bytes), pe, QueuedOp::Put(source()))
            }
            // SAFETY: shmemx.h requires a `dest` with room for `bytes` until the queue is flushed, and
            // the queue writes to `dest` only until then.
            Op::Get => unsafe {
                if let Some(span) = memory.source(dest, from, bytes) {
                    let into = LocalBuffer::from_raw(dest, bytes, false, true);
                    raw::enqueue(queue, span, pe, QueuedOp::Get(into));
                }
            },
            op => {
                memory.words(dest, size, count);
                for at in (0..bytes).step_by(size) {
                    let update = match op {
                        Op::Update(make) if size == 4 => {
                            make(read::<u32>(&source()[at..][..4]).into())
                        }
                        Op::Update(make) => make(read(&source()[at..][..8])),
                        _ => Atomic::Add(1),
                    };
                    let word = memory.word(dest.wrapping_add(at), size);
                    raw::enqueue(queue, word, pe, QueuedOp::Atomic(update, None));
                }
            }
        }
    });
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmemx_queue_comm_destroy(queue: *mut Queue) -> c_int {
    // SAFETY: shmemx.h requires a live queue that no other call is using.
    unsafe { Queue::destroy(queue, Name::of(c"shmemx_queue_comm_destroy")) }
}
