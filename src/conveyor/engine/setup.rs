//! Makes an engine: agrees on a plan, reserves symmetric memory, and connects the links.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Engine, Forwarder, Hops, State};
use crate::Result;
use crate::conveyor::hop::{HopReceiver, HopSender, Relay};
use crate::conveyor::link::counting_tree::CountingTree;
use crate::conveyor::link::rendezvous::Rendezvous;
use crate::conveyor::link::{LinkSide, Links};
use crate::conveyor::route::{Plan, Topology};
use crate::conveyor::{ItemType, Options, PerfCounters, loop_back};
use crate::fabric::Region;
use crate::rma::{Block, Call, Team};

impl Engine {
    /// Collective: makes a dormant conveyor whose buffers suit `item`.
    #[allow(unsafe_code)]
    #[track_caller]
    pub fn new(
        team: &Team,
        options: Options,
        item: ItemType,
        counters: PerfCounters,
    ) -> Result<Self> {
        let _caller = team.enter_as("makes a conveyor");
        let options = options.or(&team.settings.borrow());
        let plan = team.agree(choose_plan(team, &options, item))?;
        let block = Rc::new(reserve(team, &plan, &options, item)?);
        // SAFETY: `reserve` has checked that all members have this plan, and the block is new.
        Ok(unsafe { Self::connect(team, block, plan, options, item, counters) })
    }

    /// Makes the links.
    ///
    /// # Safety
    ///
    /// Every member has reserved `block` for this plan, and makes this call. No other links use the block
    /// any more, and every member's copy is zero before any member begins a session.
    #[allow(unsafe_code)]
    pub(super) unsafe fn connect(
        team: &Team,
        block: Rc<Block>,
        plan: Plan,
        options: Options,
        item: ItemType,
        counters: PerfCounters,
    ) -> Self {
        let rank = team.rank();
        team.runtime.buffer_bytes.update(|bytes| bytes + plan.least_bytes());

        let (routes, simd) = (plan.routes, !team.settings.borrow().no_simd);
        let links = |hop, side| {
            let peers = loop_back::peers(&options).unwrap_or_else(|| routes.peers(rank, hop, side));
            let map = plan.link_map(rank, hop, side, &peers);
            // SAFETY: all members have this plan, which gives each side of each hop its own part
            // of the block. Each side of each hop is made once, below.
            unsafe { Links::new(team, &block, map, counters.hops.clone()) }
        };
        let sender =
            |hop| HopSender::new(links(hop, LinkSide::Sending), plan.most_requests(hop), simd);
        let receiver = |hop| HopReceiver::new(links(hop, LinkSide::Receiving));
        let last = routes.hops - 1;
        let relays = (0..last).map(|hop| Relay::new(routes, rank, receiver(hop), sender(hop + 1)));
        // SAFETY: every member's plan for elastic items sets this aligned area of the block aside
        // for the one rendezvous that is made here.
        let rendezvous = item.layout.elastic.then(|| unsafe {
            Rendezvous::new(block.clone(), plan.rendezvous_offset(), plan.fragment_bytes())
        });
        // SAFETY: every member's plan sets this aligned area of the zeroed block aside for the
        // one tree that is made here.
        let tree = unsafe { CountingTree::new(team, block.clone(), plan.tree_offset()) };
        let (relays, receiver, steady) = (relays.collect(), receiver(last), options.steady);
        let hops = RefCell::new(Hops { relays, receiver, steady, tree, complete: 0, sent: None });
        Self {
            sender: sender(0),
            forwarder: Rc::new(Forwarder { hops, rendezvous }),
            first_step: routes.first_step(rank),
            runtime: team.runtime.clone(),
            members: team.members.clone(),
            block,
            origin: team.origin(),
            epoch: team.runtime.pe_state.epoch(),
            plan,
            planned: item,
            layout: item.layout,
            counters,
            options,
            state: State::Dormant,
            refused: false,
        }
    }
}

/// Chooses a plan, and checks that this PE has the memory for it beside its other conveyors.
fn choose_plan(team: &Team, options: &Options, item: ItemType) -> Result<Plan> {
    let job = team.runtime.job;
    let per_node = team.members.nodes(job.pes_per_node).even_ranks();
    let peer_bytes = job.provider.map_or(0, crate::fabric::peer_bytes);
    let topology = Topology { ranks: team.size(), per_node, in_place: job.all_mapped, peer_bytes };
    let topology = loop_back::topology(options, topology)?;
    let mut plan = Plan::choose(topology, options, item.layout)?;
    // Where memory is short, the default budget is what there is room for, or the least that will do.
    let (room, usual) =
        (job.memory.room_for_conveyor(), plan.shape().memory_bytes * (options.sharers + 1));
    if options.memory_budget.is_none() && usual > room {
        let budgets = std::iter::successors(Some(room.max(1)), |budget| Some(2 * budget));
        let within =
            |budget| Plan::choose(topology, &options.memory_budget(budget), item.layout).ok();
        plan = budgets.take_while(|&budget| budget < usual).find_map(within).unwrap_or(plan);
    }
    let task = format!("a conveyor with {} links, beside any others,", plan.shape().links);
    team.check_memory(&task, (team.runtime.buffer_bytes.get() + plan.least_bytes()) as u64)?;
    Ok(plan)
}

/// Collective: reserves the plan's block. Fails unless all members have the same plan and item
/// type.
fn reserve(team: &Team, plan: &Plan, options: &Options, item: ItemType) -> Result<Block> {
    let Options { steady, origin, packing, .. } = *options;
    let Plan { routes, slots, buffer_bytes, .. } = *plan;
    let flags = usize::from(steady) | usize::from(origin) << 1 | usize::from(packing) << 2;
    let shape = [routes.hops, routes.group, slots, buffer_bytes, flags];
    let call = Call {
        what: "makes a conveyor",
        arguments: &[item.fingerprints.as_flattened(), &shape.map(|it| it as u64)].concat(),
        text: format_args!(
            " of {} ({} bytes) with {} hops, {slots} buffers of {buffer_bytes} bytes a link{}{}{}",
            item.name,
            item.layout.item_bytes,
            routes.hops,
            if steady { ", steady" } else { "" },
            if origin { ", with origins" } else { "" },
            if packing { ", packed" } else { "" },
        ),
    };
    team.reserve(&call, Region::Arena, plan.block_bytes())
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.runtime.buffer_bytes.update(|bytes| bytes - self.plan.least_bytes());
        if self.is_in_session() && self.is_current() {
            self.runtime.progress.record_fault(
                "dropped a conveyor in the middle of a session; finish the session first",
            );
        }
    }
}
