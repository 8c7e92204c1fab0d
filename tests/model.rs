//! Model checks of the library's own ring and signals, over every interleaving that loom allows.
#![allow(dead_code, unsafe_code)]

#[path = "../src/conveyor/link/ring.rs"]
mod ring;
#[path = "../src/fabric/signal.rs"]
mod signal;

use loom::cell::UnsafeCell;
use loom::sync::atomic::{self, AtomicU32, AtomicU64, Ordering};
use loom::sync::{Arc, Condvar, Mutex};
use loom::thread;
use ring::Ring;
use signal::{Doorbell, raise_flags, take_flags};

const SLOTS: usize = 2;

/// A PE's shared words, with a futex that never times out, so that a lost wake-up is a deadlock.
struct Mailbox {
    flags: AtomicU64,
    doorbell: Doorbell,
    futex: (Mutex<()>, Condvar),
}

impl Mailbox {
    fn new() -> Self {
        let doorbell = Doorbell(AtomicU32::new(u32::MAX - 1));
        Self { flags: AtomicU64::new(0), doorbell, futex: Default::default() }
    }

    fn signal(&self, slot: usize) {
        raise_flags(&self.flags, 1 << slot);
        if self.doorbell.ring() {
            drop(self.futex.0.lock());
            self.futex.1.notify_one();
        }
    }

    /// Waits for the ring's next slot as links do: flags are looked at only after the doorbell
    /// moves.
    fn take(&self, ring: &mut Ring, seen: &mut Option<u32>) -> usize {
        loop {
            if let Some(slot) = ring.take() {
                return slot;
            }
            let doorbell = self.doorbell.read();
            if seen.replace(doorbell) != Some(doorbell) {
                let flags = take_flags(&self.flags);
                (0..SLOTS).filter(|slot| flags >> slot & 1 == 1).for_each(|slot| ring.arrive(slot));
                continue;
            }
            self.doorbell.sleep(doorbell, |word, value| {
                let queue = self.futex.0.lock().unwrap();
                if word.fetch_add(0, Ordering::Relaxed) == value {
                    drop(self.futex.1.wait(queue));
                }
            });
            thread::yield_now();
        }
    }
}

struct Link {
    sender: Mailbox,
    receiver: Mailbox,
    buffers: [UnsafeCell<usize>; SLOTS],
}

impl Link {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            sender: Mailbox::new(),
            receiver: Mailbox::new(),
            buffers: Default::default(),
        })
    }

    /// Loom fails the test if this races with the other end.
    fn replace(&self, slot: usize, value: usize) -> usize {
        // SAFETY: the pointer is valid, and loom checks that the access is exclusive.
        self.buffers[slot].with_mut(|buffer| unsafe { buffer.replace(value) })
    }
}

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(model);
}

/// The sender goes round the ring, and the receiver replies in place.
fn exchange(buffers: usize) {
    let link = Link::new();
    let far = link.clone();
    let receiver = thread::spawn(move || {
        let (mut ring, mut seen) = (Ring::new(SLOTS, false), None);
        for number in 1..=buffers {
            let slot = far.receiver.take(&mut ring, &mut seen);
            assert_eq!(far.replace(slot, 10 * number), number);
            ring.pass();
            far.sender.signal(slot);
        }
    });
    let (mut ring, mut seen) = (Ring::new(SLOTS, true), None);
    for number in 1..=buffers {
        let slot = link.sender.take(&mut ring, &mut seen);
        assert_eq!(link.replace(slot, number), 10 * number.saturating_sub(SLOTS));
        ring.pass();
        link.receiver.signal(slot);
    }
    receiver.join().unwrap();
}

#[test]
fn a_slot_has_one_user_at_a_time_and_no_wake_up_is_lost() {
    check(|| exchange(SLOTS + 1));
}
