//! A PE's stack of tools: how it is built, and how operations and messages reach each tool.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::builtin::{Profile, Sample, Trace, Traffic};
use super::operation::KINDS;
use super::{
    Finish, Flow, Key, Kind, Message, Monitor, Next, Operation, Receipt, Setup, Tool, Value,
};
use crate::settings::ToolChoice;
use crate::{Result, Settings};

/// Makes one PE's instance of a custom tool.
type ToolFactory = Box<dyn Fn(&Setup<'_>) -> Result<Arc<dyn Tool>> + Send + Sync>;

impl Settings {
    /// Adds a tool at the bottom of the stack.
    ///
    /// Each PE calls `make` once, before its program starts. Setting `tools` afterwards replaces
    /// the whole stack, including this tool.
    #[must_use]
    pub fn with_tool<T: Tool>(
        mut self,
        name: &str,
        make: impl Fn(&Setup<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        let factory: ToolFactory = Box::new(move |setup| Ok(Arc::new(make(setup)?)));
        self.tools.push(ToolChoice { name: name.into(), factory: Some(Arc::new(factory)) });
        self
    }
}

fn start_tool(choice: &ToolChoice, setup: &Setup<'_>) -> Result<Arc<dyn Tool>> {
    Ok(match (&choice.factory, &*choice.name) {
        (Some(any), _) => any.downcast_ref::<ToolFactory>().expect("`with_tool` made it")(setup)?,
        (None, "profile") => Arc::new(Profile::start(setup)?),
        (None, "trace") => Arc::new(Trace::start(setup)?),
        (None, "traffic") => Arc::new(Traffic::start(setup)?),
        (None, "sample") => Arc::new(Sample::start(setup)?),
        (None, name) => unreachable!("{name} is not a built-in tool"),
    })
}

/// Identifies one tool by its position in the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instance(usize);

struct Stack {
    layers: Vec<(String, Arc<dyn Tool>)>,
    /// For each kind of operation, the tools that intercept it, in the order of the stack.
    by_kind: [Vec<Arc<dyn Tool>>; KINDS],
    /// Bit `k` is set if some tool intercepts kind `k`. All bits are cleared when the tools finish.
    wanted: AtomicU32,
}

/// Sends control messages to a PE's tools, from any thread. Tools receive a message in the order of
/// the stack.
///
/// No method is collective: a message reaches only this PE's tools.
///
/// ```
/// use windrow::tools::{Flow, Key, Message, Tool, Value};
///
/// struct Log;
///
/// impl Tool for Log {
///     fn message(&self, message: &Message) -> Flow {
///         println!("{}: {:?}", message.key().name(), message.value());
///         Flow::Pass
///     }
/// }
///
/// let settings = windrow::Settings::default().with_tool("log", |_| Ok(Log));
/// windrow::run_threads_with(2, &settings, |pe| {
///     let (logs, key) = (pe.tools().instances("log"), Key::new("solver", "residual"));
///     assert!(pe.tools().post(Some(&logs), key, Value::Float(0.5)).is_complete());
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct Tools(Arc<Stack>);

opaque_debug!(Tools, |tools| layers: Vec::from_iter(tools.0.layers.iter().map(|it| it.0.clone())));

impl Tools {
    /// Starts this PE's instance of each tool in `settings`.
    pub(crate) fn start(
        rank: usize,
        size: usize,
        monitor: &Monitor,
        settings: &Settings,
    ) -> Result<Self> {
        let (mut layers, mut by_kind) = (Vec::<(String, _)>::new(), [const { Vec::new() }; KINDS]);
        let (mut wanted, files) = (0, &Default::default());
        for choice in &settings.tools {
            let tool = start_tool(choice, &Setup { rank, size, monitor, settings, files })?;
            let kinds = tool.wants().iter().fold(0, |kinds, &kind| kinds | 1 << kind as u32);
            (0..KINDS)
                .filter(|kind| kinds >> kind & 1 == 1)
                .for_each(|kind| by_kind[kind].push(tool.clone()));
            wanted |= kinds;
            layers.push((choice.name.clone(), tool));
        }
        Ok(Self(Arc::new(Stack { layers, by_kind, wanted: wanted.into() })))
    }

    /// Whether there are no tools.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.layers.is_empty()
    }

    /// The tools with this name, in the order of the stack.
    pub fn instances(&self, name: &str) -> Vec<Instance> {
        (0..self.0.layers.len())
            .filter(|&index| self.0.layers[index].0 == name)
            .map(Instance)
            .collect()
    }

    /// Sends a message to all tools.
    pub fn send(&self, key: Key, value: Value) {
        if !self.is_empty() {
            self.deliver(None, &Message::new(key, value));
        }
    }

    /// Sends a message to these instances.
    pub fn send_to(&self, to: &[Instance], key: Key, value: Value) {
        self.deliver(Some(to), &Message::new(key, value));
    }

    /// Sends a message to the given instances, or to all tools if `to` is `None`.
    ///
    /// A tool may keep the message to handle it later. This call does not wait for that; the
    /// receipt tells when every tool is done.
    pub fn post(&self, to: Option<&[Instance]>, key: Key, value: Value) -> Receipt {
        let (message, receipt) = Message::with_receipt(key, value);
        self.deliver(to, &message);
        receipt
    }

    /// OpenSHMEM's `pcontrol`: 0 or less is [off](Key::OFF), 1 is [on](Key::ON), 2 is on and
    /// [flush](Key::FLUSH), and more is a [level](Key::LEVEL).
    pub fn pcontrol(&self, level: i32) {
        match level {
            ..=0 => self.send(Key::OFF, Value::None),
            1 => self.send(Key::ON, Value::None),
            2 => [Key::ON, Key::FLUSH].into_iter().for_each(|key| self.send(key, Value::None)),
            _ => self.send(Key::LEVEL, Value::Integer(level.into())),
        }
    }

    fn deliver(&self, to: Option<&[Instance]>, message: &Message) {
        for (index, (_, tool)) in self.0.layers.iter().enumerate() {
            if to.is_none_or(|to| to.contains(&Instance(index)))
                && tool.message(message) == Flow::Swallow
            {
                return;
            }
        }
    }

    #[inline(always)]
    pub(crate) fn want(&self, kind: Kind) -> bool {
        self.0.wanted.load(Relaxed) >> kind as u32 & 1 == 1
    }

    /// Passes the operation down the tools that intercept its kind, and then calls `library`, which
    /// performs it.
    pub(crate) fn intercept(&self, operation: &Operation<'_>, library: &mut dyn FnMut()) {
        Next { layers: &self.0.by_kind[operation.kind as usize], operation, library }.call();
    }

    /// Stops interception, and calls each tool's `finish`. Collective, because tools may gather
    /// through `job`.
    pub(crate) fn finish(&self, job: &Finish<'_>) -> Result<()> {
        self.0.wanted.store(0, Relaxed);
        self.0.layers.iter().try_for_each(|(_, tool)| tool.finish(job))
    }
}
