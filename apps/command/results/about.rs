//! sweep.json: what a sweep was asked, what it planned, and where and when it began.

use std::fs;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Point;
use super::asked::Asked;
use crate::harness::{FORMAT, host};

/// The format of a sweep that has packed points. A reader of format 1 would take those for unpacked points.
pub(super) const PACKED_FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct About {
    pub format: u32,
    pub label: Option<String>,
    /// Windrow's version.
    pub version: String,
    /// The sweep's command line, quoted for a shell.
    pub command: String,
    pub started: String,
    pub machine: Machine,
    pub asked: Asked,
    pub left_out: Vec<String>,
    pub points: Vec<Point>,
}

/// The machine that runs the sweep itself. A launcher may run the jobs on other machines.
#[derive(Serialize, Deserialize)]
pub struct Machine {
    pub host: String,
    pub processor: String,
    /// The number of cores that the sweep may use.
    pub cores: u64,
    pub memory_bytes: u64,
    pub system: String,
}

impl Machine {
    fn this() -> Self {
        let field = |file: &str, name: &str| {
            let text = fs::read_to_string(file).ok()?;
            let mut fields = text.lines().filter_map(|line| line.split_once(':'));
            Some(fields.find(|field| field.0.trim() == name)?.1.trim().to_owned())
        };
        let kibibytes = field("/proc/meminfo", "MemTotal")
            .and_then(|text| text.trim_end_matches(" kB").parse::<u64>().ok());
        let names = rustix::system::uname();
        let [release, architecture] =
            [names.release(), names.machine()].map(|it| it.to_string_lossy());
        Self {
            host: host(),
            processor: field("/proc/cpuinfo", "model name").unwrap_or(architecture.to_string()),
            cores: crate::run::cores() as u64,
            memory_bytes: kibibytes.unwrap_or(0) << 10,
            system: format!("Linux {release} on {architecture}"),
        }
    }
}

impl About {
    pub fn new(
        label: Option<String>,
        asked: Asked,
        points: Vec<Point>,
        left_out: Vec<String>,
    ) -> Self {
        let quote = |word: std::ffi::OsString| {
            let word = word.to_string_lossy();
            let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_,./=:".contains(it);
            match !word.is_empty() && word.chars().all(is_plain) {
                true => format!(" {word}"),
                false => format!(" {}", shlex::try_quote(&word).expect("an argument has no nul")),
            }
        };
        let build = if cfg!(debug_assertions) { " (debug build)" } else { "" };
        let packs = points.iter().any(|point| !point.packing.is_off());
        Self {
            format: if packs { PACKED_FORMAT } else { FORMAT },
            label,
            version: format!("{}{build}", env!("CARGO_PKG_VERSION")),
            command: format!(
                "windrow{}",
                String::from_iter(std::env::args_os().skip(1).map(quote))
            ),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            machine: Machine::this(),
            asked,
            left_out,
            points,
        }
    }

    /// The difference that keeps `new` from resuming this sweep, if there is one.
    pub fn mismatch(&self, new: &Self) -> Option<String> {
        let (old, here) = (&self.machine, &new.machine);
        // A restarted batch job may land on another host of the same kind, so ignore the host's
        // name.
        let is_moved = (&old.processor, old.cores) != (&here.processor, here.cores);
        let asked = Asked { file_hash: self.asked.file_hash.clone(), ..new.asked.clone() };
        if self.asked.settings != new.asked.settings {
            let settings = self.asked.settings.iter().map(|(name, it)| format!(" --{name} {it}"));
            let settings = Some(String::from_iter(settings)).filter(|it| !it.is_empty());
            let settings = settings.unwrap_or(" none".into());
            Some(format!("with other job options or variables (it had{settings})"))
        } else if self.asked.fi_provider != new.asked.fi_provider {
            Some("with another FI_PROVIDER".into())
        } else if self.asked.file == new.asked.file && !self.asked.has_input_of(&new.asked) {
            Some("of an input file that has since changed".into())
        } else if self.asked != asked || self.label != new.label {
            Some(format!("by another command ({})", self.command))
        } else if self.version != new.version {
            Some(format!("by Windrow {}, and this is {}", self.version, new.version))
        } else if is_moved && self.asked.launcher.is_none() {
            Some(format!("on another machine ({}; cores: {})", old.processor, old.cores))
        } else {
            None
        }
    }
}
