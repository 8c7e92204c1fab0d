//! The spill limit, which bounds a queue's backlogs and a pop queue's inbox.

use std::rc::Rc;

use crate::error::size;
use crate::rma::Runtime;
use crate::{Error, ErrorKind};

/// The limit on the bytes that a queue holds outside its buffers.
pub(crate) struct SpillLimit {
    pub runtime: Rc<Runtime>,
    /// The queue's name, for messages.
    pub queue: String,
    pub limit: usize,
}

impl SpillLimit {
    /// Ends the query, or else the job, if `bytes` is past the limit. `what` names the contents, for the message.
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
        self.runtime.pe_state.raise(Error::new(ErrorKind::Memory, message))
    }
}
