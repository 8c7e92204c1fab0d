//! Data queues, whose elements are popped or given to a function of the program.

use std::ffi::{c_int, c_void};

use parking_lot::Mutex;
use windrow::bytemuck::{self, Pod, Zeroable};
use windrow::queue::{self, BytesOp, Op, Options, Outbox, Size, WithBytes};
use windrow::raw::Inbox;
use windrow::tools::Monitor;

use super::queue::{Config, Kind, Queue};
use crate::fault::Name;
use crate::job::Job;

type Apply =
    unsafe extern "C" fn(queue: &Queue, elements: *const u8, count: usize, argument: *mut c_void);

/// The op types of the program, from `FIRST_OP` on: each function, and the address of its argument.
static OPS: Mutex<Vec<(Apply, usize)>> = Mutex::new(Vec::new());
const FIRST_OP: usize = 1024;

/// Elements, and the rank of each.
#[derive(Default)]
pub struct Deferred(Vec<u8>, Vec<c_int>);

/// Where a queue's elements go as they come.
struct Sink<'a> {
    queue: &'a Queue,
    target: &'a mut Target,
}

struct Target {
    op: Option<(Apply, usize)>,
    ranks: usize,
    inbox: Inbox<u8>,
}

impl Sink<'_> {
    /// Gives `push` what the program's op pushes.
    #[inline]
    fn take(&mut self, elements: &[u8], mut push: impl FnMut(usize, &[u8])) {
        let Some((apply, argument)) = self.target.op else {
            return self.target.inbox.store(elements);
        };
        let (size, argument) =
            (self.queue.elem_size, std::ptr::with_exposed_provenance_mut(argument));
        self.queue.run_op(|| {
            // SAFETY: the program gave the function for such elements.
            unsafe { apply(self.queue, elements.as_ptr(), elements.len() / size, argument) }
        });
        let Deferred(elements, ranks) = &mut *self.queue.deferred.borrow_mut();
        for (element, pe) in elements.chunks(size).zip(ranks.drain(..)) {
            push(PUSH.rank(pe, self.target.ranks), element);
        }
        elements.clear();
    }
}

/// An element of the commonest size, which needs no header.
#[derive(Clone, Copy, Pod, Zeroable)]
#[bytemuck(crate = "windrow::bytemuck")]
#[repr(transparent)]
struct Word(u64);

impl Op for Word {
    type State<'a> = Sink<'a>;
    type Sends = Self;

    fn apply(self, sink: &mut Sink, out: &mut Outbox<Self>) {
        Self::apply_all(&[self], sink, out);
    }

    fn apply_all(words: &[Self], sink: &mut Sink, out: &mut Outbox<Self>) {
        let push = |pe, word: &[u8]| out.push(pe, bytemuck::pod_read_unaligned::<Self>(word));
        sink.take(bytemuck::cast_slice(words), push);
    }
}

/// An element of any other size, as the bytes that come with this.
#[derive(Clone, Copy, Pod, Zeroable)]
#[bytemuck(crate = "windrow::bytemuck")]
#[repr(C)]
struct Element;

impl BytesOp for Element {
    type State<'a> = Sink<'a>;
    type Sends = WithBytes<Self>;

    fn apply(self, bytes: &[u8], sink: &mut Sink, out: &mut Outbox<WithBytes<Self>>) {
        sink.take(bytes, |pe, bytes| out.push_bytes(pe, Self, bytes));
    }
}

