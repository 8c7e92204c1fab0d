//! Has a thread's waits send the batches of every context that it may have used, as what it waits
//! for may be the answer to one of them.
//!
//! Another thread's private context is left alone, so that its batches can fill.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, ThreadId};

use super::Via;
use super::lease::{Porter, Record};
use super::stream::{Driver, Stream};
use crate::fabric::BiasedGuard;

/// Which thread uses a context that the program has made.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum User {
    /// It can pass between threads.
    Any,
    /// The one that has the default context. In a C program that may change.
    Home,
    Other(ThreadId),
}

impl Via<'_> {
    /// Whether any context of the PE is between the start and the stop of a batch.
    #[inline]
    pub fn is_any_batching(self) -> bool {
        self.pe_state().batching.load(Relaxed) > 0
    }

    /// Waits until all of this thread's batches are on their way.
    #[inline]
    pub fn send_batches(self) {
        if self.is_any_batching() {
            if let Some(home) = self.home() {
                Via::Default(home).with(Stream::send_all);
            }
            self.visit_held(|it| Some(it.stream.lock()), |stream, porter| stream.send_all(porter));
        }
    }

    /// For a poll, which must not wait for a peer: sends those of the made contexts that can go.
    /// One that another thread is in is left for the next poll.
    #[inline]
    pub(super) fn offer_batches(self) {
        if self.is_any_batching() {
            let advance = |stream: &mut Stream, porter: &Porter| {
                if porter.poll() {
                    porter.note_progress();
                }
                stream.advance(porter);
            };
            self.visit_held(|it| it.stream.try_lock(), advance);
        }
    }

    #[cold]
    fn visit_held(
        self,
        visit: fn(&Record) -> Option<BiasedGuard<'_, Stream>>,
        send: fn(&mut Stream, &Porter),
    ) {
        let is_own = |user| match user {
            User::Any => true,
            User::Home => self.home().is_some(),
            User::Other(id) => id == thread::current().id(),
        };
        let records = self.pe_state().records();
        let held = records.iter().filter(|(_, it)| it.holds_back.load(Relaxed) && is_own(it.user));
        let held = Vec::from_iter(held.map(|(_, record)| record.clone()));
        drop(records);
        for record in held {
            let Some(mut stream) = visit(&record) else { continue };
            // A context that was dropped meanwhile holds nothing, and its resource may be another's.
            if stream.holds_back() {
                send(&mut stream, &Porter::new(self, &record));
            }
            record.holds_back.store(stream.holds_back(), Relaxed);
        }
    }
}
