//! The short cut for a value that is one string, byte string or 64-bit integer, or a newtype of one.
//!
//! Every encoding travels with its length. So a string needs no length of its own and is its own encoding, and
//! an integer is its eight bytes, which is several times quicker to write and to read than a varint.

use std::fmt;

use serde::de::{self, DeserializeOwned, Visitor};
use serde::ser::{self, Impossible};
use serde::{Deserializer, Serialize, Serializer};

/// Calls `take` with the encoding of a bare value. Returns `None` for any other value.
#[inline(always)]
pub(crate) fn with_bare<R>(
    value: &(impl Serialize + ?Sized),
    take: impl FnOnce(&[u8]) -> R,
) -> Option<R> {
    value.serialize(Encoder(take)).ok()
}

/// Decodes a value of a bare type. Returns `None` for any other type.
#[inline(always)]
pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<Result<T, Refusal>> {
    let mut is_bare = false;
    let outcome = T::deserialize(Decoder { bytes, is_bare: &mut is_bare });
    is_bare.then_some(outcome)
}

/// The value is not bare, or its own serde code has failed.
#[derive(Debug)]
pub(super) struct Refusal;

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("not a bare value")
    }
}

impl std::error::Error for Refusal {}

impl ser::Error for Refusal {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

impl de::Error for Refusal {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

struct Encoder<F>(F);

macro_rules! refuse {
    ($($method:ident $(<$generic:ident>)? ($($argument:ty),*) -> $output:ident;)*) => {$(
        #[inline(always)]
        fn $method $(<$generic: Serialize + ?Sized>)? (self, $(_: $argument),*) -> Result<Self::$output, Refusal> {
            Err(Refusal)
        }
    )*};
}

impl<R, F: FnOnce(&[u8]) -> R> Serializer for Encoder<F> {
    type Ok = R;
    type Error = Refusal;
    type SerializeSeq = Impossible<R, Refusal>;
    type SerializeTuple = Self::SerializeSeq;
    type SerializeTupleStruct = Self::SerializeSeq;
    type SerializeTupleVariant = Self::SerializeSeq;
    type SerializeMap = Self::SerializeSeq;
    type SerializeStruct = Self::SerializeSeq;
    type SerializeStructVariant = Self::SerializeSeq;

    #[inline(always)]
    fn serialize_bytes(self, bytes: &[u8]) -> Result<R, Refusal> {
        Ok((self.0)(bytes))
    }

    #[inline(always)]
    fn serialize_str(self, text: &str) -> Result<R, Refusal> {
        self.serialize_bytes(text.as_bytes())
    }

    #[inline(always)]
    fn serialize_u64(self, number: u64) -> Result<R, Refusal> {
        self.serialize_bytes(&number.to_le_bytes())
    }

    #[inline(always)]
    fn serialize_i64(self, number: i64) -> Result<R, Refusal> {
        self.serialize_bytes(&number.to_le_bytes())
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        inner: &T,
    ) -> Result<R, Refusal> {
        inner.serialize(self)
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    refuse! {
        serialize_bool(bool) -> Ok;
        serialize_i8(i8) -> Ok;
        serialize_i16(i16) -> Ok;
        serialize_i32(i32) -> Ok;
        serialize_u8(u8) -> Ok;
        serialize_u16(u16) -> Ok;
        serialize_u32(u32) -> Ok;
        serialize_f32(f32) -> Ok;
        serialize_f64(f64) -> Ok;
        serialize_char(char) -> Ok;
        serialize_none() -> Ok;
        serialize_some<T>(&T) -> Ok;
        serialize_unit() -> Ok;
        serialize_unit_struct(&'static str) -> Ok;
        serialize_unit_variant(&'static str, u32, &'static str) -> Ok;
        serialize_newtype_variant<T>(&'static str, u32, &'static str, &T) -> Ok;
        serialize_seq(Option<usize>) -> SerializeSeq;
        serialize_tuple(usize) -> SerializeSeq;
        serialize_tuple_struct(&'static str, usize) -> SerializeSeq;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> SerializeSeq;
        serialize_map(Option<usize>) -> SerializeSeq;
        serialize_struct(&'static str, usize) -> SerializeSeq;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> SerializeSeq;
    }
}

struct Decoder<'a, 'de> {
    bytes: &'de [u8],
    /// Set once the type has asked for a bare value.
    is_bare: &'a mut bool,
}

impl<'de> Decoder<'_, 'de> {
    #[inline(always)]
    fn take(self) -> &'de [u8] {
        *self.is_bare = true;
        self.bytes
    }
}

impl<'de> Deserializer<'de> for Decoder<'_, 'de> {
    type Error = Refusal;

    #[inline(always)]
    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Refusal> {
        Err(Refusal)
    }

    #[inline(always)]
    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_borrowed_bytes(self.take())
    }

    #[inline(always)]
    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        self.deserialize_bytes(visitor)
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_borrowed_str(str::from_utf8(self.take()).map_err(|_| Refusal)?)
    }

    #[inline(always)]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        self.deserialize_str(visitor)
    }

    #[inline(always)]
    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_u64(u64::from_le_bytes(self.take().try_into().map_err(|_| Refusal)?))
    }

    #[inline(always)]
    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_i64(i64::from_le_bytes(self.take().try_into().map_err(|_| Refusal)?))
    }

    #[inline(always)]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Refusal> {
        visitor.visit_newtype_struct(self)
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i128 u8 u16 u32 u128 f32 f64 char option unit unit_struct seq tuple tuple_struct map
        struct enum identifier ignored_any
    }
}
