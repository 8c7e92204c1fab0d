//! The value of the setting `tools`: which tools each PE starts.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::values::{Parsed, word};

/// One entry of the list of tools.
#[derive(Clone)]
pub(crate) struct ToolChoice {
    pub name: String,
    /// `None` for a built-in tool. Only `crate::tools` knows the type of a custom tool's factory.
    pub factory: Option<Arc<dyn Any + Send + Sync>>,
}

const BUILT_IN: [&str; 4] = ["profile", "trace", "traffic", "sample"];

impl ToolChoice {
    /// Reads the names of built-in tools, separated by commas or spaces.
    pub(super) fn parse_list(text: &str) -> Parsed<Vec<Self>> {
        let built_in = |index: usize| Self { name: BUILT_IN[index].into(), factory: None };
        text.split([',', ' '])
            .filter(|name| !(name.is_empty() || name.eq_ignore_ascii_case("none")))
            .map(|name| word(name, &BUILT_IN).map(built_in))
            .collect::<Parsed<_>>()
            .map_err(|wanted| wanted + ", or a list of those with commas")
    }
}

/// Prints the name alone. PEs compare this text to check that all have the same tools.
impl fmt::Debug for ToolChoice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(out)
    }
}
