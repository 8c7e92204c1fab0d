//! Pushes and pulls. An item of a common size that finds its buffer in hand takes no other call.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use super::errors::Misuse;
use super::{Conveyor, FAIL, OK, PULLS, PUSHES, UNPULLS};
use crate::fault::Name;
use crate::job::Job;

/// Runs `$body` with `$size` as a constant if it is a common one, so that copies become moves. Zero
/// gives `false`.
macro_rules! with_size {
    ($value:expr, $size:ident => $body:expr) => {
        match $value {
            $size @ 8 => $body,
            $size @ 16 => $body,
            $size @ 24 => $body,
            $size @ 32 => $body,
            $size => $size > 0 && $body,
        }
    };
}

#[repr(C)]
struct Item {
    bytes: usize,
    data: *mut u8,
    from: i64,
}

impl Conveyor {
    /// Any push, with all its checks.
    #[inline(never)]
    pub(super) fn push(&mut self, name: Name, item: &[u8], pe: i64) -> c_int {
        let inside = Job::enter(name);
        if self.working().is_none() {
            return self.refuse(name, Misuse::State);
        } else if self.is_quiet && pe as usize >= inside.size {
            return Misuse::Range.code();
        }
        let (pe, engine) = (name.rank(pe, inside.size), self.engine.as_mut().expect("it is open"));
        let is_pushed = match (&mut self.elastic, self.replies) {
            (Some(elastic), _) if item.len() > elastic.bound.max(self.item_bytes) => {
                return self.refuse(name, Misuse::TooLarge);
            }
            (Some(elastic), _) => elastic.push(engine, pe, item),
            (None, Some(_)) => engine.push::<true>(pe, item),
            (None, None) => engine.push::<false>(pe, item),
        };
        self.counts[PUSHES] += i64::from(is_pushed);
        is_pushed.into()
    }

    /// Any pull, with all its checks. The item is a copy that lasts until the next. With `size`, one of
    /// another size stays where it is.
    #[inline(never)]
    fn pull(&mut self, name: Name, size: Option<usize>) -> Result<Item, c_int> {
        let _turn = Job::enter(name);
        let Some(engine) = self.engine.as_mut().filter(|_| self.item_bytes > 0) else {
            return Err(self.refuse(name, Misuse::State));
        };
        let (from, bytes) = match &mut self.elastic {
            Some(elastic) => {
                let (from, bytes) = elastic.peek(engine).ok_or(FAIL)?;
                if size.is_some_and(|size| size != bytes) {
                    return Err(Misuse::Misfit.code());
                }
                elastic.take(&mut self.held);
                (from, bytes)
            }
            None => {
                let (from, item) = engine.pull(self.item_bytes).ok_or(FAIL)?;
                self.held.keep(item);
                (from, item.len())
            }
        };
        self.counts[PULLS] += 1;
        Ok(Item { bytes, data: self.held.start(), from: from as i64 })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn convey_push(
    conveyor: Option<&mut Conveyor>,
    item: *const u8,
    pe: i64,
) -> c_int {
    let name = Name::of(c"convey_push");
    let conveyor = Conveyor::made(conveyor, name);
    // SAFETY: the terms of the call.
    let item = |size| unsafe { crate::slice(item, size) };
    if let Some(engine) = &mut conveyor.engine
        && with_size!(conveyor.plain_bytes, size => engine.write::<false>(pe as usize, item(size)))
    {
        conveyor.counts[PUSHES] += 1;
        return OK;
    }
    conveyor.push(name, item(conveyor.item_bytes), pe)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn convey_pull(
    conveyor: Option<&mut Conveyor>,
    item: *mut u8,
    from: *mut i64,
) -> c_int {
    let name = Name::of(c"convey_pull");
    let conveyor = Conveyor::made(conveyor, name);
    // SAFETY: the terms of the call.
    let give = |origin: i64, data: *const u8, bytes: usize| unsafe {
        item.copy_from_nonoverlapping(data, bytes);
        from.as_mut().into_iter().for_each(|from| *from = origin);
    };
    if let Some(engine) = &mut conveyor.engine
        && with_size!(conveyor.plain_bytes, size => {
            engine.read(size).map(|(origin, data)| give(origin as i64, data.as_ptr(), size)).is_some()
        })
    {
        conveyor.counts[PULLS] += 1;
        return OK;
    }
    let pulled = conveyor.pull(name, Some(conveyor.item_bytes));
    pulled.map(|it| give(it.from, it.data, it.bytes)).err().unwrap_or(OK)
}

/// The last item of a buffer is copied, as the buffer goes back at the next call.
#[unsafe(no_mangle)]
extern "C" fn convey_apull(conveyor: Option<&mut Conveyor>, from: Option<&mut i64>) -> *mut u8 {
    let name = Name::of(c"convey_apull");
    let conveyor = Conveyor::made(conveyor, name);
    let size = conveyor.plain_bytes;
    let in_hand =
        conveyor.engine.as_mut().filter(|_| size > 0).and_then(|engine| engine.read(size));
    let (origin, data) = match in_hand {
        Some((origin, data)) => {
            conveyor.counts[PULLS] += 1;
            (origin as i64, data.as_ptr().cast_mut())
        }
        None if conveyor.item_bytes == 0 => return null_mut(),
        None => match conveyor.pull(name, Some(conveyor.item_bytes)) {
            Ok(item) => (item.from, item.data),
            Err(_) => return null_mut(),
        },
    };
    from.into_iter().for_each(|from| *from = origin);
    data
}

#[unsafe(no_mangle)]
extern "C" fn convey_unpull(conveyor: Option<&mut Conveyor>) -> c_int {
    let name = Name::of(c"convey_unpull");
    let conveyor = Conveyor::made(conveyor, name);
    let is_back = match (&mut conveyor.elastic, &mut conveyor.engine) {
        (Some(elastic), _) if conveyor.item_bytes > 0 => elastic.unpull(),
        (None, Some(engine)) if conveyor.item_bytes > 0 => engine.unpull(),
        _ => return conveyor.refuse(name, Misuse::State),
    };
    conveyor.counts[UNPULLS] += i64::from(is_back);
    is_back.into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn convey_epush(
    conveyor: Option<&mut Conveyor>,
    bytes: usize,
    item: *const u8,
    pe: i64,
) -> c_int {
    let name = Name::of(c"convey_epush");
    match Conveyor::made(conveyor, name) {
        Conveyor { elastic: None, .. } => Misuse::Rigid.code(),
        // SAFETY: the terms of the call.
        conveyor => conveyor.push(name, unsafe { crate::slice(item, bytes) }, pe),
    }
}

#[unsafe(no_mangle)]
extern "C" fn convey_epull(
    conveyor: Option<&mut Conveyor>,
    result: &mut MaybeUninit<Item>,
) -> c_int {
    let name = Name::of(c"convey_epull");
    match Conveyor::made(conveyor, name) {
        Conveyor { elastic: None, .. } => Misuse::Rigid.code(),
        Conveyor { item_bytes: 0, .. } => FAIL,
        conveyor => conveyor.pull(name, None).map(|item| result.write(item)).err().unwrap_or(OK),
    }
}
