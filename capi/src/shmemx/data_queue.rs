//! Data queues for C. The target pops the elements from an [`Inbox`], or the queue passes them to
//! a user-defined op.

use std::ffi::{c_int, c_void};

use parking_lot::Mutex;
use windrow::bytemuck::{self, Pod, Zeroable};
use windrow::queue::{self, BytesOp, Op, Options, Outbox, Size, WithBytes};
use windrow::raw::Inbox;
use windrow::tools::Monitor;

use super::queue::{CommOrData, Config, Queue};
use crate::fault::Name;
use crate::job::Job;

/// `shmemx_queue_op_fn`.
type Apply =
    unsafe extern "C" fn(queue: &Queue, elements: *const u8, count: usize, argument: *mut c_void);

/// The user-defined ops: each function, and the address of its `arg`. The op at index `i` has the
/// `op_type` `FIRST_OP + i`.
static OPS: Mutex<Vec<(Apply, usize)>> = Mutex::new(Vec::new());
const FIRST_OP: usize = 1024;

/// The elements that an op has pushed, end to end, and the destination of each. They enter the
/// queue when the op returns.
#[derive(Default)]
pub struct Deferred(Vec<u8>, Vec<c_int>);

/// The state that the Rust queue's handlers borrow.
struct HandlerState<'a> {
    queue: &'a Queue,
    consumer: &'a mut Consumer,
}

/// Where arriving elements go.
struct Consumer {
    /// The user-defined op and the address of its `arg`; `None` if elements are popped.
    op: Option<(Apply, usize)>,
    /// The size of the queue's team.
    ranks: usize,
    /// The bytes of whole elements. Stays empty if there is an op.
    inbox: Inbox<u8>,
}

impl HandlerState<'_> {
    /// Stores arrived elements, or runs the op on them and passes `push` each element that the op
    /// has pushed.
    #[inline]
    fn deliver(&mut self, elements: &[u8], mut push: impl FnMut(usize, &[u8])) {
        let Some((apply, argument)) = self.consumer.op else {
            return self.consumer.inbox.store(elements);
        };
        let (size, argument) =
            (self.queue.elem_size, std::ptr::with_exposed_provenance_mut(argument));
        self.queue.run_op(|| {
            // SAFETY: the program registered `apply` with this argument, and named it for a queue
            // of this element size. `elements` holds that many whole elements during the call.
            unsafe { apply(self.queue, elements.as_ptr(), elements.len() / size, argument) }
        });
        let Deferred(elements, ranks) = &mut *self.queue.deferred.borrow_mut();
        for (element, pe) in elements.chunks(size).zip(ranks.drain(..)) {
            push(PUSH.rank(pe, self.consumer.ranks), element);
        }
        elements.clear();
    }
}

/// An 8-byte element. That size is the commonest, so it travels as a fixed-size op, with no header.
#[derive(Clone, Copy, Pod, Zeroable)]
#[bytemuck(crate = "windrow::bytemuck")]
#[repr(transparent)]
struct Word(u64);

impl Op for Word {
    type State<'a> = HandlerState<'a>;
    type Sends = Self;

    fn apply(self, state: &mut HandlerState, out: &mut Outbox<Self>) {
        Self::apply_all(&[self], state, out);
    }

    fn apply_all(words: &[Self], state: &mut HandlerState, out: &mut Outbox<Self>) {
        let push = |pe, word: &[u8]| out.push(pe, bytemuck::pod_read_unaligned::<Self>(word));
        state.deliver(bytemuck::cast_slice(words), push);
    }
}

/// An element of any other size: an empty op that carries the element as its bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[bytemuck(crate = "windrow::bytemuck")]
#[repr(C)]
struct Element;

impl BytesOp for Element {
    type State<'a> = HandlerState<'a>;
    type Sends = WithBytes<Self>;

    fn apply(self, bytes: &[u8], state: &mut HandlerState, out: &mut Outbox<WithBytes<Self>>) {
        state.deliver(bytes, |pe, bytes| out.push_bytes(pe, Self, bytes));
    }
}

