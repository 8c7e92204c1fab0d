//! Shows a terminal what a long job is doing.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use windrow::{Pe, Result};

const TICK: Duration = Duration::from_millis(200);
/// A job that ends within this time shows no progress line.
const DELAY: Duration = Duration::from_secs(1);
const CLEAR: &str = "\x1b[K";

/// The progress line. Dropping this value erases the line.
pub struct Progress(Option<(Sender<String>, JoinHandle<()>)>);

impl Progress {
    pub fn start(pe: &Pe) -> Result<Self> {
        if pe.rank() != 0 || !io::stderr().is_terminal() {
            return Ok(Self(None));
        }
        let (monitor, (sender, stages)) = (pe.monitor().clone(), mpsc::channel());
        let mut sent = monitor.hop(0).open("queue.sent")?;
        let show = move || {
            let mut stage = String::new();
            loop {
                match stages.recv_timeout(TICK) {
                    Ok(next) => (stage, _) = (next, sent.reset()),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => {
                        return drop(io::stderr().write_all(CLEAR.as_bytes()));
                    }
                }
                let (time, millions) = (monitor.elapsed(), sent.read() as f64 / 1e6);
                let items = if millions > 0.0 {
                    format!("; PE 0 has sent {millions:.1} M items")
                } else {
                    String::new()
                };
                // The cursor stays at the start, so that any message takes the line's place.
                let line = format!("{CLEAR}{} s: {stage}{items}\r", time.as_secs());
                let _ = io::stderr().write_all(if time > DELAY { line.as_bytes() } else { &[] });
            }
        };
        // At the limit on threads, the job runs without the line.
        Ok(Self(thread::Builder::new().spawn(show).ok().map(|thread| (sender, thread))))
    }

    pub fn show(&self, stage: impl ToString) {
        self.0.iter().for_each(|(sender, _)| _ = sender.send(stage.to_string()));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}
