//! The faults that a simulation can be asked for.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// A PE dies once it has started so many operations.
    Kill { pe: usize, after: u64 },
    /// Nothing more gets from either PE to the other, once so many operations have set out.
    Cut { pes: [usize; 2], after: u64 },
}

impl Fault {
    /// Reads `kill:PE:AFTER` or `cut:PE-PE:AFTER`.
    pub fn parse(text: &str) -> Option<Self> {
        let (kind, rest) = text.split_once(':')?;
        let (who, after) = rest.split_once(':')?;
        let after = parse_size::parse_size(after).ok()?;
        match (&*kind.to_ascii_lowercase(), who.split_once('-')) {
            ("kill", None) => Some(Self::Kill { pe: who.parse().ok()?, after }),
            ("cut", Some((one, other))) => {
                Some(Self::Cut { pes: [one.parse().ok()?, other.parse().ok()?], after })
            }
            _ => None,
        }
    }

    pub(super) fn highest_pe(self) -> usize {
        match self {
            Self::Kill { pe, .. } => pe,
            Self::Cut { pes: [one, other], .. } => one.max(other),
        }
    }
}
