//! The routines of shmemx.h.

mod comm_queue;
mod counters;
mod data_queue;
mod messages;
mod queue;
mod variables;

use std::borrow::Cow;
use std::ffi::{CStr, c_char};

use crate::fault::Name;

/// A string of the program's, which meets the terms of the call.
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    fn read(&self, name: Name) -> Cow<'_, str> {
        if self.0.is_null() {
            name.misuse("a string is NULL");
        }
        // SAFETY: the type's promise.
        unsafe { CStr::from_ptr(self.0) }.to_string_lossy()
    }
}