enum Carrier {
    Words(queue::Queue<'static, Word>),
    Elements(queue::Queue<'static, WithBytes<Element>>),
}

macro_rules! either {
    ($carrier:expr, $queue:ident => $body:expr) => {
        match $carrier {
            Carrier::Words($queue) => $body,
            Carrier::Elements($queue) => $body,
        }
    };
}

pub struct Data {
    carrier: Carrier,
    target: Target,
}

const PUSH: Name = Name::of(c"shmemx_queue_data_push");

impl Data {
    fn push(&mut self, queue: &Queue, pe: c_int, elements: &[u8]) {
        let pe = PUSH.rank(pe, self.target.ranks);
        let sink = &mut Sink { queue, target: &mut self.target };
        match &mut self.carrier {
            Carrier::Words(words) => {
                let all = elements.as_chunks().0.iter();
                all.for_each(|&word| words.push(sink, pe, Word(u64::from_ne_bytes(word))));
            }
            Carrier::Elements(any) => {
                elements
                    .chunks(queue.elem_size)
                    .for_each(|bytes| any.push_bytes(sink, pe, Element, bytes));
            }
        }
    }

    pub fn progress(&mut self, queue: &Queue) {
        either!(&mut self.carrier, it => it.progress(&mut Sink { queue, target: &mut self.target }));
    }

    pub fn flush(&mut self, queue: &Queue) {
        either!(&mut self.carrier, it => it.flush(&mut Sink { queue, target: &mut self.target }));
    }

    pub fn finish(&mut self, name: Name, queue: &Queue) {
        name.check(either!(&mut self.carrier, it => it.finish(&mut Sink { queue, target: &mut self.target })));
        self.target.inbox.mark_finished();
    }

    pub fn size(&self) -> Size {
        either!(&self.carrier, it => it.size())
    }

    pub fn monitor(&self) -> &Monitor {
        either!(&self.carrier, it => it.monitor())
    }

    pub fn arrived_bytes(&self) -> usize {
        self.target.inbox.arrived()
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
    // SAFETY: the terms of the call.
    unsafe { op_type.write((FIRST_OP + ops.len()) as c_int) };
    ops.push((apply, argument.expose_provenance()));
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmemx_queue_data_create(queue: *mut *mut Queue, config: &Config) -> c_int {
    let name = Name::of(c"shmemx_queue_data_create");
    let (inside, &Config { op_type, elem_size, .. }) = (Job::enter(name), config);
    let op = (op_type != 0).then(|| {
        let op = OPS.lock().get((op_type as usize).wrapping_sub(FIRST_OP)).copied();
        op.unwrap_or_else(|| name.misuse(format_args!("{op_type} is no op_type of a data queue")))
    });
    let (team, options) =
        (inside.team(name, config.team()), Options::new().name("data").limits(config.limits(name)));
    let [least, most] = [name.check(team.min(elem_size)), name.check(team.max(elem_size))];
    if least != most {
        name.misuse(format_args!("PEs disagree on elem_size: {least} and {most}"));
    }
    let carrier = name.check(match elem_size {
        8 => queue::Queue::with_options(team, options).map(Carrier::Words),
        _ => queue::Queue::with_options(team, options).map(Carrier::Elements),
    });
    let inbox = either!(&carrier, it => Inbox::new(it));
    let data = Data { carrier, target: Target { op, ranks: team.size(), inbox } };
    // SAFETY: the terms of the call.
    unsafe { queue.write(Queue::make(Kind::Data(data), config, inside.keeper(config.team()))) };
    0
}

fn data(name: Name, kind: &mut Kind) -> &mut Data {
    let Kind::Data(data) = kind else { name.misuse("this is a communication queue") };
    data
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmemx_queue_data_push(
    queue: Option<&Queue>,
    source: *const u8,
    count: usize,
    pe: c_int,
) -> c_int {
    let (queue, _turn) = (Queue::made(queue, PUSH), Job::enter(PUSH));
    // SAFETY: the terms of the call.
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
        if data.target.inbox.needs_progress() {
            data.progress(queue);
        }
        let mut written = 0;
        let bytes = data.target.inbox.pop_many(count.saturating_mul(queue.elem_size), |part| {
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
    // SAFETY: the terms of the call.
    unsafe { Queue::destroy(queue, Name::of(c"shmemx_queue_data_destroy")) }
}
