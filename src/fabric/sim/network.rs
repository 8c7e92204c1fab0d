//! Operations on their way between nodes. One takes effect only when its target polls, and counts
//! as complete only when its source polls after that.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::schedule::{Next, Schedule};
use super::weather::{Trouble, Weather};
use crate::fabric::completions::Started;
use crate::fabric::shm::Segment;
use crate::fabric::{
    Action, Completions, INJECT_BYTES, Operation, Region, SimulatedTraffic, TryAgain,
};
use crate::settings::Fault;
use crate::{Error, ErrorKind};

pub(super) struct Flight {
    source: usize,
    /// What is left to do.
    operation: Operation,
    /// `None` once it has been counted as complete.
    started: Option<Started>,
    /// The data of a write whose source has been read, which `operation` points into.
    copy: Vec<u8>,
}

pub(super) enum Packet {
    Flight(Box<Flight>),
    /// An operation is complete.
    Receipt(Started),
}

#[derive(Default)]
struct Station {
    /// Operations that set out when this PE next polls, and packets that it takes then.
    held: Vec<Flight>,
    inbox: Vec<Packet>,
    in_flight: usize,
    traffic: SimulatedTraffic,
}

pub(super) struct Network {
    segment: Arc<Segment>,
    stations: Box<[Station]>,
    /// A cut counts down, and strikes at zero.
    fault: Option<Fault>,
}

impl Flight {
    /// # Safety
    ///
    /// The source of the write can still be read.
    unsafe fn read_source(&mut self) {
        if let Action::Write { from, bytes, .. } = &mut self.operation.action {
            // SAFETY: the caller's terms.
            self.copy = unsafe { std::slice::from_raw_parts(*from, *bytes) }.to_vec();
            *from = self.copy.as_ptr();
        }
    }

    /// Splits off the start or the end of a transfer, or all of its data and leaves its signal.
    fn split(&mut self, weather: &mut Weather) -> Option<Operation> {
        let (Action::Write { bytes: all @ 1.., .. } | Action::Read { bytes: all @ 1.., .. }) =
            self.operation.action
        else {
            return None;
        };
        let width = self.operation.width as usize;
        let cut = width * weather.below(all / width + 1);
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
        (piece, self.operation) = match weather.below(2) {
            0 => (part(0, cut, false), part(cut, all - cut, true)),
            _ => (part(cut, all - cut, false), part(0, cut, true)),
        };
        Some(piece)
    }
}

impl Network {
    pub fn new(segment: Arc<Segment>, fault: Option<Fault>) -> Self {
        let stations = segment.controls().iter().map(|_| Station::default()).collect();
        Self { segment, stations, fault }
    }

    pub fn traffic(&self, rank: usize) -> SimulatedTraffic {
        self.stations[rank].traffic
    }

    /// Whether a poll would do anything.
    pub fn has_work(&self, rank: usize) -> bool {
        !(self.stations[rank].inbox.is_empty() && self.stations[rank].held.is_empty())
    }

    /// Whether a PE that has started so many operations dies now. The job then ends some time
    /// later.
    pub fn kills(&self, pe: usize, after: u64, schedule: &mut Schedule) -> bool {
        let dies = self.fault == Some(Fault::Kill { pe, after });
        if dies {
            let error = Error::new(ErrorKind::Launch, "was killed by the simulator").on(pe);
            let ticks = schedule.weather.timeout();
            schedule.plan(ticks, Next::Fail(error.into()));
        }
        dies
    }

    /// # Safety
    ///
    /// As for `Fabric::post`; and no PE polls once one has aborted.
    pub unsafe fn post(
        &mut self,
        source: usize,
        operation: &Operation,
        done: &Completions,
        schedule: &mut Schedule,
    ) -> Result<(), TryAgain> {
        let station = &mut self.stations[source];
        if station.in_flight >= schedule.weather.window {
            return Err(TryAgain);
        } else if schedule.weather.brings(Trouble::Refusal) {
            // No packet will come to end this wait.
            schedule.note_progress(source);
            return Err(TryAgain);
        }
        station.in_flight += 1;
        station.traffic.messages += 1;
        station.traffic.bytes += match operation.action {
            Action::Write { bytes, .. } | Action::Read { bytes, .. } => bytes,
            Action::Atomic { .. } => operation.width as usize,
            Action::Batch { entries, results, .. } => {
                (entries.len() + results.len()) * size_of::<u64>()
            }
        } as u64;
        let started = Some(done.start());
        let mut flight = Flight { source, operation: *operation, started, copy: Vec::new() };
        if let (Action::Write { bytes: ..=INJECT_BYTES, .. }, Region::Heap) =
            (operation.action, operation.at.region)
        {
            // SAFETY: the caller's terms.
            unsafe { flight.read_source() };
        }
        match schedule.weather.brings(Trouble::Holding) {
            true => station.held.push(flight),
            false => self.depart(flight, schedule),
        }
        Ok(())
    }

    fn depart(&mut self, mut flight: Flight, schedule: &mut Schedule) {
        let (source, target) = (flight.source, flight.operation.pe);
        if let Some(Fault::Cut { pes, after }) = &mut self.fault
            && (*pes == [source, target] || *pes == [target, source])
            && std::mem::replace(after, after.saturating_sub(1)) == 0
        {
            let message = format!("lost its connection to PE {target} (cut by the simulator)");
            let ticks = schedule.weather.timeout();
            return schedule.plan(
                ticks,
                Next::Fail(Error::new(ErrorKind::Network, message).on(source).into()),
            );
        }
        if flight.operation.is_awaited() && schedule.weather.brings(Trouble::EarlyCompletion) {
            // SAFETY: the operation is not complete yet.
            unsafe { flight.read_source() };
            Self::complete(&mut flight, schedule);
        }
        Self::send(target, Packet::Flight(Box::new(flight)), schedule);
    }

    fn complete(flight: &mut Flight, schedule: &mut Schedule) {
        if let Some(started) = flight.started.take() {
            Self::send(flight.source, Packet::Receipt(started), schedule);
        }
    }

    fn send(to: usize, packet: Packet, schedule: &mut Schedule) {
        let ticks = schedule.weather.transit();
        schedule.plan(ticks, Next::Arrive(to, packet));
    }

    pub fn arrive(&mut self, rank: usize, packet: Packet) {
        self.stations[rank].inbox.push(packet);
    }

    /// Does all that waits for a PE to poll, and says whether there was anything.
    pub fn poll(&mut self, rank: usize, schedule: &mut Schedule) -> bool {
        let has_work = self.has_work(rank);
        for flight in std::mem::take(&mut self.stations[rank].held) {
            self.depart(flight, schedule);
        }
        let Station { inbox, in_flight, .. } = &mut self.stations[rank];
        for packet in inbox.drain(..) {
            match packet {
                Packet::Receipt(started) => {
                    *in_flight -= 1;
                    started.complete();
                }
                Packet::Flight(mut flight) => {
                    let weather = &mut schedule.weather;
                    let piece =
                        weather.brings(Trouble::Splitting).then(|| flight.split(weather)).flatten();
                    // SAFETY: it is all or part of an operation whose poster met the terms.
                    unsafe {
                        piece.unwrap_or(flight.operation).apply(self.segment.partition(rank))
                    };
                    match piece {
                        Some(_) => Self::send(rank, Packet::Flight(flight), schedule),
                        None => Self::complete(&mut flight, schedule),
                    }
                }
            }
        }
        has_work
    }
}
