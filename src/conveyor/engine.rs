//! A conveyor in bytes: its hops, and the states of its sessions.

use std::cell::RefCell;
use std::rc::Rc;

use super::buffer::{BufferLayout, ItemLayout};
use super::counters::PerfCounters;
use super::links::Links;
use super::plan::{Plan, Site};
use super::receiver::HopReceiver;
use super::relay::Relay;
use super::rendezvous::Rendezvous;
use super::route::{FirstStep, Routes, Side};
use super::sender::HopSender;
use super::{Options, Statistics};
use crate::Result;
use crate::fabric::{Region, Wait, WaitKind};
use crate::rma::{Block, Call, Members, ProgressHook, Runtime, Team};

/// Where a conveyor is in a session, on one PE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// No session has begun.
    Dormant,
    /// The PE may push.
    Working,
    /// The PE has said that it is done, and has buffers still to send or forward.
    Endgame,
    /// The PE has sent all that it ever will, and has items or replies still to come or to pull.
    Cleanup,
    /// The session is over on this PE, and another may begin.
    Complete,
}

/// What a session carries, in terms that all PEs must share.
#[derive(Clone, Copy)]
pub(crate) struct ItemType {
    pub(super) layout: ItemLayout,
    /// Stand for the types of item and reply.
    pub(super) arguments: [[u64; 2]; 2],
    pub(super) name: &'static str,
}

/// The forwarders of a conveyor, which go on working while the PE waits for anything else.
struct Relays(RefCell<Vec<Relay>>);

impl ProgressHook for Relays {
    fn make_progress(&self) {
        self.0.borrow_mut().iter_mut().for_each(Relay::perform);
    }
}

pub(crate) struct Engine {
    /// The first hop, and the last.
    pub(super) sender: HopSender,
    pub(super) receiver: HopReceiver,
    relays: Rc<Relays>,
    pub(super) rendezvous: Option<Rc<Rendezvous>>,
    pub(super) layout: ItemLayout,
    pub(super) first_step: FirstStep,
    pub(super) runtime: Rc<Runtime>,
    pub(super) members: Members,
    pub(super) block: Rc<Block>,
    pub(super) plan: Plan,
    pub(super) counters: PerfCounters,
    pub(super) options: Options,
    pub(super) state: State,
    /// Whether a push has found no room since the last advance.
    refused: bool,
}

impl Engine {
    /// Collective.
    pub fn new(
        team: &Team,
        options: Options,
        item_type: ItemType,
        counters: PerfCounters,
    ) -> Result<Self> {
        let (options, job) = (options.or(&team.settings.borrow()), team.runtime.job);
        let per_node = team.members.nodes(job.pes_per_node).even_ranks();
        let site = Site { ranks: team.size(), per_node, in_place: job.all_mapped };
        let plan = Plan::choose(site, &options, item_type.layout).and_then(|plan| {
            let task = format!("a conveyor with {} links, beside any others,", plan.shape().links);
            team.check_memory(&task, (team.runtime.buffer_bytes.get() + plan.least_bytes()) as u64)
                .map(|()| plan)
        });
        let plan = team.agree(plan)?;

        let (Options { steady, origin, .. }, [item, reply]) = (options, item_type.arguments);
        let Plan { routes, slots, buffer_bytes, .. } = plan;
        let shape = [routes.hops, routes.group, slots, buffer_bytes, steady.into(), origin.into()];
        let call = Call {
            what: "makes a conveyor",
            arguments: &[&item[..], &reply, &shape.map(|term| term as u64)].concat(),
            text: format_args!(
                " of {} ({} bytes) with {} hops, {slots} buffers of {buffer_bytes} bytes a link{}{}",
                item_type.name,
                item_type.layout.item_bytes,
                routes.hops,
                if steady { ", steady" } else { "" },
                if origin { ", with origins" } else { "" },
            ),
        };
        let block = Rc::new(team.reserve(&call, Region::Arena, plan.block_bytes())?);

        #[allow(unsafe_code)]
        // SAFETY: the call's terms fix the plan, and each side of each hop is made once below.
        let links = |hop, side| unsafe {
            Links::new(team, &block, &plan, hop, side, counters.hops.clone())
        };
        let sender = |hop| HopSender::new(links(hop, Side::Sending), slots, plan.trail_length(hop));
        let receiver = |hop| HopReceiver::new(links(hop, Side::Receiving), slots);
        let last = routes.hops - 1;
        let relays = (0..last)
            .map(|hop| Relay::new(routes, team.rank(), hop, receiver(hop), sender(hop + 1)));
        team.runtime.buffer_bytes.update(|bytes| bytes + plan.least_bytes());
        #[allow(unsafe_code)]
        // SAFETY: the plan of an elastic conveyor sets this area aside, and nothing else uses it.
        let rendezvous = || unsafe {
            Rendezvous::new(block.clone(), plan.rendezvous_offset(), plan.piece_bytes())
        };
        Ok(Self {
            rendezvous: item_type.layout.elastic.then(rendezvous).map(Rc::new),
            layout: item_type.layout,
            sender: sender(0),
            receiver: receiver(last),
            relays: Rc::new(Relays(RefCell::new(relays.collect()))),
            first_step: routes.first_step(team.rank()),
            runtime: team.runtime.clone(),
            members: team.members.clone(),
            plan,
            counters,
            options,
            block,
            state: State::Dormant,
            refused: false,
        })
    }

