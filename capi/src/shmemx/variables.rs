//! The `shmemx_pvar_` and `shmemx_cvar_` routines: performance variables, and the job's settings.

use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::sync::LazyLock;

use windrow::Settings;
use windrow::tools::{Handle, Monitor, Variable};

use super::Text;
use super::queue::{CommOrData, Queue};
use crate::fault::Name;
use crate::job::{ContextHandle, Job, TeamHandle};

/// An output argument, which C may leave uninitialized.
type Out<'a, T> = &'a mut MaybeUninit<T>;

fn strings<const N: usize>(texts: [&str; N]) -> [CString; N] {
    texts.map(|text| CString::new(text).expect("the tables have no NUL"))
}

/// For each performance variable, the strings of its `shmemx_pvar_info_t`, in field order.
static PERFORMANCE: LazyLock<Vec<[CString; 6]>> = LazyLock::new(|| {
    let describe = |it: &Variable| {
        let [class, category, binding] =
            [format!("{:?}", it.class), format!("{:?}", it.category), format!("{:?}", it.binding)]
                .map(|word| if word == "Pe" { "PE".into() } else { word.to_lowercase() });
        strings([it.name, it.description, it.unit, &class, &category, &binding])
    };
    Variable::table().iter().map(describe).collect()
});

/// For each setting, the strings of its `shmemx_cvar_info_t`, in field order.
static CONTROL: LazyLock<Vec<[CString; 4]>> = LazyLock::new(|| {
    Settings::table().iter().map(|it| strings([it.name, it.help, it.variable, it.values])).collect()
});

#[unsafe(no_mangle)]
extern "C" fn shmemx_pvar_get_num() -> c_int {
    Variable::table().len() as c_int
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_pvar_get_info(index: c_int, info: Out<[*const c_char; 6]>) -> c_int {
    let texts = PERFORMANCE.get(index as usize);
    texts.map(|texts| info.write(texts.each_ref().map(|text| text.as_ptr()))).is_none().into()
}

/// Opens a variable of `monitor`. If there is no such variable, writes null and returns 1.
fn open(name: Name, monitor: &Monitor, variable: Text, handle: Out<Option<Box<Handle>>>) -> c_int {
    handle.write(monitor.open(&variable.read(name)).ok().map(Box::new)).is_none().into()
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_pvar_open(variable: Text, handle: Out<Option<Box<Handle>>>) -> c_int {
    let name = Name::of(c"shmemx_pvar_open");
    open(name, Job::lock(name).pe().monitor(), variable, handle)
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_pvar_open_ctx(
    context: ContextHandle,
    variable: Text,
    handle: Out<Option<Box<Handle>>>,
) -> c_int {
    let name = Name::of(c"shmemx_pvar_open_ctx");
    open(name, &context.get(name, Job::get(name)).monitor, variable, handle)
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_pvar_open_team(
    team: TeamHandle,
    variable: Text,
    handle: Out<Option<Box<Handle>>>,
) -> c_int {
    let name = Name::of(c"shmemx_pvar_open_team");
    open(name, Job::lock(name).team(name, team).monitor(), variable, handle)
}

/// A communication queue has no variables of its own: its ops count in the default context's.
#[unsafe(no_mangle)]
extern "C" fn shmemx_pvar_open_queue(
    queue: Option<&Queue>,
    variable: Text,
    handle: Out<Option<Box<Handle>>>,
) -> c_int {
    let name = Name::of(c"shmemx_pvar_open_queue");
    Queue::with(queue, name, |locked, _, kind| match kind {
        CommOrData::Comm(_) => open(name, locked.pe().context_monitor(), variable, handle),
        CommOrData::Data(data) => open(name, data.monitor(), variable, handle),
    })
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_pvar_read(handle: Option<&Handle>) -> u64 {
    handle.unwrap_or_else(|| Name::of(c"shmemx_pvar_read").misuse("the handle is NULL")).read()
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_pvar_reset(handle: Option<&mut Handle>) -> u64 {
    handle.unwrap_or_else(|| Name::of(c"shmemx_pvar_reset").misuse("the handle is NULL")).reset()
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_pvar_close(handle: Option<Box<Handle>>) {
    drop(handle);
}

/// `shmemx_cvar_info_t`.
#[repr(C)]
struct ControlInfo {
    texts: [*const c_char; 4],
    is_writable: c_int,
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_cvar_get_num() -> c_int {
    Settings::table().len() as c_int
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_cvar_get_info(index: c_int, info: Out<ControlInfo>) -> c_int {
    let Some(texts) = CONTROL.get(index as usize) else { return 1 };
    let is_writable = Settings::table()[index as usize].is_writable().into();
    info.write(ControlInfo { texts: texts.each_ref().map(|text| text.as_ptr()), is_writable });
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmemx_cvar_read(variable: Text, into: *mut u8, room: usize) -> c_int {
    let name = Name::of(c"shmemx_cvar_read");
    let variable = variable.read(name);
    let value = Job::lock(name).pe().setting(&variable).unwrap_or_default() + "\0";
    if value.len() > room || !Settings::table().iter().any(|setting| setting.name == variable) {
        return 1;
    }
    // SAFETY: the caller passes `room` writable bytes at `into`, and `value`, which is a fresh
    // string, was checked to be no longer.
    unsafe { into.copy_from_nonoverlapping(value.as_ptr(), value.len()) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_cvar_write(variable: Text, value: Text) -> c_int {
    let name = Name::of(c"shmemx_cvar_write");
    Job::lock(name).pe().set(&variable.read(name), value.read(name)).is_err().into()
}
