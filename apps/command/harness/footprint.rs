//! Estimates of the peak memory of the matrix and graph kernels, so that a size that cannot fit is
//! refused before any work.
//!
//! `tests/command/memory.rs` compares these estimates with what each kernel takes. If an estimate
//! is too low, as for a skewed input, the allocator still refuses the kernel, but later in the run.

use windrow::{Conveyor, Pe, Result, Settings};

/// Bytes for each row and for each entry, in the input, the modes and the check together.
#[derive(Clone, Copy, Default)]
pub struct Footprint(u32, u32);

/// Each kernel's footprint without its `direct` mode, and with that mode.
const FOOTPRINTS: &[(&str, Footprint, Footprint)] = &[
    ("toposort", Footprint(48, 26), Footprint(128, 23)),
    ("transpose", Footprint(16, 28), Footprint(16, 52)),
    ("permute", Footprint(30, 37), Footprint(30, 60)),
    ("randperm", Footprint(34, 0), Footprint(58, 0)),
    ("triangles", Footprint(50, 39), Footprint(50, 39)),
    ("sssp", Footprint(64, 33), Footprint(64, 33)),
    ("bfs", Footprint(84, 19), Footprint(84, 19)),
    ("components", Footprint(110, 44), Footprint(110, 44)),
    ("pagerank", Footprint(90, 19), Footprint(90, 19)),
    ("cdlp", Footprint(76, 52), Footprint(76, 52)),
    ("lcc", Footprint(112, 66), Footprint(112, 66)),
    ("kcore", Footprint(60, 26), Footprint(60, 26)),
    ("sort", Footprint(32, 0), Footprint(32, 0)),
    ("graph500", Footprint(100, 84), Footprint(100, 84)),
];

impl Footprint {
    /// Zero for a kernel whose input is not rows.
    pub fn of(kernel: &str, has_direct: bool) -> Self {
        let found = FOOTPRINTS.iter().find(|it| it.0 == kernel);
        found.map_or(Self::default(), |it| if has_direct { it.2 } else { it.1 })
    }

    /// Refuses a task with these totals of rows and entries, unless one PE's part fits a PE's share
    /// of memory.
    pub fn check(self, pe: &Pe, task: &str, rows: u64, entries: f64) -> Result<()> {
        let bytes = f64::from(self.0) * rows as f64 + f64::from(self.1) * entries;
        pe.check_memory(task, (bytes / pe.size() as f64) as u64)
    }
}

/// Collective: refuses a simulation whose conveyors cannot fit. Thousands of simulated PEs take long
/// to make their input, so the kernel's own conveyor would be refused late.
pub fn check_simulated_links(pe: &Pe, settings: &Settings) -> Result<()> {
    /// An upper bound on the memory of a link that has carried little traffic.
    const LINK_BYTES: u64 = 9 << 10;
    let links = Conveyor::<u64>::shape_in(settings, Default::default()).map_or(0, |it| it.links);
    // Only creating a conveyor gives a sure answer. That changes the simulator's schedule, so
    // create one only if the estimate does not fit.
    match pe.check_memory("", links as u64 * LINK_BYTES) {
        Ok(()) => Ok(()),
        Err(_) => Conveyor::<u64>::new(pe.world()).map(drop),
    }
}
