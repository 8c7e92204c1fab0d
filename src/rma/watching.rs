//! A PE's side of its tools: their start and finish, phases, and the variables that a program reads
//! and writes.
#![allow(unsafe_code)]

use std::fmt;
use std::io;

use super::{Call, Pe, Team};
use crate::Result;
use crate::fabric::{Action, Address, Grain, Operation, Region, hash};
use crate::tools::{Finish, Key, Monitor, Tools, Value};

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
        let result = body();
        self.tools().send(Key::LEAVE, Value::None);
        result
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
    pub(super) fn start_tools(&self) -> Result<()> {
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
        let most = lengths.iter().copied().max().unwrap_or(0);
        let call = Call {
            what: "hands in a tool's records",
            terms: &[most as u64],
            text: format_args!(""),
        };
        let block = self.reserve(&call, Region::Arena, most)?;
        let at = Address { region: Region::Arena, offset: block.bytes.start };
        // SAFETY: the block has room, and no peer reads it until all have met.
        unsafe {
            self.context
                .own_arena(at.offset)
                .as_ptr()
                .copy_from_nonoverlapping(own.as_ptr(), own.len())
        };
        self.meet(&call)?;
        let mut members = lengths.into_iter().enumerate().filter(|_| self.rank() == 0);
        let taken = members.try_for_each(|(rank, bytes)| {
            let mut fetched = vec![0; bytes];
            let action = Action::Read { into: fetched.as_mut_ptr(), bytes };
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
            take(rank, &fetched)
        });
        self.agree(taken.map_err(Into::into))
    }
}
