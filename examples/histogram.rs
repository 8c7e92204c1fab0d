//! Counts random updates to a table that is spread over all PEs.
//!
//! Build it with `cargo build --release --examples --bins`, and start it with
//! `target/release/windrow run -n 4 target/release/examples/histogram`.

use windrow::Conveyor;

fn main() -> windrow::Result<()> {
    windrow::run(|pe| {
        let mut counts = vec![0_u64; 10_000];
        let (pes, cells) = (pe.size(), counts.len() * pe.size());
        let updates = (0..1_000_000).map(|step| {
            let cell = (step * 7919 + pe.rank() * 104_729) % cells;
            (cell % pes, cell / pes) // (destination, item)
        });
        Conveyor::new(pe.world())?.exchange(updates, |slots| {
            for &slot in slots {
                counts[slot] += 1;
            }
        })?;
        let total = pe.world().sum(counts.iter().sum::<u64>())?;
        if pe.rank() == 0 {
            println!("{total} updates on {pes} PEs");
        }
        Ok(())
    })
}
