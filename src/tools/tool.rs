//! What a tool is, and what it is given at the start and at the end.

use std::cell::RefCell;
use std::fmt;
use std::io;

use super::{Done, Flow, Kind, Message, Monitor, Next, Operation, ToolFile};
use crate::{Result, Settings};

/// One layer of a PE's stack. [`Settings::with_tool`] adds one.
///
/// Any thread of the PE may call it, so it keeps its state behind atomics or locks. A panic while it
/// surrounds an operation ends the job. The [module](super#a-tool-of-your-own) has an example.
pub trait Tool: Send + Sync + 'static {
    /// The operations that it intercepts. It is asked once, and costs the others nothing.
    ///
    /// Asking for puts, gets or atomics takes all three off their inlined path within a node.
    fn wants(&self) -> &[Kind] {
        &[]
    }

    /// Surrounds an operation.
    fn operation<'a>(&self, _operation: &Operation<'_>, next: Next<'a>) -> Done<'a> {
        next.call()
    }

    /// Takes a control message.
    fn message(&self, _message: &Message) -> Flow {
        Flow::Pass
    }

    /// Called on every PE once all programs have returned, unless the job has failed. No operation
    /// is intercepted from then on.
    fn finish(&self, _job: &Finish<'_>) -> Result<()> {
        Ok(())
    }
}

/// What a tool starts from.
#[derive(Debug)]
#[non_exhaustive]
pub struct Setup<'a> {
    /// This PE's number.
    pub rank: usize,
    /// The number of PEs.
    pub size: usize,
    /// The PE's variables, and the job's clock.
    pub monitor: &'a Monitor,
    /// The job's settings.
    pub settings: &'a Settings,
    /// The files that the stack has asked for so far.
    pub(super) files: &'a RefCell<Vec<[String; 2]>>,
}

impl Setup<'_> {
    /// On PE 0, starts a file in the tools' folder; on the others, `None`. The second of a name is
    /// `name-2.extension`. It is an error if the file cannot be written.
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

/// Is given a PE's number and its bytes.
type GatherSink<'a> = &'a mut dyn FnMut(usize, &[u8]) -> io::Result<()>;

/// How a tool's instances on all PEs bring their records together.
pub struct Finish<'a> {
    pub(crate) gather: &'a dyn Fn(&[u8], GatherSink<'_>) -> Result<()>,
}

impl fmt::Debug for Finish<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Finish").finish_non_exhaustive()
    }
}

impl Finish<'_> {
    /// Collective: PE 0 is handed each PE's bytes, one at a time and in order. If `take` fails,
    /// every PE gets that error.
    pub fn gather(
        &self,
        own: &[u8],
        mut take: impl FnMut(usize, &[u8]) -> io::Result<()>,
    ) -> Result<()> {
        (self.gather)(own, &mut take)
    }
}
