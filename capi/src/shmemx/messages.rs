//! Messages from a C program to its tools: profiling levels, phases, and key-value pairs.

use std::ffi::{CStr, c_int};

use windrow::tools::{Key, Value};

use super::Text;
use crate::fault::Name;
use crate::job::Job;

/// Sends a message to the tools. `value` is computed only if a tool is loaded.
fn send(name: &'static CStr, key: Option<&Key>, value: impl FnOnce(Name) -> Value) {
    let name = Name::of(name);
    let (key, tools) =
        (key.unwrap_or_else(|| name.misuse("the key is NULL")), &Job::get(name).tools);
    if !tools.is_empty() {
        tools.send(*key, value(name));
    }
}

/// Profilers call this at any time, so outside a job it does nothing and is no misuse.
#[unsafe(no_mangle)]
extern "C" fn windrow_pcontrol(level: c_int) {
    Job::current().inspect(|job| job.tools.pcontrol(level));
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_phase_begin(phase: Text) {
    send(c"shmemx_phase_begin", Some(&Key::ENTER), |name| Value::Text(phase.read(name).into()));
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_phase_end() {
    send(c"shmemx_phase_end", Some(&Key::LEAVE), |_| Value::None);
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_control_key(namespace: Text, text: Text) -> Box<Key> {
    let name = Name::of(c"shmemx_control_key");
    Box::new(Key::new(&namespace.read(name), &text.read(name)))
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_control_send(key: Option<&Key>) {
    send(c"shmemx_control_send", key, |_| Value::None);
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_control_send_int(key: Option<&Key>, value: i64) {
    send(c"shmemx_control_send_int", key, |_| Value::Integer(value));
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_control_send_double(key: Option<&Key>, value: f64) {
    send(c"shmemx_control_send_double", key, |_| Value::Float(value));
}

#[unsafe(no_mangle)]
extern "C" fn shmemx_control_send_text(key: Option<&Key>, value: Text) {
    send(c"shmemx_control_send_text", key, |name| Value::Text(value.read(name).into()));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmemx_control_send_bytes(key: Option<&Key>, value: *const u8, bytes: usize) {
    // SAFETY: the caller passes `bytes` readable bytes at `value`, which are copied in this call.
    let value = unsafe { crate::slice(value, bytes) };
    send(c"shmemx_control_send_bytes", key, |_| Value::Bytes(value.into()));
}
