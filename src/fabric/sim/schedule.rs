//! The event queue of a simulation: it decides whether a PE runs next or a delivery arrives, and
//! detects when nothing can ever happen again.
//!
//! A PE whose polls keep having no effect is parked until something is delivered to it. Such a PE
//! may still go on after more polls, so now and then all parked PEs are woken: a *sweep*.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use slab::Slab;

use super::fault_model::FaultModel;
use super::network::Delivery;
use crate::Error;
use crate::fabric::WaitKind;

/// A PE is parked after more than this many polls in a row that have no effect.
const PROMPT_POLLS: u32 = 2;
/// While there are other events, a sweep comes after this many events for each PE.
const EVENTS_PER_SWEEP: usize = 16;
/// Blocked PEs are deadlocked after this many sweeps with no effect. Every wait in the library that
/// counts its polls acts after fewer than this.
const BLOCKED_SWEEPS: usize = 128;

/// The real time that each poll leaves to other threads, if a PE may be waiting for them.
const THREAD_SLICE: Duration = Duration::from_micros(100);

pub(super) enum Event {
    Run(usize),
    Arrive(usize, Delivery),
    Fail(Box<Error>),
    /// If some PEs are in polling loops of the program's own, the deadlock is only presumed, after
    /// `polls` polls.
    Deadlock {
        polls: Option<usize>,
    },
}

#[derive(Clone, Copy, Default)]
struct PeStatus {
    /// The kind of the PE's wait, if it is parked.
    parked: Option<WaitKind>,
    /// The PE's polls since it last made progress.
    idle_polls: u32,
}

pub(super) struct Schedule {
    pub model: FaultModel,
    /// The simulated time, in ticks.
    pub now: u64,
    /// The time of each event, and its key in `planned`.
    events: BinaryHeap<Reverse<(u64, usize)>>,
    planned: Slab<Event>,
    statuses: Box<[PeStatus]>,
    since_sweep: usize,
    /// The sweeps that began with an empty event queue, since any PE last made progress.
    idle_sweeps: usize,
    /// Once `idle_sweeps` has ruled out the blocked PEs: the other parked PEs.
    pollers: Vec<usize>,
    /// How many polls the `pollers` get between them before a deadlock is presumed.
    most_polls: usize,
}

impl Schedule {
    pub fn new(pes: usize, seed: u64, most_polls: usize) -> Self {
        let mut schedule = Self {
            model: FaultModel::new(seed),
            now: 0,
            events: BinaryHeap::new(),
            planned: Slab::new(),
            statuses: vec![PeStatus::default(); pes].into(),
            since_sweep: 0,
            idle_sweeps: 0,
            pollers: Vec::new(),
            most_polls,
        };
        (0..pes).for_each(|rank| schedule.run_later(rank));
        schedule
    }

    pub fn plan(&mut self, ticks: u64, event: Event) {
        self.events.push(Reverse((self.now + ticks, self.planned.insert(event))));
    }

    /// Schedules a PE that is yielding to run again.
    pub fn run_later(&mut self, rank: usize) {
        let ticks = self.model.pause();
        self.plan(ticks, Event::Run(rank));
    }

    /// Schedules the end of the job for when a timeout would notice the fault.
    pub fn fail_later(&mut self, error: Error) {
        let ticks = self.model.timeout();
        self.plan(ticks, Event::Fail(error.into()));
    }

    /// Notes that a PE has made progress, or has reason to think that it will.
    pub fn note_progress(&mut self, rank: usize) {
        (self.statuses[rank].idle_polls, self.idle_sweeps) = (0, 0);
    }

    /// Notes a poll that had no effect, and returns whether the PE is now parked.
    pub fn parks(&mut self, rank: usize, kind: WaitKind) -> bool {
        let status = &mut self.statuses[rank];
        status.idle_polls = status.idle_polls.saturating_add(1);
        status.parked = (status.idle_polls > PROMPT_POLLS).then_some(kind);
        status.parked.is_some()
    }

    pub fn wake(&mut self, rank: usize) {
        if self.statuses[rank].parked.take().is_some() {
            self.run_later(rank);
        }
    }

    pub fn next(&mut self) -> Event {
        self.since_sweep += 1;
        self.idle_sweeps += usize::from(self.events.is_empty());
        if self.events.is_empty() && self.idle_sweeps > BLOCKED_SWEEPS {
            if let Some(deadlock) = self.sweep_pollers() {
                return deadlock;
            }
        } else if self.events.is_empty()
            || self.since_sweep > EVENTS_PER_SWEEP * self.statuses.len()
        {
            self.since_sweep = 0;
            (0..self.statuses.len()).for_each(|rank| self.wake(rank));
        }
        let Some(Reverse((time, index))) = self.events.pop() else {
            return Event::Deadlock { polls: None };
        };
        self.now = time;
        self.planned.remove(index)
    }

    /// Wakes only the PEs that are not blocked. Returns a deadlock if they have had all their
    /// polls.
    fn sweep_pollers(&mut self) -> Option<Event> {
        let sweeps = self.idle_sweeps - BLOCKED_SWEEPS - 1;
        if sweeps == 0 {
            let polls = |&rank: &usize| {
                !matches!(
                    self.statuses[rank].parked,
                    None | Some(WaitKind::Blocked | WaitKind::Idle)
                )
            };
            self.pollers = (0..self.statuses.len()).filter(polls).collect();
        }
        if sweeps * self.pollers.len() >= self.most_polls {
            return Some(Event::Deadlock { polls: Some(self.most_polls) });
        }
        let has_threads =
            |&rank: &usize| self.statuses[rank].parked == Some(WaitKind::BlockedWithThreads);
        if self.pollers.iter().any(has_threads) {
            std::thread::sleep(THREAD_SLICE * self.pollers.len() as u32);
        }
        self.since_sweep = 0;
        (0..self.pollers.len()).for_each(|index| self.wake(self.pollers[index]));
        None
    }
}
