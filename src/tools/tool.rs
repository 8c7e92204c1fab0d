//! The trait that tools implement, and what a tool is given at the start and the end of a job.

use std::cell::RefCell;
use std::io;

use super::{Done, Flow, Kind, Message, Monitor, Next, Operation, ToolFile};
use crate::{Result, Settings};

/// A tool: one layer of a PE's stack. Add a tool with [`Settings::with_tool`].
///
/// Any thread of the PE may call a tool, so keep its state behind atomics or locks. A panic in
/// [`operation`](Self::operation) ends the job. The [module](super#a-tool-of-your-own) has an
/// example.
pub trait Tool: Send + Sync + 'static {
    /// The kinds of operation to intercept. Called once, at the start. The tool adds no cost to
    /// other kinds.
    ///
    /// Intercepting any of puts, gets and atomics takes all three off their inlined fast path
    /// within a node.
    fn wants(&self) -> &[Kind] {
        &[]
    }

    /// Wraps an operation. `next.call()` performs it.
    fn operation<'a>(&self, _operation: &Operation<'_>, next: Next<'a>) -> Done<'a> {
        next.call()
    }

    /// Receives a control message.
    fn message(&self, _message: &Message) -> Flow {
        Flow::Pass
    }

    /// Called on every PE after the program has returned on all PEs, unless the job has failed. No
    /// operation is intercepted from then on.
    fn finish(&self, _job: &Finish<'_>) -> Result<()> {
        Ok(())
    }
}

/// What a tool is given when it starts.
#[derive(Debug)]
#[non_exhaustive]
pub struct Setup<'a> {
    /// This PE's rank.
    pub rank: usize,
    /// The number of PEs.
    pub size: usize,
    /// The PE's variables, and the job's clock.
    pub monitor: &'a Monitor,
    /// The job's settings.
    pub settings: &'a Settings,
    /// The name and extension of each file that this PE's tools have asked for so far.
    pub(super) files: &'a RefCell<Vec<[String; 2]>>,
}

impl Setup<'_> {
    /// Creates an output file in the tools' folder on PE 0, and returns `None` on other PEs.
    ///
    /// The second file of the same name is called `name-2.extension`. Fails if the file cannot be
    /// written.
    pub fn create(&self, name: &str, extension: &str) -> Result<Option<ToolFile>> {
        let (asked, mut files) = ([name, extension].map(String::from), self.files.borrow_mut());
        files.push(asked.clone());
        let count = files.iter().filter(|&file| *file == asked).count();
        let number = if count > 1 { format!("-{count}") } else { String::new() };
        let folder = self.settings.get("tools-dir").unwrap_or(".");
        let create = || ToolFile::create(folder.as_ref(), &format!("{name}{number}.{extension}"));
        (self.rank == 0).then(create).transpose()
    }
}

/// Receives one PE's rank and bytes.
type GatherSink<'a> = &'a mut dyn FnMut(usize, &[u8]) -> io::Result<()>;

/// Lets a tool collect the records of all PEs at the end of the job.
pub struct Finish<'a> {
    pub(crate) gather: &'a dyn Fn(&[u8], GatherSink<'_>) -> Result<()>,
}

opaque_debug!(Finish<'_>);

impl Finish<'_> {
    /// Collective: on PE 0, calls `take` with each PE's rank and `own` bytes, in order of rank. If
    /// `take` fails, every PE gets that error.
    pub fn gather(
        &self,
        own: &[u8],
        mut take: impl FnMut(usize, &[u8]) -> io::Result<()>,
    ) -> Result<()> {
        (self.gather)(own, &mut take)
    }
}
