//! The negative codes of the conveyor interface, and when they end the job instead.

use std::ffi::{CStr, c_char, c_int};

use super::Conveyor;
use crate::fault::Name;

/// Each is minus its code.
#[derive(Clone, Copy)]
pub enum Misuse {
    State = 1,
    Null,
    Range,
    Rigid,
    Misfit,
    TooLarge,
    Zero,
    NoFunction,
}

const TEXTS: [&CStr; 9] = [
    c"no room, or no item yet",
    c"the conveyor's state does not allow this call",
    c"the conveyor is NULL",
    c"there is no such PE",
    c"the conveyor is not elastic",
    c"the next item has another size than the session's",
    c"the item is larger than the conveyor's bound",
    c"an item cannot have size zero",
    c"the function is NULL",
];

impl Misuse {
    pub fn code(self) -> c_int {
        -(self as c_int)
    }

    #[cold]
    fn end_job(self, name: Name) -> ! {
        name.misuse(TEXTS[self as usize].to_string_lossy())
    }
}

impl Conveyor {
    #[inline(always)]
    pub(super) fn made(conveyor: Option<&mut Self>, name: Name) -> &mut Self {
        conveyor.unwrap_or_else(|| Misuse::Null.end_job(name))
    }

    /// Programs take any code but zero for success, and so would lose items or loop for good. Only one
    /// that has asked for codes gets them.
    #[cold]
    pub(super) fn refuse(&self, name: Name, misuse: Misuse) -> c_int {
        if self.is_quiet { misuse.code() } else { misuse.end_job(name) }
    }
}

#[unsafe(no_mangle)]
extern "C" fn convey_error_string(_: *const Conveyor, code: c_int) -> *const c_char {
    let text = TEXTS.get(code.unsigned_abs() as usize).unwrap_or(&c"no such error");
    if code > 0 { c"no error" } else { text }.as_ptr()
}
