//! The table that defines every performance variable.

use std::fmt;

use super::watermark::Watermark;
use super::{ContextCounts, HopCounts, Kind, PeCounts, TeamCounts};

/// How a variable's value changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Class {
    /// Counts events.
    Counter,
    /// Adds up amounts, such as bytes or nanoseconds.
    Total,
    /// Holds the code of a state.
    State,
    /// Rises and falls.
    Level,
    /// Holds the highest value that a level has had.
    Peak,
}

/// The topic of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Category {
    /// Memory and other limited resources.
    Resource,
    /// Operations and items.
    Communication,
    /// Where the time goes.
    Runtime,
}

/// The kind of object that a variable is bound to. A PE's monitor also gives the sum over all of
/// the PE's teams, contexts or queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binding {
    /// The PE.
    Pe,
    /// Each team.
    Team,
    /// Each context.
    Context,
    /// Each hop of each queue or conveyor.
    Queue,
}

/// The states of the variable `activity`. Cast a state to an integer to get its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// The PE's thread is running the program, or sorting or handlers that the program called.
    Running = 0,
    /// The thread is blocked until a peer acts.
    Waiting = 1,
    /// The thread is polling the network or forwarding buffers.
    Progress = 2,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Accessor {
    Pe(fn(&PeCounts) -> u64),
    Peak(fn(&PeCounts) -> &Watermark),
    Team(fn(&TeamCounts) -> u64),
    Context(fn(&ContextCounts, usize) -> u64, Kind),
    Queue(fn(&HopCounts) -> u64),
}

/// One row of the table of performance variables.
///
/// ```
/// use windrow::tools::{Binding, Variable};
///
/// let mut of_teams = Variable::table().iter().filter(|it| it.binding == Binding::Team);
/// assert!(of_teams.any(|it| it.name == "team.steps"));
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Variable {
    /// The name to pass to [`Monitor::open`](super::Monitor::open).
    pub name: &'static str,
    /// What the variable measures.
    pub description: &'static str,
    /// The unit of the value.
    pub unit: &'static str,
    /// How the value changes.
    pub class: Class,
    /// The variable's topic.
    pub category: Category,
    /// The kind of object that the variable is bound to.
    pub binding: Binding,
    pub(super) accessor: Accessor,
}

impl Variable {
    /// All the performance variables.
    pub fn table() -> &'static [Self] {
        TABLE
    }

    pub(super) fn is_cumulative(&self) -> bool {
        matches!(self.class, Class::Counter | Class::Total)
    }

    /// Whether counting reads the clock, and so begins only when the variable is first opened.
    pub(super) fn times_handlers(&self) -> bool {
        self.name == "time.handlers"
    }

    /// Whether the variable is counted only with the setting `count-bytes`.
    pub(super) fn is_opt_in(&self) -> bool {
        (self.binding, self.unit) == (Binding::Context, "bytes")
    }
}

/// Prints the name, unit, class, category, binding and description, separated by ` | `.
impl fmt::Display for Variable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, unit, class, category, binding, description, .. } = self;
        let facts = format!("{class:?} | {category:?} | {binding:?}")
            .to_lowercase()
            .replace("| pe", "| PE");
        write!(out, "{name} | {unit} | {facts} | {description}")
    }
}

/// Operations that were called but are not yet posted. `issued` is read before the count of calls,
/// which it trails, so that a concurrent update cannot make the difference negative.
fn pending(counts: &ContextCounts, kind: usize) -> u64 {
    let issued = counts.issued[kind].get();
    counts.sum(|calls| &calls.off_node[kind]).saturating_sub(issued)
}

fn issued(counts: &ContextCounts, kind: usize) -> u64 {
    counts.sum(|calls| &calls.on_node[kind]) + counts.issued[kind].get()
}

fn completed(counts: &ContextCounts, kind: usize) -> u64 {
    counts.sum(|calls| &calls.on_node[kind]) + counts.completed[kind].get()
}

fn bytes(counts: &ContextCounts, kind: usize) -> u64 {
    counts.sum(|calls| &calls.bytes[kind])
}

