//! What happens next: a PE runs, or a packet arrives. It also knows when nothing ever will.
//!
//! A PE that keeps getting nowhere is parked until something comes to it. As a PE may yet go on
//! after polls that seem to have no effect, all that are parked get another turn now and then: a
//! *sweep*.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use slab::Slab;

use super::network::Packet;
use super::weather::Weather;
use crate::Error;
use crate::fabric::WaitKind;

/// A PE is parked after so many polls in a row with no effect.
const PROMPT_POLLS: u32 = 2;
/// While other things happen, a sweep comes after so many events for each PE.
const EVENTS_PER_SWEEP: usize = 16;
/// So many sweeps with no effect are a deadlock: more than any wait of the library counts turns.
const BLOCKED_SWEEPS: usize = 128;

/// The real time that each poll leaves to other threads, if a PE may be waiting for those.
const THREADS_TURN: Duration = Duration::from_micros(100);

pub(super) enum Next {
    Run(usize),
    Arrive(usize, Packet),
    Fail(Box<Error>),
    /// It is only presumed, after so many polls, if some PEs are in loops of their own.
    Deadlock {
        polls: Option<usize>,
    },
}

#[derive(Clone, Copy, Default)]
struct Runner {
    /// How it is held up, if it is parked.
    parked: Option<WaitKind>,
    /// Polls since it last got anywhere.
    idle_polls: u32,
}

pub(super) struct Schedule {
    pub weather: Weather,
    /// In ticks.
    pub now: u64,
    /// The time of each event, and its index among those that are planned.
    events: BinaryHeap<Reverse<(u64, usize)>>,
    planned: Slab<Next>,
    runners: Box<[Runner]>,
    since_sweep: usize,
    /// Sweeps, with nothing else left to happen, since any PE got anywhere.
    vain_sweeps: usize,
    /// After enough of those to rule out the PEs that are blocked: the others.
    pollers: Vec<usize>,
    /// The polls that those get between them.
    most_polls: usize,
}

impl Schedule {
    pub fn new(pes: usize, seed: u64, most_polls: usize) -> Self {
        let (weather, runners) = (Weather::new(seed), vec![Runner::default(); pes].into());
        let (events, planned) = Default::default();
        let mut schedule = Self {
            weather,
            now: 0,
            events,
            planned,
            runners,
            since_sweep: 0,
            vain_sweeps: 0,
            pollers: Vec::new(),
            most_polls,
        };
        (0..pes).for_each(|rank| schedule.run_later(rank));
        schedule
    }

    pub fn plan(&mut self, ticks: u64, event: Next) {
        self.events.push(Reverse((self.now + ticks, self.planned.insert(event))));
    }

    /// Plans the next turn of a PE that is giving way.
    pub fn run_later(&mut self, rank: usize) {
        let ticks = self.weather.pause();
        self.plan(ticks, Next::Run(rank));
    }

    /// Notes that a PE has got somewhere, or has reason to think that it will.
    pub fn note_progress(&mut self, rank: usize) {
        (self.runners[rank].idle_polls, self.vain_sweeps) = (0, 0);
    }

    /// Notes a poll that had no effect, and says whether the PE is parked for that.
    pub fn parks(&mut self, rank: usize, kind: WaitKind) -> bool {
        let runner = &mut self.runners[rank];
        runner.idle_polls = runner.idle_polls.saturating_add(1);
        runner.parked = (runner.idle_polls > PROMPT_POLLS).then_some(kind);
        runner.parked.is_some()
    }

    pub fn wake(&mut self, rank: usize) {
        if self.runners[rank].parked.take().is_some() {
            self.run_later(rank);
        }
    }

    pub fn next(&mut self) -> Next {
        self.since_sweep += 1;
        self.vain_sweeps += usize::from(self.events.is_empty());
        if self.events.is_empty() && self.vain_sweeps > BLOCKED_SWEEPS {
            if let Some(deadlock) = self.sweep_pollers() {
                return deadlock;
            }
        } else if self.events.is_empty() || self.since_sweep > EVENTS_PER_SWEEP * self.runners.len()
        {
            self.since_sweep = 0;
            (0..self.runners.len()).for_each(|rank| self.wake(rank));
        }
        let Some(Reverse((time, index))) = self.events.pop() else {
            return Next::Deadlock { polls: None };
        };
        self.now = time;
        self.planned.remove(index)
    }

    /// Wakes only the PEs that are in loops of their own, unless those have had all their polls.
    fn sweep_pollers(&mut self) -> Option<Next> {
        let sweeps = self.vain_sweeps - BLOCKED_SWEEPS - 1;
        if sweeps == 0 {
            let polls =
                |&rank: &usize| self.runners[rank].parked.is_some_and(|it| it != WaitKind::Blocked);
            self.pollers = (0..self.runners.len()).filter(polls).collect();
        }
        if sweeps * self.pollers.len() >= self.most_polls {
            return Some(Next::Deadlock { polls: Some(self.most_polls) });
        }
        if self
            .pollers
            .iter()
            .any(|&rank| self.runners[rank].parked == Some(WaitKind::BlockedWithThreads))
        {
            std::thread::sleep(THREADS_TURN * self.pollers.len() as u32);
        }
        self.since_sweep = 0;
        (0..self.pollers.len()).for_each(|index| self.wake(self.pollers[index]));
        None
    }
}
