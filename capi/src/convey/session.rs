//! Begins, advances, resets and frees a conveyor, and reports its statistics.

use std::ffi::{c_int, c_void};

use windrow::conveyor::State;
use windrow::raw::{ItemLayout, Untyped};
use windrow::rma::Team;
use windrow::{ErrorKind, Result};

use super::elastic::Elastic;
use super::errors::Misuse;
use super::inline::InlineState;
use super::{ADVANCES, BEGINS, BYTES, COMMS, Conveyor, FAIL, OK, PUSHES, SYNCS};
use crate::fault::Name;
use crate::job::{self, Job};

/// The buffer size to use when even the smallest conveyor would exceed the program's `max_bytes`.
const LEAST_BUFFER_BYTES: usize = 256;

impl Conveyor {
    fn make_engine(&self, world: &'static Team, layout: ItemLayout) -> Result<Untyped<'static>> {
        if self.max_bytes == usize::MAX {
            return Untyped::new(world, self.options, layout);
        }
        // A larger budget is used only if nothing fits the default of 16 MiB.
        let within = |budget| Untyped::new(world, self.options.memory_budget(budget), layout);
        match within(self.max_bytes.min(16 << 20)).or_else(|_| within(self.max_bytes)) {
            Err(error) if error.kind() == ErrorKind::Setting => {
                Untyped::new(world, self.options.buffer_bytes(LEAST_BUFFER_BYTES), layout)
            }
            outcome => outcome,
        }
    }

    pub(super) fn begin(&mut self, name: Name, item_bytes: usize, layout: ItemLayout) -> c_int {
        let locked = Job::lock(name);
        if self.item_bytes > 0 {
            return self.refuse(name, Misuse::State);
        } else if item_bytes == 0 {
            return self.refuse(name, Misuse::Zero);
        }
        let engine = match self.engine.take_if(|engine| engine.suits(layout)) {
            Some(engine) => engine,
            None => {
                (self.counts, self.engine) = (self.totals(), None);
                name.check(self.make_engine(locked.pe().world(), layout))
            }
        };
        locked.context().quiet();
        let engine = self.engine.insert(engine);
        name.check(engine.begin(layout));
        if layout.is_plain() {
            self.inline = InlineState::new(item_bytes, engine.lanes());
        }
        self.item_bytes = item_bytes;
        self.counts[BEGINS] += 1;
        OK
    }

    /// Checks the state and calls `advance`, which is told whether the program is done pushing, and
    /// returns whether the session goes on.
    pub(super) fn advance(
        &mut self,
        name: Name,
        done: bool,
        advance: impl FnOnce(&mut Self, bool) -> bool,
    ) -> c_int {
        let _guard = Job::lock(name);
        if self.open().is_none() {
            return self.refuse(name, Misuse::State);
        }
        let done = done || self.working().is_none();
        self.sync_inline_pulls();
        self.counts[ADVANCES] += 1;
        advance(self, done).into()
    }

    /// Collective: makes the conveyor dormant.
    pub(super) fn reset(&mut self, name: Name) -> c_int {
        let locked = Job::lock(name);
        let has_item = self.elastic.as_ref().is_some_and(|elastic| elastic.is_pending);
        let Some(engine) = self.open() else { return OK };
        if engine.state() != State::Complete || has_item {
            return self.refuse(name, Misuse::State);
        }
        (self.item_bytes, self.inline, self.counts_at_reset) =
            (0, InlineState::EMPTY, self.totals());
        locked.context().quiet();
        name.check(locked.pe().world().sync());
        OK
    }

    /// Collective: resets and frees a conveyor.
    ///
    /// # Safety
    ///
    /// `conveyor` is null, or came from a constructor and has not been freed. No other thread is
    /// using the conveyor.
    pub(super) unsafe fn free(name: Name, conveyor: *mut Self) -> c_int {
        // SAFETY: a non-null `conveyor` points to a live conveyor that no other thread is using.
        let Some(this) = unsafe { conveyor.as_mut() }.filter(|_| !job::is_exiting()) else {
            return OK;
        };
        let (_guard, status) = (Job::lock(name), this.reset(name));
        if status == OK {
            // SAFETY: a constructor made the pointer from a `Box`, which has not been freed.
            drop(unsafe { Box::from_raw(conveyor) });
        }
        status
    }

    /// The statistics since the conveyor was made: `counts`, plus the current engine's counts.
    fn totals(&self) -> [i64; 8] {
        let (mut totals, sent) =
            (self.counts, self.engine.as_ref().map(Untyped::statistics).unwrap_or_default());
        totals[PUSHES] += if self.elastic.is_none() { sent.pushed as i64 } else { 0 };
        totals[COMMS] += sent.buffers as i64;
        totals[BYTES] += sent.bytes as i64;
        totals
    }
}

#[unsafe(no_mangle)]
extern "C" fn convey_begin(
    conveyor: Option<&mut Conveyor>,
    item_bytes: usize,
    _align: usize,
) -> c_int {
    let Some(conveyor) = conveyor else { return Misuse::Null.code() };
    let layout = if conveyor.elastic.is_some() {
        ItemLayout::ELASTIC
    } else {
        ItemLayout::fixed(item_bytes, 0)
    };
    let status = conveyor.begin(Name::of(c"convey_begin"), item_bytes, layout);
    conveyor
        .elastic
        .iter_mut()
        .filter(|_| status == OK)
        .for_each(|it| *it = Elastic::new(it.bound));
    status
}

#[unsafe(no_mangle)]
extern "C" fn convey_advance(conveyor: Option<&mut Conveyor>, done: bool) -> c_int {
    let name = Name::of(c"convey_advance");
    Conveyor::non_null(conveyor, name).advance(
        name,
        done,
        |Conveyor { engine, elastic, .. }, done| {
            let engine = engine.as_mut().expect("it is open");
            match elastic {
                Some(elastic) => elastic.advance(engine, done),
                None => engine.advance(done),
            }
        },
    )
}

#[unsafe(no_mangle)]
extern "C" fn convey_reset(conveyor: Option<&mut Conveyor>) -> c_int {
    conveyor.map_or(Misuse::Null.code(), |conveyor| conveyor.reset(Name::of(c"convey_reset")))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn convey_free(conveyor: *mut Conveyor) -> c_int {
    // SAFETY: convey.h requires a null pointer, or a conveyor that has not been freed.
    unsafe { Conveyor::free(Name::of(c"convey_free"), conveyor) }
}

#[unsafe(no_mangle)]
extern "C" fn convey_set_codec(
    conveyor: Option<&Conveyor>,
    _: *const c_void,
    _: *mut c_void,
) -> c_int {
    conveyor.map_or(Misuse::Null.code(), |it| {
        if it.item_bytes > 0 { Misuse::State.code() } else { FAIL }
    })
}

#[unsafe(no_mangle)]
extern "C" fn convey_item_size(conveyor: Option<&Conveyor>) -> usize {
    conveyor.map_or(0, |conveyor| conveyor.item_bytes)
}

#[unsafe(no_mangle)]
extern "C" fn convey_features(conveyor: Option<&Conveyor>) -> u64 {
    conveyor.map_or(0, |it| u64::from(it.elastic.is_some()) | u64::from(it.is_steady) << 1)
}

#[unsafe(no_mangle)]
extern "C" fn convey_statistic(conveyor: Option<&Conveyor>, which: c_int) -> i64 {
    let Some(conveyor) = conveyor else { return 0 };
    let (_guard, index) = (Job::lock(Name::of(c"convey_statistic")), which as usize % 8);
    match which {
        _ if index == SYNCS => -1,
        0..8 => conveyor.totals()[index] - conveyor.counts_at_reset[index],
        8..16 => conveyor.totals()[index],
        _ => -1,
    }
}
