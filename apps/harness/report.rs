//! Prints a kernel's figures, as a table or as JSON.

use std::io::{self, Write};

use serde_json::{Map, Value, json};
use windrow::{Error, ErrorKind, Pe, Result};

use super::{Mode, Work};

/// The version of the JSON fields.
const FORMAT: u32 = 1;

/// The runs of one mode.
pub struct Measurement {
    pub mode: Mode,
    work: Work,
    /// Whether the mode was given fewer items than were asked for.
    pub reduced: bool,
    pub hops: usize,
    /// What all PEs sent in buffers in the last run, if the mode has buffers.
    pub sent_bytes: Option<u64>,
    /// Of each timed run.
    pub seconds: Vec<f64>,
    /// The most that any check found wrong.
    pub wrong: u64,
    pub result: Vec<(&'static str, u64)>,
}

impl Measurement {
    pub fn new(mode: Mode, work: Work, reduced: bool) -> Self {
        Self {
            mode,
            work,
            reduced,
            hops: 1,
            sent_bytes: None,
            seconds: Vec::new(),
            wrong: 0,
            result: Vec::new(),
        }
    }

    fn rate(&self) -> f64 {
        self.work.items as f64 / self.median()
    }

    fn median(&self) -> f64 {
        let mut seconds = self.seconds.clone();
        seconds.sort_by(f64::total_cmp);
        f64::midpoint(seconds[(seconds.len() - 1) / 2], seconds[seconds.len() / 2])
    }
}

pub struct Report<'a> {
    pub pe: &'a Pe,
    pub kernel: &'a str,
    pub modes: Vec<Measurement>,
}

impl Report<'_> {
    pub fn verified(&self) -> Result<()> {
        let Some(failed) = self.modes.iter().find(|mode| mode.wrong > 0) else { return Ok(()) };
        let (kernel, mode, wrong) = (self.kernel, failed.mode.name(), failed.wrong);
        Err(Error::new(
            ErrorKind::Other,
            format!("{kernel} in {mode} mode got {wrong} values wrong"),
        ))
    }

    pub fn print(&self, json: bool) -> io::Result<()> {
        let mut out = io::stdout().lock();
        match json {
            true => self.modes.iter().try_for_each(|mode| writeln!(out, "{}", self.json(mode))),
            false => self.table(&mut out),
        }
    }

    fn json(&self, measurement: &Measurement) -> Value {
        let result = measurement.result.iter().map(|&(name, value)| (name.into(), value.into()));
        json!({
            "format": FORMAT,
            "kernel": self.kernel,
            "mode": measurement.mode.name(),
            "pes": self.pe.size(),
            "fabric": self.pe.fabric(),
            "provider": self.pe.provider(),
            "hops": measurement.hops,
            "items": measurement.work.items,
            "reduced": measurement.reduced,
            "item_bytes": measurement.work.item_bytes,
            "sent_bytes": measurement.sent_bytes,
            "seconds": measurement.median(),
            "items_per_second": measurement.rate(),
            "verified": measurement.wrong == 0,
            "result": Map::from_iter(result),
        })
    }

    fn table(&self, out: &mut impl Write) -> io::Result<()> {
        let full = self.modes.iter().find(|measurement| !measurement.reduced);
        let Work { items, item_bytes, .. } = full.expect("only one mode is ever reduced").work;
        let (kernel, pes, fabric) = (self.kernel, self.pe.size(), self.pe.fabric());
        let plural = if pes == 1 { "" } else { "s" };
        let provider = self.pe.provider().map(|name| format!(" ({name})")).unwrap_or_default();
        write!(out, "{kernel}: {items} items of {item_bytes} bytes ")?;
        writeln!(out, "on {pes} PE{plural} over {fabric}{provider}\n")?;
        writeln!(out, "mode      hops    seconds  M items/s   MB sent  verified  result")?;
        for measurement in &self.modes {
            let result = measurement.result.iter().map(|(name, value)| format!("{name} {value}"));
            writeln!(
                out,
                "{:8}  {:4}  {:9.6}  {:9.3}  {:>8}  {:8}  {}",
                measurement.mode.name(),
                measurement.hops,
                measurement.median(),
                measurement.rate() / 1e6,
                measurement
                    .sent_bytes
                    .map_or("-".into(), |bytes| format!("{:.1}", bytes as f64 / 1e6)),
                if measurement.wrong == 0 { "yes" } else { "NO" },
                Vec::from_iter(result).join(", "),
            )?;
        }
        let find = |mode| self.modes.iter().find(|measurement| measurement.mode == mode);
        if let (Some(conveyor), Some(direct), 1..) =
            (find(Mode::Conveyor), find(Mode::Direct), items)
        {
            let ratio = conveyor.rate() / direct.rate();
            writeln!(out, "\nconveyor runs at {ratio:.2}x the rate of direct")?;
            if direct.reduced {
                let items = direct.work.items;
                writeln!(out, "(direct was given only {items} items; alone, it gets them all)")?;
            } else if ratio < 1.0 && fabric == "shm" {
                writeln!(
                    out,
                    "(within one machine, plain loads and atomics can beat any aggregation)"
                )?;
            }
        }
        Ok(())
    }
}
