//! The simulated network between nodes. An operation takes effect only when its target polls, and
//! counts as complete only when its source polls after that.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::fault_model::{Disruption, FaultModel};
use super::schedule::{Event, Schedule};
use crate::fabric::completions::Started;
use crate::fabric::shm::Segment;
use crate::fabric::{
    Action, Completions, INJECT_BYTES, Operation, Region, SimulatedTraffic, TryAgain,
};
use crate::settings::Fault;
use crate::{Error, ErrorKind};

pub(super) struct Transit {
    source: usize,
    /// The part of the operation that has not taken effect yet.
    operation: Operation,
    /// `None` once the operation's acknowledgement has been sent.
    started: Option<Started>,
    /// Once the source of a write has been read: its data, which `operation` then points into.
    copy: Vec<u8>,
}

pub(super) enum Delivery {
    Transit(Box<Transit>),
    /// Tells an operation's source that the operation is complete.
    Ack(Started),
}

#[derive(Default)]
struct Nic {
    /// The operations that depart when this PE next polls. `inbox` has what it receives then.
    held: Vec<Transit>,
    inbox: Vec<Delivery>,
    in_flight: usize,
    /// This PE's writes that completed early, less such writes that have landed here; wraps.
    unacked: u64,
    traffic: SimulatedTraffic,
}

pub(super) struct SimulatedNetwork {
    segment: Arc<Segment>,
    nics: Box<[Nic]>,
    /// The fault to inject. A cut's `after` counts down, and the link fails at zero.
    fault: Option<Fault>,
}

impl Transit {
    /// Copies the source of a write, unless the write has been counted as complete.
    fn read_source(&mut self) {
        if let (Action::Write { from, bytes, .. }, Some(_)) =
            (&mut self.operation.action, &self.started)
        {
            // SAFETY: `from` points to the poster's source, which is valid until the write
            // completes, or, for a short write to the heap, to the copy that `post` made at once.
            self.copy = unsafe { std::slice::from_raw_parts(*from, *bytes) }.to_vec();
            *from = self.copy.as_ptr();
        }
    }

    /// Splits a random piece off the start or the end of a read or write, and returns it. The
    /// signal stays with the remainder, which may have no data left.
    fn split(&mut self, model: &mut FaultModel) -> Option<Operation> {
        let (Action::Write { bytes: all @ 1.., .. } | Action::Read { bytes: all @ 1.., .. }) =
            self.operation.action
        else {
            return None;
        };
        let width = self.operation.width as usize;
        let cut = width * model.below(all / width + 1);
        let part = |start: usize, bytes: usize, keeps_signal: bool| {
            let mut part = self.operation;
            part.at.offset += start;
            part.action = match part.action {
                Action::Write { from, signal, .. } => Action::Write {
                    from: from.wrapping_add(start),
                    bytes,
                    signal: signal.filter(|_| keeps_signal),
                },
                Action::Read { into, .. } => Action::Read { into: into.wrapping_add(start), bytes },
                other => other,
            };
            part
        };
        let piece;
        (piece, self.operation) = match model.below(2) {
            0 => (part(0, cut, false), part(cut, all - cut, true)),
            _ => (part(cut, all - cut, false), part(0, cut, true)),
        };
        Some(piece)
    }
}

impl SimulatedNetwork {
    pub fn new(segment: Arc<Segment>, fault: Option<Fault>) -> Self {
        let nics = segment.controls().iter().map(|_| Nic::default()).collect();
        Self { segment, nics, fault }
    }

    pub fn traffic(&self, rank: usize) -> SimulatedTraffic {
        self.nics[rank].traffic
    }

    pub fn unacked_writes(&self, rank: usize) -> u64 {
        self.nics[rank].unacked
    }

    /// Whether a poll would do anything.
    pub fn has_work(&self, rank: usize) -> bool {
        !(self.nics[rank].inbox.is_empty() && self.nics[rank].held.is_empty())
    }

    /// Whether the fault kills this PE, now that it has started `after` operations. If so, the end
    /// of the job is scheduled for some time later.
    pub fn kills(&self, pe: usize, after: u64, schedule: &mut Schedule) -> bool {
        let dies = self.fault == Some(Fault::Kill { pe, after });
        if dies {
            let error = Error::new(ErrorKind::Launch, "was killed by the simulator").on(pe);
            schedule.fail_later(error);
        }
        dies
    }

