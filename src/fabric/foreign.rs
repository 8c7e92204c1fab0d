//! Loads C libraries at run time, and declares their types.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;

/// A shared library. It is never unloaded.
pub(super) struct Library(NonNull<c_void>);

impl Library {
    /// Loads the library from wherever the dynamic linker finds it, or gives the linker's reason.
    ///
    /// # Safety
    ///
    /// The library's initialisers are safe to run.
    pub unsafe fn open(name: &CStr, flags: i32) -> Result<Self, String> {
        // SAFETY: `name` is a C string, and the caller vouches for the initialisers. `dlerror`
        // returns null or a C string.
        unsafe {
            let handle = libc::dlopen(name.as_ptr(), libc::RTLD_NOW | flags);
            NonNull::new(handle).map(Self).ok_or_else(|| text(libc::dlerror()))
        }
    }

    /// The program, and all libraries that are loaded into its global scope.
    pub fn program() -> Self {
        // SAFETY: a null name loads nothing.
        let handle = unsafe { libc::dlopen(std::ptr::null(), libc::RTLD_NOW) };
        Self(NonNull::new(handle).expect("the program is loaded"))
    }

    /// A function of the library, in the given version if there is one.
    ///
    /// # Safety
    ///
    /// `F` is the type of a pointer to that function.
    pub unsafe fn function<F: Copy>(
        &self,
        name: &CStr,
        version: Option<&CStr>,
    ) -> Result<F, String> {
        const { assert!(size_of::<F>() == size_of::<*mut c_void>()) };
        // SAFETY: the handle is open, and the caller says that `F` is the function's pointer type.
        unsafe {
            let address = match version {
                Some(version) => libc::dlvsym(self.0.as_ptr(), name.as_ptr(), version.as_ptr()),
                None => libc::dlsym(self.0.as_ptr(), name.as_ptr()),
            };
            let found = (!address.is_null()).then(|| std::mem::transmute_copy(&address));
            found.ok_or_else(|| text(libc::dlerror()))
        }
    }
}

/// Copies a C string. Null gives an empty string.
///
/// # Safety
///
/// `string` is null, or points to readable bytes that end in a NUL.
pub(super) unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: `string` is not null, so the caller says that it ends in a NUL.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}

/// Declares C constants and structs under their C names, and lists them for a test against the C
/// headers.
///
/// A `#[whole]` struct has all its fields. A `#[prefix]` struct is only ever pointed to, and leaves
/// out the fields after the last one that Windrow uses.
macro_rules! c_declarations {
    (
        $(const $constant:ident: $kind:ty = $value:expr;)*
        $(#[$extent:ident] struct $name:ident { $($field:ident $(as $c_field:literal)?: $type:ty),* $(,)? })*
    ) => {
        $(pub const $constant: $kind = $value;)*
        $(#[repr(C)] pub struct $name { $(pub $field: $type),* })*

        /// C expressions, and the values that they must have.
        #[cfg(test)]
        pub fn claims() -> Vec<(String, u64)> {
            let mut claims = vec![$((stringify!($constant).into(), $constant as u64)),*];
            $(
                let name = concat!("struct ", stringify!($name));
                if stringify!($extent) == "whole" {
                    claims.push((format!("sizeof({name})"), size_of::<$name>() as u64));
                }
                $(
                    let field = [$($c_field,)? stringify!($field)][0];
                    let offset = std::mem::offset_of!($name, $field);
                    claims.push((format!("offsetof({name}, {field})"), offset as u64));
                    claims.push((format!("sizeof((({name} *)0)->{field})"), size_of::<$type>() as u64));
                )*
            )*
            claims
        }
    };
}
pub(super) use c_declarations;

/// Has the C compiler check each claim against the headers. If the headers are missing, the check
/// is skipped, or fails under CI.
#[cfg(test)]
pub(super) fn check_claims(headers: &[&str], flags: &[String], claims: Vec<(String, u64)>) {
    use std::io::Write;
    let compile = |source: String| {
        let mut file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
        file.write_all(source.as_bytes()).unwrap();
        std::process::Command::new("cc").arg("-fsyntax-only").args(flags).arg(file.path()).output()
    };
    let includes = String::from_iter(
        ["stddef.h"].iter().chain(headers).map(|it| format!("#include <{it}>\n")),
    );
    if !compile(includes.clone()).is_ok_and(|output| output.status.success()) {
        assert!(std::env::var_os("CI").is_none(), "{headers:?} are missing");
        let notice = format!("skipped: {} is missing\n", headers[0]);
        return std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    let checks = claims
        .iter()
        .map(|(it, value)| format!("_Static_assert(({it}) == {value}ULL, \"{it}\");\n"));
    let output = compile(includes + &String::from_iter(checks)).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
