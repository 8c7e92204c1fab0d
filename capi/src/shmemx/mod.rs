//! The routines of shmemx.h: queues, performance and control variables, and messages to tools.

mod comm_queue;
mod counters;
mod data_queue;
mod messages;
mod queue;
mod variables;

use std::borrow::Cow;
use std::ffi::{CStr, c_char};

use crate::fault::Name;

/// A `const char *` argument. Only C makes these: it is null, or points to a NUL-terminated string
/// that stays unchanged until the routine returns.
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    /// Ends the job if the pointer is null.
    fn read(&self, name: Name) -> Cow<'_, str> {
        if self.0.is_null() {
            name.misuse("a string is NULL");
        }
        // SAFETY: the pointer is not null, so the C caller has passed a NUL-terminated string that
        // outlives this argument.
        unsafe { CStr::from_ptr(self.0) }.to_string_lossy()
    }
}
