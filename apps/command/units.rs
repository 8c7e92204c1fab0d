//! Numbers as a person reads and writes them.

use std::time::Duration;

/// Parses the value of a `--timeout`.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0.0 && seconds <= 1e9);
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds, above 0")
}

/// Formats a value with three significant digits, or with all digits before the decimal point if
/// there are more.
pub fn figure(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().expect("it was a number");
    let places = if rounded > 0.0 { 2.0 - rounded.log10().floor() } else { 0.0 };
    format!("{value:.0$}", places.clamp(0.0, 9.0) as usize)
}

/// The value in thousands, millions and so on, and the letter for those.
fn scaled(value: f64) -> (f64, &'static str) {
    let prefixes = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let found = prefixes.into_iter().find(|(unit, _)| value >= unit * 0.9995);
    found.map_or((value, ""), |(unit, prefix)| (value / unit, prefix))
}

/// Such as "35.2 M items/s".
pub fn rate(value: f64) -> String {
    let (value, prefix) = scaled(value);
    format!("{} {prefix}{}items/s", figure(value), if prefix.is_empty() { "" } else { " " })
}

/// Such as "35.2 MB".
pub fn volume(bytes: f64) -> String {
    let (value, prefix) = scaled(bytes);
    format!("{} {prefix}B", figure(value))
}

/// A round number on an axis, such as "2.5M".
pub fn tick(value: f64) -> String {
    let (value, prefix) = scaled(value);
    format!("{}{prefix}", figure(value).parse::<f64>().expect("it was a number"))
}

/// Formats a value exactly, in the largest unit that divides the value.
fn exact(value: u64, step: u64, units: [&str; 4]) -> String {
    let divides = |&power: &u32| value > 0 && value.is_multiple_of(step.pow(power));
    let power = (1..4).rev().find(divides).unwrap_or(0);
    format!("{}{}", value / step.pow(power), units[power as usize])
}

pub fn size(bytes: u64) -> String {
    exact(bytes, 1024, [" B", " KiB", " MiB", " GiB"])
}

pub fn count(value: u64) -> String {
    match value.is_multiple_of(1000) {
        true => exact(value, 1000, ["", "K", "M", "G"]),
        false => exact(value, 1024, ["", "Ki", "Mi", "Gi"]),
    }
}

#[test]
fn rounding_up_moves_to_the_next_unit() {
    assert_eq!([0.0, 0.012_345, 9.996, 1234.5].map(figure), ["0", "0.0123", "10.0", "1234"]);
    assert_eq!([999.0, 999_600.0].map(rate), ["999 items/s", "1.00 M items/s"]);
    assert_eq!([8, 65_536, 65_544].map(size), ["8 B", "64 KiB", "65544 B"]);
}
