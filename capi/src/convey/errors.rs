//! The negative codes of the conveyor interface, and when they end the job instead.

use std::ffi::{CStr, c_char, c_int};

use super::Conveyor;
use crate::fault::Name;

/// A misuse. Its code is the negative of its discriminant.
#[derive(Clone, Copy)]
pub enum Misuse {
    State = 1,
    Null,
    Range,
    NotElastic,
    WrongSize,
    TooLarge,
    Zero,
    NoFunction,
}

/// Indexed by the negative of a code.
const TEXTS: [&CStr; 9] = [
    c"no room, or no item yet",
    c"the conveyor's state does not allow this call; a session is begin, pushes, advance until done, reset",
    c"the conveyor is NULL",
    c"there is no such PE",
    c"the conveyor is not elastic; make it with convey_new_elastic",
    c"the next item does not have the size given to convey_begin; use convey_epull",
    c"the item is larger than the conveyor's item_bound",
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
    /// Ends the job if the program passed a null conveyor.
    #[inline(always)]
    pub(super) fn non_null(conveyor: Option<&mut Self>, name: Name) -> &mut Self {
        conveyor.unwrap_or_else(|| Misuse::Null.end_job(name))
    }

    /// Returns the code of a misuse if the conveyor has `convey_opt_QUIET`, and otherwise ends the
    /// job. Most programs take any nonzero code for success, and would lose items or loop forever.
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
