//! Gives all members of a team the same error: one member's own, or a mismatch between their calls.

use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};

use super::call::Caller;
use super::tree::Mismatch;
use super::{Call, Team};
use crate::{Error, ErrorKind, Result};

impl Team {
    /// Collective: if any member has an error, every member gets the error of the lowest such rank.
    ///
    /// This lets PEs recover together from a failure that only one PE saw.
    ///
    /// ```
    /// use windrow::Error;
    ///
    /// let messages = windrow::run_threads(2, |pe| {
    ///     let path = ["/dev/null", "/no/such/file"][pe.rank()];
    ///     let bytes = std::fs::read(path).map_err(|cause| Error::from(cause).context(path));
    ///     Ok(pe.world().agree(bytes).unwrap_err().to_string())
    /// })?;
    /// assert!(messages.iter().all(|message| message.starts_with("PE 1: /no/such/file: ")));
    /// # windrow::Result::Ok(())
    /// ```
    ///
    /// If a member is in another collective call of this team, that call returns the error, and all
    /// members can go on. That member need not call `agree` too; if its next call is `agree` with the
    /// same error, `agree` returns the error without communicating. To reach members that may be in a conveyor's session,
    /// a queue or another team, use a [query](crate::Pe::query).
    #[track_caller]
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        let (_caller, progress) = (self.enter_as("waits in agree"), &self.runtime.progress);
        if let Err(error) = &outcome {
            // The error has made the program drop unfinished work, so the query cannot go on.
            if let Some(query) = progress.query().filter(|_| progress.has_fault()) {
                query.cancel(error.clone(), false);
            } else if error.agreement.is_some() && error.agreement == self.agreement.get() {
                return outcome;
            }
        }
        self.offered.replace(outcome.as_ref().err().cloned());
        let root = self.first_with_error(outcome.is_err());
        self.offered.take();
        match root? {
            Some(root) => Err(self.broadcast_error(root, outcome.err())?),
            None => outcome,
        }
    }

    /// Collective: the lowest rank that has an error.
    pub(in crate::rma) fn first_with_error(&self, has_error: bool) -> Result<Option<usize>> {
        let mut root = [if has_error { self.rank() } else { self.size() }];
        let mut least = |own: &mut [u8], other: &[u8]| {
            if bytemuck::pod_read_unaligned::<usize>(other) < bytemuck::pod_read_unaligned(own) {
                own.copy_from_slice(other);
            }
        };
        self.fold(&Call::plain("waits in agree"), &mut root, &mut least)?;
        Ok(Some(root[0]).filter(|&root| root < self.size()))
    }

    /// Collective: the error that the member `root` has. Only that member keeps the error's source.
    pub(in crate::rma) fn broadcast_error(&self, root: usize, own: Option<Error>) -> Result<Error> {
        let own = own.filter(|_| self.rank() == root).map(|error| error.on(self.pe_of(root)));
        let bytes = self.collect(&own.as_ref().map(Error::encode).unwrap_or_default())?;
        Ok(own.unwrap_or_else(|| Error::decode(&bytes)))
    }

    /// Collective: the error for members that have found that they made different calls. That is the
    /// error of a member that is in [`Team::agree`], or else one that quotes the calls of two ranks.
    #[cold]
    pub(super) fn mismatch_error(&self, call: &Call<'_>, ranks: Mismatch) -> Result<Error> {
        static AGREEMENTS: AtomicU64 = AtomicU64::new(1);
        // The members have different callers, and the collectives below must match.
        let caller = self.caller.replace(Caller::default());
        scopeguard::defer!(self.caller.set(caller));
        let offered = self.offered.take();
        if let Some(root) = self.first_with_error(offered.is_some())? {
            let mut error = self.broadcast_error(root, offered)?;
            error.agreement = NonZero::new(AGREEMENTS.fetch_add(1, Ordering::Relaxed));
            self.agreement.set(error.agreement);
            return Ok(error);
        }
        let own = caller.describe(call);
        let quote = |rank: usize| {
            let text = self.collect(if self.rank() == rank { own.as_bytes() } else { &[] })?;
            Result::Ok(format!("PE {} {}", self.pe_of(rank), String::from_utf8_lossy(&text)))
        };
        let message = format!("PEs disagree: {}, but {}", quote(ranks[0])?, quote(ranks[1])?);
        Ok(Error::new(ErrorKind::Mismatch, message))
    }
}
