//! Parsers for the values of settings.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::MOST_BYTES;

/// The error describes a valid value, and completes "NAME takes ...".
pub(super) type Parsed<T> = Result<T, String>;

/// The index of `text` among `words`, ignoring case.
pub(super) fn word(text: &str, words: &[&str]) -> Parsed<usize> {
    let found = words.iter().position(|word| word.eq_ignore_ascii_case(text));
    found.ok_or_else(|| format!("one of {}", words.join(", ")))
}

/// Reads one of two words: false for `no`, true for `yes`.
pub(super) fn switch(text: &str, no: &str, yes: &str) -> Parsed<bool> {
    word(text, &[no, yes]).map(|index| index == 1)
}

/// Any text that is not empty.
pub(super) fn name(text: &str) -> Parsed<String> {
    Some(text.to_owned()).filter(|name| !name.is_empty()).ok_or("a name".into())
}

pub(super) fn seconds(text: &str, least: f64) -> Parsed<Duration> {
    let seconds = text.parse().ok().filter(|seconds| (least..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or(format!("{least} seconds or more"))
}

/// A count, which may have a suffix such as `K` (1,000) or `Ki` (1,024).
pub(super) fn count(text: &str, range: RangeInclusive<usize>) -> Parsed<usize> {
    let value = parse_size::parse_size(text).ok().map(|value| value as usize);
    value.filter(|value| range.contains(value)).ok_or_else(|| match range.into_inner() {
        (least, usize::MAX) => format!("a count of {least} or more"),
        (least, most) => format!("a count from {least} to {most}"),
    })
}

/// A size in the syntax of `SHMEM_SYMMETRIC_SIZE`: a fraction is rounded up, and any text after the
/// suffix K, M, G or T is ignored.
pub(super) fn heap_bytes(text: &str) -> Parsed<usize> {
    let text = text.to_ascii_lowercase();
    let (number, power) = match text.find(['k', 'm', 'g', 't']) {
        Some(at) => (&text[..at], 1 + "kmgt".find(&text[at..=at]).unwrap_or(0)),
        None => (text.trim_end_matches('b'), 0),
    };
    let value =
        number.trim().parse().map(|number: f64| (number * 1024_f64.powi(power as i32)).ceil());
    let value = value.ok().filter(|value| (0.0..=MOST_BYTES as f64).contains(value));
    let wanted = || format!("a size such as 64M, up to {}", crate::error::size(MOST_BYTES));
    value.map(|value| (value as usize).max(1)).ok_or_else(wanted)
}

/// A size of at most `most` bytes. K, M, G and T are powers of 1,024, as they are for the heap.
pub(super) fn bytes(text: &str, most: usize) -> Parsed<usize> {
    let value = parse_size::Config::new().with_binary().parse_size(text).ok();
    let value = value.map(|value| value as usize).filter(|value| (1..=most).contains(value));
    value.ok_or_else(|| format!("a size such as 64KiB, from 1 B to {}", crate::error::size(most)))
}
