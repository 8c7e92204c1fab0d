//! The value of the setting `tools`: which tools each PE starts.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::values::{Parsed, word};

/// One entry of the list of tools.
#[derive(Clone)]
pub(crate) enum ToolChoice {
    Profile,
    Trace,
    Traffic,
    Sample,
    /// A tool added by `Settings::with_tool`. Only `crate::tools` knows the type of `factory`.
    Custom {
        name: String,
        factory: Arc<dyn Any + Send + Sync>,
    },
}

impl ToolChoice {
    pub fn name(&self) -> &str {
        match self {
            Self::Profile => "profile",
            Self::Trace => "trace",
            Self::Traffic => "traffic",
            Self::Sample => "sample",
            Self::Custom { name, .. } => name,
        }
    }

    /// Reads the names of built-in tools, separated by commas or spaces.
    pub(super) fn parse_list(text: &str) -> Parsed<Vec<Self>> {
        let built_in = [Self::Profile, Self::Trace, Self::Traffic, Self::Sample];
        let names = built_in.each_ref().map(Self::name);
        text.split([',', ' '])
            .filter(|name| !(name.is_empty() || name.eq_ignore_ascii_case("none")))
            .map(|name| word(name, &names).map(|index| built_in[index].clone()))
            .collect::<Parsed<_>>()
            .map_err(|wanted| wanted + ", or a list of those")
    }
}

/// Prints the name alone. PEs compare this text to check that all have the same tools.
impl fmt::Debug for ToolChoice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(out)
    }
}