macro_rules! table {
    (
        operations: $($plural:literal $kind:ident),*;
        $($name:literal, $unit:literal, $class:ident, $category:ident, $binding:ident.$field:ident, $text:literal;)*
    ) => {
        &[
            $(
                table!(@ $plural $kind pending, "operations", Level, " that are not yet posted to the fabric"),
                table!(@ $plural $kind issued, "operations", Counter, " that were posted to the fabric"),
                table!(@ $plural $kind completed, "operations", Counter, " that have taken effect at their targets"),
                table!(@ $plural $kind bytes, "bytes", Total, ", in bytes of data; counted only with `--count-bytes on`"),
            )*
            $(Variable {
                name: $name,
                description: $text,
                unit: $unit,
                class: Class::$class,
                category: Category::$category,
                binding: Binding::$binding,
                accessor: table!(@accessor $class $binding.$field),
            },)*
        ]
    };
    (@accessor Peak Pe.$field:ident) => { Accessor::Peak(|counts| &counts.$field) };
    (@accessor $class:ident $binding:ident.$field:ident) => {
        Accessor::$binding(|counts| counts.$field.get())
    };
    (@ $plural:literal $kind:ident $read:ident, $unit:literal, $class:ident, $text:literal) => {
        Variable {
            name: concat!($plural, ".", stringify!($read)),
            description: concat!("The program's ", $plural, $text),
            unit: $unit,
            class: Class::$class,
            category: Category::Communication,
            binding: Binding::Context,
            accessor: Accessor::Context($read, Kind::$kind),
        }
    };
}

const TABLE: &[Variable] = table! {
    operations: "puts" Put, "gets" Get, "atomics" Atomic;
    "queue.sent", "items", Counter, Communication, Queue.sent, "Items in the buffers that were sent";
    "queue.received", "items", Counter, Communication, Queue.received, "Items in the buffers that were taken in";
    "queue.buffers", "buffers", Counter, Communication, Queue.buffers, "Buffers that were sent";
    "queue.fill", "bytes", Total, Communication, Queue.fill, "Bytes of items and their routing tags in the buffers that were sent";
    "queue.room", "bytes", Total, Communication, Queue.room, "Capacity of the buffers that were sent";
    "queue.stalls", "stalls", Counter, Communication, Queue.stalls, "Times that an item found no free buffer on its link";
    "queue.spill", "bytes", Level, Communication, Queue.spill, "Ops that wait outside the buffers for room";
    "queue.spilled", "bytes", Total, Communication, Queue.spilled, "All ops that have ever waited outside the buffers";
    "team.steps", "steps", Counter, Communication, Team.steps, "Steps of collectives; a barrier or a short reduction is one step";
    "team.bytes", "bytes", Total, Communication, Team.bytes, "Data that this PE contributed to collectives";
    "heap.used", "bytes", Level, Resource, Pe.heap, "Live symmetric arrays, each rounded up to a multiple of 128 bytes";
    "heap.peak", "bytes", Level, Resource, Pe.heap_peak, "The highest value of heap.used";
    "heap.allocations", "arrays", Counter, Resource, Pe.allocations, "Symmetric arrays that were allocated, or moved by a resize";
    "heap.frees", "arrays", Counter, Resource, Pe.frees, "Symmetric arrays that were dropped, or moved by a resize";
    "arena.used", "bytes", Level, Resource, Pe.arena, "Buffers reserved for conveyors, queues and teams";
    "teams", "teams", Level, Resource, Pe.teams, "Teams that exist, including the world";
    "contexts", "contexts", Level, Resource, Pe.contexts, "Contexts that exist, including the default context";
    "resources.open", "resources", Level, Resource, Pe.resources, "Open network endpoints; a job within one node has none";
    "resources.sharing", "contexts", Level, Resource, Pe.sharing, "The most contexts that share one endpoint";
    "time.waiting", "nanoseconds", Total, Runtime, Pe.waiting, "Time that the PE's thread was blocked on a peer";
    "time.progress", "nanoseconds", Total, Runtime, Pe.progress, "Time that the PE's thread spent polling the network and forwarding buffers";
    "activity", "code", State, Runtime, Pe.activity, "What the PE's thread is doing now: 0 running, 1 waiting, 2 progress";
    "time.handlers", "nanoseconds", Total, Runtime, Queue.handlers, "Time in the handlers of ops and replies, since this variable was first opened";
    "queue.spill_peak", "bytes", Peak, Resource, Pe.spill_peak, "The most that one queue has held against its spill limit: queue.spill, or items not yet popped";
};
