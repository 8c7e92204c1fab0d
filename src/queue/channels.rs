//! The channels of a queue, and which of them may wait for which.
//!
//! A handler cannot wait, as it holds the state; what it pushes without room goes to a backlog. But
//! its op type takes no more input while a *stage* that it feeds has a backlog: an op type that
//! cannot lead back to it. That bounds those backlogs, and no cycle of waits can form. Only a
//! backlog in a cycle grows with the job.

use std::rc::Rc;

use super::Options;
use super::channel::Channel;
use super::kind::{Description, short};
use crate::conveyor::PerfCounters;
use crate::error::size;
use crate::rma::{Runtime, Team, Volume};
use crate::{Error, ErrorKind, Result};

pub struct Channels {
    pub(super) all: Box<[Channel]>,
    /// A bit for each op type that can lead back to itself.
    cyclic: u16,
    pub(super) spill: Rc<Spill>,
}

/// The limit on what a queue holds outside its buffers.
pub(super) struct Spill {
    pub runtime: Rc<Runtime>,
    pub queue: String,
    limit: usize,
}

impl Spill {
    /// Ends the job if `bytes` are past the limit. `what` says what they are.
    #[inline]
    pub fn check(&self, bytes: usize, what: &str) {
        if bytes > self.limit {
            self.fail(what);
        }
    }

    #[cold]
    fn fail(&self, what: &str) -> ! {
        let (queue, limit) = (&self.queue, size(self.limit));
        let message = format!(
            "queue `{queue}` holds more than {limit} of {what}; \
             raise WINDROW_SPILL_LIMIT, or the spill_limit in its options"
        );
        self.runtime.abort(Error::new(ErrorKind::Memory, message))
    }
}

impl Channels {
    /// Collective.
    pub(super) fn new(
        team: &Team,
        options: &Options,
        queue: String,
        types: Vec<Description>,
    ) -> Result<Self> {
        let sends = team.agree(find_sends(&queue, &types))?;
        let conveyor = options.conveyor.for_queue(types.len());
        let counters = PerfCounters::new(team);
        let all = types
            .into_iter()
            .map(|description| Channel::new(team, conveyor, description, counters.clone()));
        let mut all: Box<[_]> = all.collect::<Result<_>>()?;
        let mut cyclic = 0;
        for (index, channel) in all.iter_mut().enumerate() {
            for (place, &next) in sends[index].iter().enumerate() {
                channel.sends[place] = next as u8;
                *if leads_to(&sends, next, index) { &mut cyclic } else { &mut channel.stages } |=
                    1 << next;
            }
        }
        let limit = options.spill_limit.or(team.settings.borrow().spill_limit);
        let limit = limit.unwrap_or(team.runtime.job.memory_bytes / 4);
        Ok(Self {
            all,
            cyclic,
            spill: Rc::new(Spill { runtime: team.runtime.clone(), queue, limit }),
        })
    }

    /// Whether any of these channels, a bit for each, has a backlog.
    #[inline]
    pub(super) fn any_backlog(&self, mut channels: u16) -> bool {
        while channels != 0 && self.all[channels.trailing_zeros() as usize].backlog.is_empty() {
            channels &= channels - 1;
        }
        channels != 0
    }

    /// Ends the job if cyclic handlers have spilled too much.
    #[inline]
    pub(super) fn check_spill(&self) {
        let cyclic = self.all.iter().enumerate().filter(|(index, _)| self.cyclic >> index & 1 == 1);
        let bytes = cyclic.map(|(_, channel)| channel.backlog.spilled()).sum();
        self.spill.check(bytes, "ops that its handlers pushed");
    }

    /// Whether a push may leave its op in a backlog. Half the limit is kept for handlers.
    pub(super) fn can_set_aside(&self) -> bool {
        self.all.iter().map(|channel| channel.backlog.bytes()).sum::<usize>() < self.spill.limit / 2
    }

    /// Moves what it can from the backlogs to the buffers.
    pub(super) fn drain(&mut self) {
        for channel in self.all.iter_mut().filter(|channel| !channel.backlog.is_empty()) {
            let before = channel.backlog.removed;
            (channel.description.drain)(channel);
            if channel.backlog.removed != before {
                self.spill.runtime.progress.note_progress();
            }
        }
        let (counts, backlogs) =
            (&self.all[0].engine.counters().hops[0], self.all.iter().map(|it| &it.backlog));
        counts.spill.set(backlogs.clone().map(|backlog| backlog.bytes() as u64).sum());
        counts.spilled.set(backlogs.map(|backlog| backlog.added).sum());
    }

    pub(super) fn flush(&mut self, all: bool) {
        self.all.iter_mut().for_each(|channel| channel.flush(all));
    }

    pub(super) fn outstanding(&self) -> Volume {
        self.all.iter().map(Channel::outstanding).sum()
    }

    /// The ops that this PE has sent, and those that it has handled.
    pub(super) fn counts(&self) -> [u64; 2] {
        let sent = self.all.iter().map(|channel| channel.engine.items_sent());
        [sent.sum(), self.all.iter().map(|channel| channel.handled).sum()]
    }

    /// The PEs that hold up this one's ops.
    pub(super) fn awaited(&self) -> Vec<usize> {
        self.all.iter().flat_map(|channel| channel.engine.awaited()).collect()
    }
}

/// For each op type, the indices of those that its handlers may push.
fn find_sends(queue: &str, types: &[Description]) -> Result<Vec<Vec<usize>>> {
    let refuse = |what: String| Error::new(ErrorKind::Setting, format!("queue `{queue}` {what}"));
    if types.is_empty() {
        return Err(refuse("has no op type".into()));
    }
    let sends = types.iter().map(|sender| {
        let indices = sender.sends.iter().map(|sent| {
            types.iter().position(|listed| listed.name.id == sent.id).ok_or_else(|| {
                let (sender, sent) = (short(sender.name.text), short(sent.text));
                refuse(format!("does not list {sent}, which is among the Sends of {sender}"))
            })
        });
        indices.collect()
    });
    sends.collect()
}

/// Whether handling an op of the type `from` can come to push one of the type `to`, or they are
/// one.
fn leads_to(sends: &[Vec<usize>], from: usize, to: usize) -> bool {
    let mut reached = vec![from];
    for index in 0..sends.len() {
        for &next in reached.get(index).map_or(&[][..], |&sender| &sends[sender]) {
            reached.extend((!reached.contains(&next)).then_some(next));
        }
    }
    reached.contains(&to)
}
