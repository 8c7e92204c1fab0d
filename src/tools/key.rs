//! Names of control messages, turned into integers once.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use indexmap::IndexSet;

/// The names that the constants of [`Key`] use, at their indices.
const STANDARD: [&str; 8] = ["phase", "enter", "leave", "pcontrol", "off", "on", "flush", "level"];

/// Names are no PE's state: they mean the same to every job of the process.
fn names() -> MutexGuard<'static, IndexSet<&'static str>> {
    static NAMES: LazyLock<Mutex<IndexSet<&str>>> = LazyLock::new(|| Mutex::new(STANDARD.into()));
    NAMES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a control message is about: a name in a namespace. Comparing two compares integers.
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
    /// `pcontrol`, `off`: tools are to record nothing.
    pub const OFF: Self = Self { namespace: 3, name: 4 };
    /// `pcontrol`, `on`: tools are to record, as they do at first.
    pub const ON: Self = Self { namespace: 3, name: 5 };
    /// `pcontrol`, `flush`: tools are to bring their records up to date.
    pub const FLUSH: Self = Self { namespace: 3, name: 6 };
    /// `pcontrol`, `level`: a level above 2, which is the value, and means what a tool says.
    pub const LEVEL: Self = Self { namespace: 3, name: 7 };

    /// Looks the texts up, and keeps any that is new for good. Make a key once, and keep it.
    pub fn new(namespace: &str, name: &str) -> Self {
        let mut names = names();
        let [namespace, name] = [namespace, name].map(|text| {
            names.get_index_of(text).unwrap_or_else(|| names.insert_full(text.to_owned().leak()).0)
        });
        Self { namespace, name }
    }

    /// Its namespace.
    pub fn namespace(self) -> &'static str {
        names()[self.namespace]
    }

    /// Its name there.
    pub fn name(self) -> &'static str {
        names()[self.name]
    }
}
