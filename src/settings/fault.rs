//! The value of the setting `sim-fault`: a failure for the simulator to inject.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// `pe` dies once it has started `after` operations.
    Kill { pe: usize, after: u64 },
    /// The link between two PEs fails in both directions once `after` operations have been sent on it.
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

    /// The highest rank that the fault names, which must be within the job.
    pub fn highest_pe(self) -> usize {
        match self {
            Self::Kill { pe, .. } => pe,
            Self::Cut { pes: [one, other], .. } => one.max(other),
        }
    }
}
