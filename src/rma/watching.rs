//! A PE's side of its tools: their start and finish, phases, and the variables that a program reads
//! and writes.
#![allow(unsafe_code)]

use std::fmt;
use std::io;

use super::{Call, Pe, Team};
use crate::Result;
use crate::fabric::{Action, Address, Grain, Operation, Region, hash};
use crate::tools::{Finish, Key, Monitor, Tools, Value};

/// Even the least arena has room for this.
const PIECE_BYTES: usize = 1 << 20;

impl Pe {
    /// This PE's performance variables, with the sums over all its teams, contexts and queues.
    pub fn monitor(&self) -> &Monitor {
        &self.world().context.commons.monitor
    }

    /// Those of the default context alone, which include the communication queues'.
    pub fn context_monitor(&self) -> &Monitor {
        &self.world().context.monitor
    }

    /// This PE's stack of tools.
    pub fn tools(&self) -> &Tools {
        &self.world().context.commons.tools
    }

    /// Runs `body` as a phase with this name, inside any that is open. It is not collective, and with
    /// no tools it costs nothing.
    #[inline]
    pub fn phase<R>(&self, name: &str, body: impl FnOnce() -> R) -> R {
        if !self.tools().is_empty() {
            self.tools().send(Key::ENTER, Value::Text(name.into()));
        }
        scopeguard::defer!(self.tools().send(Key::LEAVE, Value::None));
        body()
    }

    /// The value that a [setting](crate::Settings::table) has been given, or `None` if it has its
    /// default.
    pub fn setting(&self, name: &str) -> Option<String> {
        self.world().settings.borrow().get(name).map(String::from)
    }

    /// Changes a setting that [is writable](crate::Setting::is_writable), for the conveyors and
    /// queues that this PE makes later. All members must then have the same.
    ///
    /// ```
    /// windrow::run_threads(4, |pe| {
    ///     pe.set("hops", 2)?;
    ///     assert_eq!(windrow::Conveyor::<u64>::new(pe.world())?.shape().hops, 2);
    ///     assert!(pe.set("fabric", "ofi").is_err());
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    pub fn set(&self, name: &str, value: impl fmt::Display) -> Result<()> {
        let settings = &self.world().settings;
        let current = settings.borrow().clone();
        current.rewrite(name, value).map(|changed| _ = settings.replace(changed))
    }

    /// Collective, unless there are no tools.
    pub(crate) fn start_tools(&self) -> Result<()> {
        if !self.tools().is_empty() {
            let names = format!("{:?}", self.world().settings.borrow().tools);
            let text = format_args!(" {names}");
            self.world().meet(&Call { what: "starts the tools", terms: &[hash(&names)], text })?;
        }
        self.monitor().start_clock();
        Ok(())
    }

    /// Collective.
    pub(super) fn finish_tools(&self) -> Result<()> {
        self.tools().finish(&Finish { gather: &|own, take| self.world().hand_in(own, take) })
    }
}

impl Team {
    /// Rank 0 fetches the bytes of each member in turn.
    fn hand_in(
        &self,
        own: &[u8],
        take: &mut dyn FnMut(usize, &[u8]) -> io::Result<()>,
    ) -> Result<()> {
        let lengths = self.fcollect(&[own.len()])?;
        let most = lengths.iter().copied().max().unwrap_or(0).clamp(1, PIECE_BYTES);
        let call = Call {
            what: "hands in a tool's records",
            terms: &[most as u64],
            text: format_args!(""),
        };
        let block = self.reserve(&call, Region::Arena, most)?;
        let at = Address { region: Region::Arena, offset: block.bytes.start };
        let (mut pieces, mut taken) = (own.chunks(most), Ok(()));
        let mut stage = |is_turn: bool| {
            if let Some(piece) = is_turn.then(|| pieces.next()).flatten() {
                // SAFETY: the block has room, and rank 0 reads it only between two meetings.
                unsafe {
                    self.context
                        .own_arena(at.offset)
                        .as_ptr()
                        .copy_from_nonoverlapping(piece.as_ptr(), piece.len())
                };
            }
            self.meet(&call)
        };
        stage(true)?;
        for (rank, length) in lengths.into_iter().enumerate() {
            let mut fetched = vec![0; if self.rank() == 0 { length } else { 0 }];
            for start in (0..length).step_by(most) {
                if start > 0 {
                    self.meet(&call).and_then(|()| stage(rank == self.rank()))?;
                }
                if let Some(into) = fetched.get_mut(start..length.min(start + most)) {
                    let action = Action::Read { into: into.as_mut_ptr(), bytes: into.len() };
                    // SAFETY: every member keeps its block until they agree below, and the read is waited for.
                    unsafe {
                        self.context.post(&Operation {
                            pe: self.pe_of(rank),
                            at,
                            grain: Grain::One,
                            action,
                        })
                    };
                    self.context.quiet();
                }
            }
            taken =
                taken.and_then(|()| if self.rank() == 0 { take(rank, &fetched) } else { Ok(()) });
        }
        self.agree(taken.map_err(Into::into))
    }
}