    /// Collective. As all PEs have left the last session by then, no item can cross into this one.
    #[track_caller]
    pub fn begin(&mut self, team: &Team, item_type: ItemType) -> Result<()> {
        self.expect_between_sessions("begin");
        let (ItemType { layout, arguments: [item, _], name }, id) =
            (item_type, self.block.bytes.start);
        team.sync_on(&Call {
            what: "begins a conveyor's session",
            arguments: &[id as u64, item[0], item[1]],
            text: format_args!(
                " of {name} ({} bytes), on the one at offset {id}",
                layout.item_bytes
            ),
        })?;
        self.layout = layout;
        self.open();
        Ok(())
    }

    /// Starts a session on this PE, which has just met the others.
    pub fn open(&mut self) {
        let (hops, layout) = (self.plan.routes.hops, self.layout);
        let tagged = |hop: usize| hop + 1 < hops || (hops > 1 && self.options.origin);
        let frame = |hop| BufferLayout::new(self.plan.buffer_bytes, layout, tagged(hop));
        self.sender.begin(frame(0));
        self.receiver.begin(frame(hops - 1));
        for (hop, relay) in self.relays.0.borrow_mut().iter_mut().enumerate() {
            relay.begin(frame(hop), frame(hop + 1), self.options.steady);
        }
        self.runtime.progress.register(self.relays.clone());
        self.rendezvous.iter().for_each(|hook| self.runtime.progress.register(hook.clone()));
        self.state = State::Working;
    }

    /// Ends the session on this PE, with no word to the others.
    pub fn close(&mut self) {
        self.runtime.progress.unregister(&*self.relays);
        self.rendezvous.iter().for_each(|hook| self.runtime.progress.unregister(&**hook));
        self.state = State::Complete;
    }

    /// Ends the job unless `destination` is a rank of the team.
    #[inline]
    #[track_caller]
    pub fn check_destination(&self, destination: usize) {
        self.link_to(destination);
    }

    /// The first link on the way to a rank. Ends the job if there is no such rank.
    #[inline]
    #[track_caller]
    pub(super) fn link_to(&self, destination: usize) -> usize {
        let Routes { ranks, hops, .. } = self.plan.routes;
        let Some(first_link) = self.first_step.link(destination) else {
            let what = format_args!("destination {destination} is out of range for {ranks} PEs");
            self.runtime.misuse(what)
        };
        if hops == 1 { destination } else { first_link }
    }

    /// Makes room for an item that did not fit its lane. False if the link has no credit.
    #[cold]
    #[track_caller]
    pub fn make_room(&mut self, destination: usize) -> bool {
        if self.state != State::Working {
            self.wrong_state("push");
        }
        let has_room = self.sender.turn(self.link_to(destination));
        self.refused |= !has_room;
        has_room
    }

