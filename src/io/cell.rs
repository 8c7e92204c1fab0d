//! One value of a table, whatever the table's format.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cell<'a> {
    Null,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    /// Every field of a text file is this.
    Text(&'a [u8]),
    /// A JSON number, Boolean, array or object, as the file has it.
    Json(&'a str),
}

/// What a column holds, as far as its file tells.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ColumnType {
    Number,
    /// JSON arrays or objects.
    JsonTree,
    /// Such as lists in Parquet.
    #[cfg_attr(not(feature = "parquet"), allow(dead_code))]
    Unreadable,
    Other,
}

impl<'a> Cell<'a> {
    /// The cell as a text file has it. A float has the fewest digits that read back the same, and an exponent if
    /// those digits would be far from the point.
    #[inline(always)]
    pub fn text(self) -> Cow<'a, [u8]> {
        if let Self::Text(text) = self { text.into() } else { self.other_text() }
    }

    fn other_text(self) -> Cow<'a, [u8]> {
        let text = match self {
            Self::Null => return b""[..].into(),
            Self::Text(text) => return text.into(),
            Self::Json(text) => return text.as_bytes().into(),
            Self::Bool(value) => value.to_string(),
            Self::Signed(value) => value.to_string(),
            Self::Unsigned(value) => value.to_string(),
            Self::Float(value) if value == 0.0 || (1e-5..1e16).contains(&value.abs()) => {
                value.to_string()
            }
            Self::Float(value) => format!("{value:e}"),
        };
        text.into_bytes().into()
    }

    /// Whether the cell has no value. A text file cannot tell that from empty text.
    #[inline]
    pub fn is_empty(self) -> bool {
        matches!(self, Self::Null | Self::Text([]))
    }
}

/// Quotes text from a file for an error message, truncated and escaped.
pub(crate) fn quote(text: &[u8]) -> String {
    let more = if text.len() > 40 { "..." } else { "" };
    format!("{:?}{more}", String::from_utf8_lossy(&text[..text.len().min(40)]))
}