    /// Accepts an operation from the PE `source`, or refuses it.
    ///
    /// # Safety
    ///
    /// The operation stays [valid](Operation#validity) until it completes or no PE polls any more.
    /// The source of a write that is [copied at once](INJECT_BYTES) need only last for this call.
    pub unsafe fn post(
        &mut self,
        source: usize,
        operation: &Operation,
        done: &Completions,
        schedule: &mut Schedule,
    ) -> Result<(), TryAgain> {
        let nic = &mut self.nics[source];
        if nic.in_flight >= schedule.model.window {
            return Err(TryAgain);
        } else if schedule.model.injects(Disruption::Refusal) {
            // No delivery will end the poster's wait, so the poster must not be parked.
            schedule.note_progress(source);
            return Err(TryAgain);
        }
        nic.in_flight += 1;
        nic.traffic.messages += 1;
        nic.traffic.bytes += match operation.action {
            Action::Write { bytes, .. } | Action::Read { bytes, .. } => bytes,
            Action::Atomic { .. } => operation.width as usize,
            Action::Batch { entries, results, .. } => {
                (entries.len() + results.len()) * size_of::<u64>()
            }
        } as u64;
        let started = Some(done.start());
        let mut transit = Transit { source, operation: *operation, started, copy: Vec::new() };
        if let (Action::Write { bytes: ..=INJECT_BYTES, .. }, Region::Heap) =
            (operation.action, operation.at.region)
        {
            transit.read_source();
        }
        match schedule.model.injects(Disruption::Holding) {
            true => nic.held.push(transit),
            false => self.depart(transit, schedule),
        }
        Ok(())
    }

    fn depart(&mut self, mut transit: Transit, schedule: &mut Schedule) {
        let (source, target) = (transit.source, transit.operation.pe);
        if let Some(Fault::Cut { pes, after }) = &mut self.fault
            && (*pes == [source, target] || *pes == [target, source])
            && std::mem::replace(after, after.saturating_sub(1)) == 0
        {
            let message = format!("lost its connection to PE {target} (cut by the simulator)");
            return schedule.fail_later(Error::new(ErrorKind::Network, message).on(source));
        }
        if transit.operation.is_flagged_write()
            && schedule.model.injects(Disruption::EarlyCompletion)
        {
            transit.read_source();
            Self::complete(&mut transit, schedule);
            self.nics[source].unacked = self.nics[source].unacked.wrapping_add(1);
        }
        Self::send(target, Delivery::Transit(Box::new(transit)), schedule);
    }

    fn complete(transit: &mut Transit, schedule: &mut Schedule) {
        if let Some(started) = transit.started.take() {
            Self::send(transit.source, Delivery::Ack(started), schedule);
        }
    }

    fn send(to: usize, delivery: Delivery, schedule: &mut Schedule) {
        let ticks = schedule.model.transit();
        schedule.plan(ticks, Event::Arrive(to, delivery));
    }

    pub fn arrive(&mut self, rank: usize, delivery: Delivery) {
        self.nics[rank].inbox.push(delivery);
    }

    /// Sends a PE's held operations and handles its inbox. Returns whether either had anything.
    pub fn poll(&mut self, rank: usize, schedule: &mut Schedule) -> bool {
        let has_work = self.has_work(rank);
        for transit in std::mem::take(&mut self.nics[rank].held) {
            self.depart(transit, schedule);
        }
        let Nic { inbox, in_flight, unacked, .. } = &mut self.nics[rank];
        let target = self.segment.partition(rank);
        for delivery in inbox.drain(..) {
            match delivery {
                Delivery::Ack(started) => {
                    *in_flight -= 1;
                    started.complete();
                }
                Delivery::Transit(mut transit) => {
                    let model = &mut schedule.model;
                    let piece = model
                        .injects(Disruption::Splitting)
                        .then(|| transit.split(model))
                        .flatten();
                    // SAFETY: this is all or part of an incomplete operation, which the caller of
                    // `post` keeps valid; or a write that points into its own copy of the source.
                    unsafe { piece.unwrap_or(transit.operation).apply(target) };
                    match piece {
                        Some(_) => Self::send(rank, Delivery::Transit(transit), schedule),
                        None if transit.started.is_none() => *unacked = unacked.wrapping_sub(1),
                        None => Self::complete(&mut transit, schedule),
                    }
                }
            }
        }
        has_work
    }
}
