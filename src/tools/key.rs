//! The keys of control messages, interned so that comparing them is cheap.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use indexmap::IndexSet;

/// The names that are interned first. The constants of [`Key`] hold indices into this array.
const STANDARD: [&str; 8] = ["phase", "enter", "leave", "pcontrol", "off", "on", "flush", "level"];

/// Locks the table of interned names, which all PEs and jobs of the process share.
fn names() -> MutexGuard<'static, IndexSet<&'static str>> {
    static NAMES: LazyLock<Mutex<IndexSet<&str>>> = LazyLock::new(|| Mutex::new(STANDARD.into()));
    NAMES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The subject of a control message: a name within a namespace. Keys compare as integers.
///
/// ```
/// use windrow::tools::Key;
///
/// assert_eq!(Key::new("pcontrol", "flush"), Key::FLUSH);
/// assert_eq!(Key::new("solver", "residual").name(), "residual");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    namespace: usize,
    name: usize,
}

impl Key {
    /// `phase`, `enter`: a phase begins. The value is its name, as text.
    pub const ENTER: Self = Self { namespace: 0, name: 1 };
    /// `phase`, `leave`: the innermost phase ends.
    pub const LEAVE: Self = Self { namespace: 0, name: 2 };
    /// `pcontrol`, `off`: tools should stop recording.
    pub const OFF: Self = Self { namespace: 3, name: 4 };
    /// `pcontrol`, `on`: tools should record, as they do at the start.
    pub const ON: Self = Self { namespace: 3, name: 5 };
    /// `pcontrol`, `flush`: tools should bring their records up to date.
    pub const FLUSH: Self = Self { namespace: 3, name: 6 };
    /// `pcontrol`, `level`: the value is a level above 2. Each tool defines what that level means.
    pub const LEVEL: Self = Self { namespace: 3, name: 7 };

    /// Makes a key. This takes a lock, and a new name is never freed, so make each key once and
    /// reuse it.
    pub fn new(namespace: &str, name: &str) -> Self {
        let mut names = names();
        let [namespace, name] = [namespace, name].map(|text| {
            names.get_index_of(text).unwrap_or_else(|| names.insert_full(text.to_owned().leak()).0)
        });
        Self { namespace, name }
    }

    /// The key's namespace.
    pub fn namespace(self) -> &'static str {
        names()[self.namespace]
    }

    /// The key's name within its namespace.
    pub fn name(self) -> &'static str {
        names()[self.name]
    }
}
