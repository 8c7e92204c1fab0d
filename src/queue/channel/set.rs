//! All the channels of one queue, and the flow control between them.
//!
//! A handler cannot wait for room, because it borrows the state that other handlers need. So an op
//! that a handler pushes goes to a backlog if there is no room. To bound the backlogs, a channel
//! stops handling ops while one of its *downstream* channels has a backlog. A downstream channel is
//! one that its handlers push to, and whose handlers cannot lead back to it, so these pauses never
//! form a cycle. Only the backlog of an op type that is in a cycle can grow with the job. While
//! such a backlog is large the program's pushes wait (`congestion.rs`), and the spill limit bounds it.

use std::rc::Rc;

use super::congestion::Congestion;
use super::{Channel, Descriptor, SpillLimit, short_type_name};
use crate::conveyor::PerfCounters;
use crate::queue::Options;
use crate::rma::{Team, Volume};
use crate::{Error, ErrorKind, Result};

pub struct Channels {
    /// One channel for each op type, in the order of the queue's list. Never empty.
    pub(crate) all: Box<[Channel]>,
    /// A bit for each channel whose handlers can lead, in any number of steps, to a push to that
    /// same channel.
    cyclic: u16,
    /// `None` if no channel is cyclic.
    congestion: Option<Congestion>,
    pub(crate) spill: Rc<SpillLimit>,
}

impl Channels {
    /// Collective: makes a channel for each op type. `queue` is the name for messages.
    pub(crate) fn new(
        team: &Team,
        options: &Options,
        queue: String,
        types: Vec<Descriptor>,
    ) -> Result<Self> {
        let sends = team.agree(find_sends(&queue, &types))?;
        let conveyor = options.conveyor.for_queue(types.len());
        let counters = PerfCounters::new(team);
        let all = types
            .into_iter()
            .map(|descriptor| Channel::new(team, conveyor, descriptor, counters.clone()));
        let mut all: Box<[_]> = all.collect::<Result<_>>()?;
        let mut cyclic = 0;
        for (index, channel) in all.iter_mut().enumerate() {
            for (position, &next) in sends[index].iter().enumerate() {
                channel.sends[position] = next as u8;
                match leads_to(&sends, next, index) {
                    true => cyclic |= 1 << next,
                    false => channel.downstream |= 1 << next,
                }
            }
        }
        let limit = options.spill_limit.or(team.settings.borrow().spill_limit);
        let limit = limit.unwrap_or(team.runtime.job.memory.private.bytes / 4);
        let congestion = (cyclic != 0).then(|| Congestion::new(team, limit)).transpose()?;
        let spill = Rc::new(SpillLimit { runtime: team.runtime.clone(), queue, limit });
        Ok(Self { all, cyclic, congestion, spill })
    }

    /// Discards all that the channels hold, and gives them new links in the same memory. The caller
    /// opens the engines after the second barrier.
    ///
    /// # Safety
    ///
    /// Every member makes this call between the same two barriers. Since before the first barrier, no
    /// member has used the channels, and nothing that the channels have sent is in flight.
    #[allow(unsafe_code)]
    pub(crate) unsafe fn restart(&mut self, team: &Team) {
        let counters = PerfCounters::new(team);
        for channel in &mut self.all {
            channel.discard();
            // SAFETY: the channel is closed and holds no buffer, and the barriers keep its peers away.
            unsafe { channel.engine.replace_links(team, counters.clone()) };
        }
        if let Some(congestion) = &mut self.congestion {
            // SAFETY: only the channels signal the word, and no member uses those between the barriers.
            unsafe { congestion.clear() };
        }
    }

    /// Whether any channel in the bit set `channels` has a backlog.
    #[inline]
    pub(crate) fn any_backlog(&self, mut channels: u16) -> bool {
        while channels != 0 && self.all[channels.trailing_zeros() as usize].backlog.is_empty() {
            channels &= channels - 1;
        }
        channels != 0
    }

    /// Ends the query, or else the job, if the ops that handlers have pushed to cyclic channels are
    /// past the spill limit.
    #[inline]
    pub(crate) fn check_spill(&self) {
        self.spill.check(self.spilled(), "ops that its handlers pushed");
    }