/// The Rust queue, whose op type depends on the element size.
enum TypedQueue {
    Words(queue::Queue<'static, Word>),
    Elements(queue::Queue<'static, WithBytes<Element>>),
}

/// Evaluates `$body` on whichever Rust queue is in use.
macro_rules! either {
    ($typed:expr, $queue:ident => $body:expr) => {
        match $typed {
            TypedQueue::Words($queue) => $body,
            TypedQueue::Elements($queue) => $body,
        }
    };
}

/// A data queue.
pub struct Data {
    typed: TypedQueue,
    consumer: Consumer,
}

const PUSH: Name = Name::of(c"shmemx_queue_data_push");

impl Data {
    fn push(&mut self, queue: &Queue, pe: c_int, elements: &[u8]) {
        let pe = PUSH.rank(pe, self.consumer.ranks);
        let state = &mut HandlerState { queue, consumer: &mut self.consumer };
        match &mut self.typed {
            TypedQueue::Words(words) => {
                let all = elements.as_chunks().0.iter();
                all.for_each(|&word| words.push(state, pe, Word(u64::from_ne_bytes(word))));
            }
            TypedQueue::Elements(any) => {
                elements
                    .chunks(queue.elem_size)
                    .for_each(|bytes| any.push_bytes(state, pe, Element, bytes));
            }
        }
    }

    pub fn progress(&mut self, queue: &Queue) {
        either!(&mut self.typed, it => it.progress(&mut HandlerState { queue, consumer: &mut self.consumer }));
    }

    pub fn flush(&mut self, queue: &Queue) {
        either!(&mut self.typed, it => it.flush(&mut HandlerState { queue, consumer: &mut self.consumer }));
    }

    pub fn finish(&mut self, name: Name, queue: &Queue) {
        name.check(either!(&mut self.typed, it => it.finish(&mut HandlerState { queue, consumer: &mut self.consumer })));
        self.consumer.inbox.mark_finished();
    }

    pub fn size(&self) -> Size {
        either!(&self.typed, it => it.size())
    }

    pub fn monitor(&self) -> &Monitor {
        either!(&self.typed, it => it.monitor())
    }

    pub fn arrived_bytes(&self) -> usize {
        self.consumer.inbox.arrived()
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmemx_queue_op_create(
    op_type: *mut c_int,
    apply: Option<Apply>,
    argument: *mut c_void,
) -> c_int {
    let apply =
        apply.unwrap_or_else(|| Name::of(c"shmemx_queue_op_create").misuse("the function is NULL"));
    let mut ops = OPS.lock();
    // SAFETY: the caller passes a pointer to a writable `int`.
    unsafe { op_type.write((FIRST_OP + ops.len()) as c_int) };
    ops.push((apply, argument.expose_provenance()));
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmemx_queue_data_create(queue: *mut *mut Queue, config: &Config) -> c_int {
    let name = Name::of(c"shmemx_queue_data_create");
    let (locked, &Config { op_type, elem_size, .. }) = (Job::lock(name), config);
    let op = (op_type != 0).then(|| {
        let op = OPS.lock().get((op_type as usize).wrapping_sub(FIRST_OP)).copied();
        op.unwrap_or_else(|| {
            name.misuse(format_args!(
                "op_type {op_type} is neither SHMEMX_QUEUE_OP_DATA nor from shmemx_queue_op_create"
            ))
        })
    });
    let (team, options) =
        (locked.team(name, config.team()), Options::new().name("data").limits(config.limits(name)));
    let [least, most] = [name.check(team.min(elem_size)), name.check(team.max(elem_size))];
    if least != most {
        name.misuse(format_args!(
            "the PEs must give the same elem_size, but give {least} and {most}"
        ));
    }
    let typed = name.check(match elem_size {
        8 => queue::Queue::with_options(team, options).map(TypedQueue::Words),
        _ => queue::Queue::with_options(team, options).map(TypedQueue::Elements),
    });
    let inbox = either!(&typed, it => Inbox::new(it));
    let data = Data { typed, consumer: Consumer { op, ranks: team.size(), inbox } };
    // SAFETY: the caller passes a pointer to a writable `shmemx_queue_t`.
    unsafe {
        queue.write(Queue::make(CommOrData::Data(data), config, locked.keep_alive(config.team())))
    };
    0
}

/// Ends the job if the queue is a communication queue.
fn data(name: Name, kind: &mut CommOrData) -> &mut Data {
    let CommOrData::Data(data) = kind else {
        name.misuse("this routine takes a data queue, and was given a communication queue")
    };
    data
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmemx_queue_data_push(
    queue: Option<&Queue>,
    source: *const u8,
    count: usize,
    pe: c_int,
) -> c_int {
    let (queue, _lock) = (Queue::non_null(queue, PUSH), Job::lock(PUSH));
    // SAFETY: the caller passes `count` readable elements of the queue's size at `source`, and
    // leaves them unchanged until this call returns.
    let elements = unsafe { crate::slice(source, count * queue.elem_size) };
    if queue.is_running_op() {
        let Deferred(all, ranks) = &mut *queue.deferred.borrow_mut();
        all.extend_from_slice(elements);
        ranks.extend(std::iter::repeat_n(pe, count));
    } else {
        Queue::with(Some(queue), PUSH, |_, _, kind| data(PUSH, kind).push(queue, pe, elements));
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmemx_queue_data_pop(
    queue: Option<&Queue>,
    dest: *mut u8,
    count: usize,
) -> usize {
    let name = Name::of(c"shmemx_queue_data_pop");
    Queue::with(queue, name, |_, queue, kind| {
        let data = data(name, kind);
        if data.consumer.inbox.needs_progress() {
            data.progress(queue);
        }
        let mut written = 0;
        let bytes = data.consumer.inbox.pop_many(count.saturating_mul(queue.elem_size), |part| {
            // SAFETY: the caller gives `dest` room for `count` elements, and the parts add up to no
            // more than that. The inbox is the library's own memory, so it cannot overlap `dest`.
            unsafe { dest.add(written).copy_from_nonoverlapping(part.as_ptr(), part.len()) };
            written += part.len();
        });
        bytes / queue.elem_size
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmemx_queue_data_destroy(queue: *mut Queue) -> c_int {
    // SAFETY: the caller passes null or a handle from a create routine, and no thread uses that
    // handle from now on.
    unsafe { Queue::destroy(queue, Name::of(c"shmemx_queue_data_destroy")) }
}
