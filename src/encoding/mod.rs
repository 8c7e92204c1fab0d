//! Turns serde values into the bytes that travel between PEs, in the postcard format unless the
//! value is [`bare`].
//!
//! A key's owner is a hash of these bytes, so the format must never change. Postcard's is stable.

mod bare;
mod plain;

use std::any::type_name;

use postcard::ser_flavors::Flavor;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::bare::with_bare;
pub use self::plain::Plain;
use crate::error::size;
use crate::{Error, ErrorKind, Result};

/// The most bytes of one encoded value. A key, a value and their framing then fit one op of a queue.
pub(crate) const MOST_VALUE_BYTES: usize = 256 << 20;

/// A type that messages and containers can carry: any owned serde type.
///
/// A value may take up to 256 MiB once encoded. The format does not describe itself, so it cannot carry
/// types with `#[serde(untagged)]`, `flatten` or `skip_serializing_if`, nor `serde_json::Value`.
pub trait Data: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Data for T {}

/// As `copy_from_slice` to the start of `to`, but copies the usual sizes of keys without a call to `memcpy`.
#[inline(always)]
pub(crate) fn copy_short(to: &mut [u8], bytes: &[u8]) {
    let (len, to) = (bytes.len(), &mut to[..bytes.len()]);
    match len {
        0 => {}
        1..4 => [0, len / 2, len - 1].into_iter().for_each(|at| to[at] = bytes[at]),
        // Four words that may overlap, so that keys of mixed lengths take one branch.
        4..=16 => [0, 4, 8, 12].map(|at| (len - 4).min(at)).into_iter().for_each(|at| {
            to[at..][..4].copy_from_slice(&bytes[at..][..4]);
        }),
        _ => to.copy_from_slice(bytes),
    }
}

struct Append<'a>(&'a mut Vec<u8>);

impl Flavor for Append<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match bytes {
            &[byte] => self.0.push(byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// Calls `take` with the encoding of `value`, which is built in `scratch` unless the value is bare.
#[inline(always)]
pub(crate) fn with_encoding<T: Serialize + ?Sized, R>(
    value: &T,
    scratch: &mut Vec<u8>,
    mut take: impl FnMut(&[u8]) -> R,
) -> Result<R> {
    let bare = with_bare(
        value,
        #[inline(always)]
        |bytes| {
            check_size::<T>(bytes)?;
            Ok(take(bytes))
        },
    );
    if let Some(outcome) = bare {
        return outcome;
    }
    encode_compound(value, scratch)?;
    check_size::<T>(scratch)?;
    Ok(take(scratch))
}

#[inline(always)]
fn check_size<T: ?Sized>(bytes: &[u8]) -> Result<()> {
    match bytes.len() {
        0..=MOST_VALUE_BYTES => Ok(()),
        len => Err(too_large(type_name::<T>(), len)),
    }
}

#[inline]
fn encode_compound<T: Serialize + ?Sized>(value: &T, bytes: &mut Vec<u8>) -> Result<()> {
    bytes.clear();
    postcard::serialize_with_flavor(value, Append(bytes))
        .map_err(|cause| failed("encode", type_name::<T>(), Some(cause)))
}

/// Replaces `bytes` by the encoding of `value`.
#[inline]
pub(crate) fn encode<T: Serialize + ?Sized>(value: &T, bytes: &mut Vec<u8>) -> Result<()> {
    bytes.clear();
    if with_bare(value, |bare| bytes.extend_from_slice(bare)).is_none() {
        encode_compound(value, bytes)?;
    }
    check_size::<T>(bytes)
}

/// Calls `visit` with each run of bytes in the encoding of `value`. A string's run is the string's own memory.
#[inline]
pub(crate) fn for_each_run(value: &impl Serialize, visit: impl FnMut(&[u8])) {
    struct Runs<F>(F);

    impl<F: FnMut(&[u8])> Flavor for Runs<F> {
        type Output = ();

        fn try_push(&mut self, _: u8) -> postcard::Result<()> {
            Ok(())
        }

        #[inline(always)]
        fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
            (self.0)(bytes);
            Ok(())
        }

        fn finalize(self) -> postcard::Result<()> {
            Ok(())
        }
    }
    let _ = postcard::serialize_with_flavor(value, Runs(visit));
}

#[inline(always)]
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    if let Some(outcome) = bare::decode(bytes) {
        let cause = Some(postcard::Error::SerdeDeCustom);
        return outcome.map_err(|_| failed("decode", type_name::<T>(), cause));
    }
    match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => Ok(value),
        outcome => Err(failed("decode", type_name::<T>(), outcome.err())),
    }
}

/// As [`decode`] for a type that is not bare, but reuses the memory of the value in `place`, such as a string's.
#[inline]
pub(crate) fn decode_into<'a, T: DeserializeOwned>(
    bytes: &[u8],
    place: &'a mut Option<T>,
) -> Result<&'a T> {
    let Some(value) = place else { return Ok(place.insert(decode(bytes)?)) };
    let mut source = postcard::Deserializer::from_bytes(bytes);
    match T::deserialize_in_place(&mut source, value).and_then(|()| source.finalize()) {
        Ok([]) => Ok(value),
        outcome => Err(failed("decode", type_name::<T>(), outcome.err())),
    }
}

#[cold]
fn too_large(name: &str, bytes: usize) -> Error {
    let limit = size(MOST_VALUE_BYTES);
    Error::new(
        ErrorKind::Input,
        format!("a `{name}` of {} is past the limit of {limit}", size(bytes)),
    )
}

/// `cause` is `None` if bytes were left over.
#[cold]
fn failed(verb: &str, name: &str, cause: Option<postcard::Error>) -> Error {
    use postcard::Error::{SerdeDeCustom, SerdeSerCustom};
    let why = match cause {
        Some(SerdeSerCustom | SerdeDeCustom) => "its own serde code has refused the value",
        _ => {
            "the bytes have another shape; avoid `untagged`, `flatten` and `skip_serializing_if`, \
             and give a key that is an array as an array, not as a slice"
        }
    };
    Error::new(ErrorKind::Input, format!("cannot {verb} a `{name}`: {why}"))
}
