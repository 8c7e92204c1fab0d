//! Starts a PE's tools, and gives the program phases and performance variables.

use super::Pe;
use crate::Result;
use crate::fabric::hash;
use crate::rma::team::Call;
use crate::tools::{Key, Monitor, Tools, Value};

impl Pe {
    /// This PE's performance variables, with the sums over all its teams, contexts and queues.
    pub fn monitor(&self) -> &Monitor {
        &self.world().runtime.pe_state.monitor
    }

    /// The performance variables of the default context, which also counts communication queues.
    pub fn context_monitor(&self) -> &Monitor {
        &self.world().runtime.default_context.monitor
    }

    /// This PE's stack of tools.
    pub fn tools(&self) -> &Tools {
        &self.world().runtime.pe_state.tools
    }

    /// Runs `body` as a phase with this name, nested in any phase that is open. A phase is not
    /// collective, and costs nothing if there are no tools.
    #[inline]
    pub fn phase<R>(&self, name: &str, body: impl FnOnce() -> R) -> R {
        if !self.tools().is_empty() {
            self.tools().send(Key::ENTER, Value::Text(name.into()));
        }
        scopeguard::defer!(self.tools().send(Key::LEAVE, Value::None));
        body()
    }

    /// Collective, unless there are no tools.
    pub(crate) fn start_tools(&self) -> Result<()> {
        if !self.tools().is_empty() {
            let names = format!("{:?}", self.world().settings.borrow().tools);
            let text = format_args!(" {names}");
            self.world().sync_on(&Call {
                what: "starts the tools",
                arguments: &[hash(&names)],
                text,
            })?;
        }
        self.monitor().start_clock();
        Ok(())
    }
}
