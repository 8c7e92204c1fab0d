//! JSON with exact floats and with fields in a chosen order.
//!
//! serde_json has features for both, but Cargo would turn them on in every crate that depends on
//! Windrow.

use std::fmt::Display;

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Parses JSON, and gives each float exactly the value that it was written from.
///
/// serde_json may be off in a float's last bit, so it only checks the syntax and the depth, and
/// words any error. json5, which accepts more than JSON, reads the values.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice::<Value>(bytes)?;
    json5::from_str(&String::from_utf8_lossy(bytes)).or_else(|_| serde_json::from_slice(bytes))
}

/// An object with these fields, in this order. Each value must display as JSON.
pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, impl Display)>) -> String {
    let mut fields =
        fields.into_iter().map(|(name, value)| format!("{}:{value}", Value::from(name)));
    format!("{{{}}}", fields.join(","))
}

#[cfg(test)]
mod tests {
    #[test]
    fn floats_read_back_exactly() {
        let mut random = fastrand::Rng::with_seed(1);
        let floats =
            Vec::from_iter((0..1000).map(|power| random.f64() * 10_f64.powi(power % 40 - 20)));
        let text = serde_json::to_vec(&floats).unwrap();
        assert_eq!(super::parse::<Vec<f64>>(&text).unwrap(), floats);
    }

    #[test]
    fn only_json_of_a_sane_depth_is_accepted() {
        for text in ["[1,]", "{a: 1}", &"[".repeat(1 << 20)] {
            assert!(super::parse::<serde::de::IgnoredAny>(text.as_bytes()).is_err());
        }
    }
}
