//! Shows how far a sweep is: a bar on a terminal, and a line for each job in a log.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::flags::leader;
use crate::harness::name;
use crate::results::{About, Point, Row};
use crate::text::plain;

/// The progress display. Dropping this value erases the bar.
pub struct Progress {
    bar: ProgressBar,
    start: Instant,
    planned: usize,
    /// The points that were stored before this process began.
    resumed: usize,
    /// The points that this process has added.
    done: usize,
}

impl Progress {
    pub fn start(about: &About, missing: usize) -> Self {
        let (planned, resumed) = (about.points.len(), about.points.len() - missing);
        let style = ProgressStyle::with_template("[{bar:20}] {pos}/{len} {wide_msg}");
        let bar = ProgressBar::new(planned as u64)
            .with_style(style.expect("the template is sound").progress_chars("=> "))
            .with_position(resumed as u64)
            .with_finish(ProgressFinish::AndClear);
        let progress = Self { bar, start: Instant::now(), planned, resumed, done: 0 };
        if cfg!(debug_assertions) {
            progress.say("warning: this is a debug build, so its rates mean little");
        }
        about.left_out.iter().for_each(|what| progress.say(&format!("left out: {what}")));
        if resumed > 0 {
            progress.say(&format!("resuming: {resumed} of {planned} points are stored"));
        }
        progress
    }

    fn say(&self, line: &str) {
        self.bar.suspend(|| _ = writeln!(io::stderr(), "{}", plain(line)));
    }

    pub fn begin(&self, points: &[Point]) {
        let stored = self.resumed + self.done;
        let each = self.start.elapsed().checked_div(self.done as u32);
        let left = each.map_or(String::new(), |each| {
            let seconds = (each * (self.planned - stored) as u32).as_secs() + 1;
            format!(", {} left", humantime::format_duration(Duration::from_secs(seconds)))
        });
        let message = format!("points{left}: {}", leader(points));
        if self.bar.is_hidden() {
            self.say(&format!("{stored}/{} {message}", self.planned));
        }
        self.bar.set_message(plain(&message));
    }

    pub fn end(&mut self, rows: &[Row]) {
        self.done += rows.len();
        self.bar.inc(rows.len() as u64);
        for same in rows.chunk_by(|one, other| one.error == other.error) {
            if let Some(error) = &same[0].error {
                let modes = Vec::from_iter(same.iter().map(|row| name(row.point.mode))).join(", ");
                self.say(&format!("failed: {} ({modes}): {error}", same[0].point));
            }
        }
    }
}