    /// The bytes that handlers have pushed to the backlogs of cyclic channels.
    #[inline]
    fn spilled(&self) -> usize {
        let cyclic = self.all.iter().enumerate().filter(|(index, _)| self.cyclic >> index & 1 == 1);
        cyclic.map(|(_, channel)| channel.backlog.spilled()).sum()
    }

    /// Whether the program's pushes must wait, because handlers' ops are backed up on some PE.
    #[inline]
    pub(crate) fn is_congested(&self) -> bool {
        self.congestion.as_ref().is_some_and(Congestion::is_anywhere)
    }

    /// Whether the program's push may return with its op still in a backlog. Half of the spill
    /// limit is kept for handlers.
    pub(crate) fn can_spill(&self) -> bool {
        self.all.iter().map(|channel| channel.backlog.bytes()).sum::<usize>() < self.spill.limit / 2
    }

    /// Moves as many ops as fit from the backlogs to the send buffers, and updates the performance
    /// variables of spills.
    pub(crate) fn drain(&mut self) {
        let mut spill = 0;
        for channel in self.all.iter_mut().filter(|channel| !channel.backlog.is_empty()) {
            spill += channel.backlog.bytes() as u64;
            channel.engine.counters().monitor.counts().spill_peak.raise(spill);
            let before = channel.backlog.removed;
            (channel.descriptor.drain)(channel);
            if channel.backlog.removed != before {
                self.spill.runtime.progress.note_progress();
            }
        }
        if self.cyclic != 0 {
            let spilled = self.spilled();
            self.congestion.iter_mut().for_each(|congestion| congestion.update(spilled));
        }
        let (counts, backlogs) =
            (&self.all[0].engine.counters().hops[0], self.all.iter().map(|it| &it.backlog));
        counts.spill.set(backlogs.clone().map(|backlog| backlog.bytes() as u64).sum());
        counts.spilled.set(backlogs.map(|backlog| backlog.added).sum());
    }

    pub(crate) fn flush(&mut self, all: bool) {
        self.all.iter_mut().for_each(|channel| channel.flush(all));
    }

    pub(crate) fn outstanding(&self) -> Volume {
        self.all.iter().map(Channel::outstanding).sum()
    }

    /// The number of ops that this PE has sent, and the number that it has handled.
    pub(crate) fn counts(&self) -> [u64; 2] {
        let sent = self.all.iter().map(|channel| channel.engine.items_sent());
        [sent.sum(), self.all.iter().map(|channel| channel.handled).sum()]
    }

    /// The PEs that this PE's ops are waiting for, for a report of a deadlock or a stall.
    pub(crate) fn awaited(&self) -> Vec<usize> {
        self.all.iter().flat_map(|channel| channel.engine.awaited()).collect()
    }
}

/// For each op type, the indices of the op types that its handlers may push. Fails if the queue
/// does not list one of those types, or lists no type at all.
fn find_sends(queue: &str, types: &[Descriptor]) -> Result<Vec<Vec<usize>>> {
    let refuse = |what: String| Error::new(ErrorKind::Setting, format!("queue `{queue}` {what}"));
    if types.is_empty() {
        return Err(refuse("has no op type".into()));
    }
    let sends = types.iter().map(|sender| {
        let indices = (sender.sends)().into_iter().map(|sent| {
            types.iter().position(|listed| listed.type_id == sent.type_id).ok_or_else(|| {
                let [sender, sent] = [sender.type_name, sent.type_name].map(short_type_name);
                refuse(format!("does not list {sent}, which is among the Sends of {sender}"))
            })
        });
        indices.collect()
    });
    sends.collect()
}

/// Whether `to` is `from`, or can be reached from it along the edges in `sends`.
fn leads_to(sends: &[Vec<usize>], from: usize, to: usize) -> bool {
    let mut reached = vec![from];
    for index in 0..sends.len() {
        for &next in reached.get(index).map_or(&[][..], |&sender| &sends[sender]) {
            reached.extend((!reached.contains(&next)).then_some(next));
        }
    }
    reached.contains(&to)
}
