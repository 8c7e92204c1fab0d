//! Pushes and pulls. The inline functions of convey.h call these only when they cannot do the work.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use super::errors::Misuse;
use super::{Conveyor, FAIL, OK, PULLS, PUSHES, UNPULLS};
use crate::fault::Name;
use crate::job::Job;

/// `convey_item_t`.
#[repr(C)]
struct Item {
    bytes: usize,
    data: *mut u8,
    from: i64,
}

impl Conveyor {
    /// The slow path of every kind of push, with all the checks.
    #[inline(never)]
    pub(super) fn push(&mut self, name: Name, item: &[u8], pe: i64) -> c_int {
        let locked = Job::lock(name);
        if self.working().is_none() {
            return self.refuse(name, Misuse::State);
        } else if self.is_quiet && pe as usize >= locked.size {
            return Misuse::Range.code();
        }
        let (pe, engine) = (name.rank(pe, locked.size), self.engine.as_mut().expect("it is open"));
        let is_pushed = match (&mut self.elastic, self.replies) {
            (Some(elastic), _) if item.len() > elastic.bound.max(self.item_bytes) => {
                return self.refuse(name, Misuse::TooLarge);
            }
            (Some(elastic), _) => elastic.push(engine, pe, item),
            (None, Some(_)) => engine.push::<true>(pe, item),
            (None, None) => engine.push::<false>(pe, item),
        };
        // Elastic pushes count at once. Other pushes may be inline, so the engine counts them.
        self.counts[PUSHES] += i64::from(is_pushed && self.elastic.is_some());
        is_pushed.into()
    }

    /// The slow path of every kind of pull, with all the checks. The result points to a copy, which
    /// lasts until the next pull. If `size` is given, an item of another size is not pulled.
    #[inline(never)]
    fn pull(&mut self, name: Name, size: Option<usize>) -> Result<Item, c_int> {
        let _guard = Job::lock(name);
        self.sync_inline_pulls();
        let Some(engine) = self.engine.as_mut().filter(|_| self.item_bytes > 0) else {
            return Err(self.refuse(name, Misuse::State));
        };
        let (from, bytes) = match &mut self.elastic {
            Some(elastic) => {
                let (from, bytes) = elastic.peek(engine).ok_or(FAIL)?;
                if size.is_some_and(|size| size != bytes) {
                    return Err(Misuse::WrongSize.code());
                }
                elastic.take(&mut self.held);
                (from, bytes)
            }
            None => {
                let (items, origins, from) = engine.peek().ok_or(FAIL)?;
                self.held.copy_from(&items[..self.item_bytes]);
                let from = self.inline.expose(items, origins, from);
                engine.skip(1);
                (from, self.item_bytes)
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
    let conveyor = Conveyor::non_null(conveyor, name);
    // SAFETY: convey.h requires `item` to point to an item of the session's size.
    let item = unsafe { crate::slice(item, conveyor.item_bytes) };
    if let (1.., Some(engine)) = (conveyor.inline.item_bytes(), &mut conveyor.engine)
        && match item.first_chunk::<8>() {
            // With a constant size, the copy compiles to one move.
            Some(word) if item.len() == 8 => engine.write::<false>(pe as usize, word),
            _ => engine.write::<false>(pe as usize, item),
        }
    {
        return OK;
    }
    conveyor.push(name, item, pe)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn convey_pull(
    conveyor: Option<&mut Conveyor>,
    item: *mut u8,
    from: *mut i64,
) -> c_int {
    let name = Name::of(c"convey_pull");
    let conveyor = Conveyor::non_null(conveyor, name);
    // SAFETY: convey.h requires `item` to have room for an item of the session's size, which is the
    // size of `pulled`, and `from` to be null or valid for a write.
    let give = |pulled: Item| unsafe {
        item.copy_from_nonoverlapping(pulled.data, pulled.bytes);
        from.as_mut().into_iter().for_each(|from| *from = pulled.from);
    };
    conveyor.pull(name, Some(conveyor.item_bytes)).map(give).err().unwrap_or(OK)
}

#[unsafe(no_mangle)]
extern "C" fn convey_apull(conveyor: Option<&mut Conveyor>, from: Option<&mut i64>) -> *mut u8 {
    let name = Name::of(c"convey_apull");
    let conveyor = Conveyor::non_null(conveyor, name);
    let pulled = (conveyor.item_bytes > 0).then(|| conveyor.pull(name, Some(conveyor.item_bytes)));
    let Some(Ok(pulled)) = pulled else { return null_mut() };
    from.into_iter().for_each(|from| *from = pulled.from);
    pulled.data
}

#[unsafe(no_mangle)]
extern "C" fn convey_unpull(conveyor: Option<&mut Conveyor>) -> c_int {
    let name = Name::of(c"convey_unpull");
    let conveyor = Conveyor::non_null(conveyor, name);
    conveyor.sync_inline_pulls();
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
    match Conveyor::non_null(conveyor, name) {
        Conveyor { elastic: None, .. } => Misuse::NotElastic.code(),
        // SAFETY: convey.h requires `item` to point to `bytes` readable bytes.
        conveyor => conveyor.push(name, unsafe { crate::slice(item, bytes) }, pe),
    }
}

#[unsafe(no_mangle)]
extern "C" fn convey_epull(
    conveyor: Option<&mut Conveyor>,
    result: &mut MaybeUninit<Item>,
) -> c_int {
    let name = Name::of(c"convey_epull");
    match Conveyor::non_null(conveyor, name) {
        Conveyor { elastic: None, .. } => Misuse::NotElastic.code(),
        Conveyor { item_bytes: 0, .. } => FAIL,
        conveyor => conveyor.pull(name, None).map(|item| result.write(item)).err().unwrap_or(OK),
    }
}