    /// Moves buffers. `held` says how the PE is held up, if it is done or has no room.
    #[track_caller]
    pub fn advance(&mut self, done: bool, held: WaitKind) {
        match self.state {
            State::Complete => return,
            State::Dormant => self.wrong_state("advance"),
            State::Endgame | State::Cleanup if !done => self.wrong_state("advance(false)"),
            State::Working if done => {
                self.state = State::Endgame;
                self.runtime.progress.note_progress();
            }
            _ => {}
        }
        let (kind, reason) = match (done, std::mem::take(&mut self.refused)) {
            (false, false) => (WaitKind::Free, "polls a conveyor"),
            (false, true) => (held, "waits for room in a conveyor"),
            (true, _) => (held, "waits for the end of a conveyor's session"),
        };
        self.runtime.poll(Wait { kind, reason, peers: &|| self.awaited() });
        self.receiver.collect();
        if self.state == State::Endgame {
            if self.sender.finish() && self.relays.0.borrow().iter().all(Relay::is_finished) {
                self.state = State::Cleanup;
            }
        } else if self.state == State::Working && self.options.steady {
            self.sender.flush_idle();
        }
    }

    /// Copies the replies to the oldest requests, as far as they have come, and returns how many.
    #[track_caller]
    pub fn pull_replies(&mut self, replies: &mut [u8]) -> usize {
        if self.state == State::Dormant {
            self.wrong_state("pull");
        }
        self.sender.collect();
        let count = self.sender.merge(replies);
        if count > 0 {
            self.runtime.progress.note_progress();
        }
        count
    }

    /// Ends the session if all is sent, all has come, and the user `has_taken_all`. Returns whether
    /// the session goes on.
    pub fn settle(&mut self, has_taken_all: bool) -> bool {
        if self.state == State::Cleanup && self.receiver.is_finished() && has_taken_all {
            self.close();
        }
        self.state != State::Complete
    }

    /// The PEs that hold up the buffers of this one; or once it is done, that are not.
    pub fn awaited(&self) -> Vec<usize> {
        let relays = self.relays.0.borrow();
        let inlets = relays.iter().map(|relay| &relay.receiver).chain([&self.receiver]);
        let unfinished =
            inlets.flat_map(HopReceiver::unfinished).filter(|_| self.state != State::Working);
        let outlets = relays.iter().map(|relay| &relay.sender).chain([&self.sender]);
        outlets
            .flat_map(HopSender::awaited)
            .chain(unfinished)
            .chain(self.rendezvous.iter().flat_map(|it| it.peers()))
            .collect()
    }

    pub fn statistics(&self) -> Statistics {
        let part = |receiver: &HopReceiver, sender: &HopSender| {
            let sent = sender.statistics();
            Statistics { bytes: sent.bytes + receiver.links.bytes, ..sent }
        };
        let large = self.rendezvous.as_ref().map_or(0, |it| it.sent());
        let ends = Statistics {
            pushed: self.sender.items,
            delivered: self.receiver.items,
            ..part(&self.receiver, &self.sender)
        };
        let ends = Statistics { bytes: ends.bytes + large, ..ends };
        self.relays.0.borrow().iter().fold(ends, |sum, Relay { receiver, sender, .. }| {
            sum.plus(Statistics { forwarded: sender.items, ..part(receiver, sender) })
        })
    }

    fn is_in_session(&self) -> bool {
        !matches!(self.state, State::Dormant | State::Complete)
    }

    #[track_caller]
    pub fn expect_between_sessions(&self, call: &str) {
        if self.is_in_session() {
            self.wrong_state(call);
        }
    }

    #[cold]
    #[track_caller]
    pub fn wrong_state(&self, call: &str) -> ! {
        let when = match self.state {
            State::Dormant => "before begin",
            State::Working => "in the middle of a session",
            State::Endgame | State::Cleanup => "after advance(true), with the session not over",
            State::Complete => "after the session was over",
        };
        self.runtime.misuse(format_args!("called {call} on a conveyor {when}"))
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.runtime.buffer_bytes.update(|bytes| bytes - self.plan.least_bytes());
        if self.is_in_session() {
            self.runtime.progress.record_fault("dropped a conveyor in the middle of a session");
        }
    }
}
