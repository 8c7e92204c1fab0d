//! Turns the cells of a row into a serde type. A cell converts to the type that its field asks for, so that one
//! struct reads the same table from every format.

use std::fmt;

use serde::de::value::{BorrowedStrDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use crate::io::cell::{Cell, quote};

#[derive(Debug)]
pub(super) enum Fault {
    /// The type needs a column that the file lacks.
    Missing(&'static str),
    Other(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(name) => write!(out, "there is no column {name:?}"),
            Self::Other(cause) => out.write_str(cause),
        }
    }
}

impl std::error::Error for Fault {}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::Other(cause.to_string())
    }

    fn missing_field(name: &'static str) -> Self {
        Self::Missing(name)
    }
}

/// The names of a struct's fields, with their aliases; or no names for a map. `None` for any other type.
pub(super) fn field_names<T: DeserializeOwned>() -> Option<Vec<String>> {
    struct Probe<'a>(&'a mut Option<&'static [&'static str]>);

    impl<'de> Deserializer<'de> for Probe<'_> {
        type Error = Fault;

        fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            self.deserialize_struct("", &[], visitor)
        }

        fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            self.deserialize_any(visitor)
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &str,
            fields: &'static [&'static str],
            _: V,
        ) -> Result<V::Value, Fault> {
            *self.0 = Some(fields);
            Err(Fault::Missing(""))
        }

        fn deserialize_newtype_struct<V: Visitor<'de>>(
            self,
            _: &str,
            visitor: V,
        ) -> Result<V::Value, Fault> {
            visitor.visit_newtype_struct(self)
        }

        fn deserialize_seq<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Fault> {
            Err(Fault::Missing(""))
        }

        fn deserialize_tuple<V: Visitor<'de>>(
            self,
            _: usize,
            visitor: V,
        ) -> Result<V::Value, Fault> {
            self.deserialize_seq(visitor)
        }

        fn deserialize_tuple_struct<V: Visitor<'de>>(
            self,
            _: &str,
            _: usize,
            visitor: V,
        ) -> Result<V::Value, Fault> {
            self.deserialize_seq(visitor)
        }

        forward_to_deserialize_any! {
            bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
            unit_struct enum identifier ignored_any
        }
    }

    let mut fields = None;
    let _ = T::deserialize(Probe(&mut fields));
    fields.map(|fields| fields.iter().map(|&name| name.into()).collect())
}

/// A row, as a map from the names of its columns to their cells.
pub(super) struct Row<'a, F> {
    names: &'a [String],
    cell_at: F,
    next: usize,
    cell: Cell<'a>,
}

impl<'a, F: Fn(usize) -> Option<Cell<'a>>> Row<'a, F> {
    pub fn new(names: &'a [String], cell_at: F) -> Self {
        Self { names, cell_at, next: 0, cell: Cell::Null }
    }
}

impl<'a, F: Fn(usize) -> Option<Cell<'a>>> MapAccess<'a> for Row<'a, F> {
    type Error = Fault;

    #[inline(always)]
    fn next_key_seed<K: DeserializeSeed<'a>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Fault> {
        while let Some(name) = self.names.get(self.next) {
            self.next += 1;
            if let Some(cell) = (self.cell_at)(self.next - 1) {
                self.cell = cell;
                return seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some);
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Fault> {
        let in_column =
            |cause| Fault::Other(format!("column {:?}: {cause}", self.names[self.next - 1]));
        seed.deserialize(Field(self.cell)).map_err(in_column)
    }
}

impl<'a, F: Fn(usize) -> Option<Cell<'a>>> Deserializer<'a> for Row<'a, F> {
    type Error = Fault;

    #[inline(always)]
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_map(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

#[derive(Clone, Copy)]
struct Field<'a>(Cell<'a>);

impl Field<'_> {
    #[cold]
    fn is_not(self, what: &str) -> Fault {
        Fault::Other(match self.0.is_empty() {
            true => format!("an empty cell is not {what}; use an `Option` for this field"),
            false => format!("{} is not {what}", quote(&self.0.text())),
        })
    }

    /// A whole number in any usual notation. A data frame saves a column of integers with nulls as `12.0`.
    #[cold]
    fn whole_number(self) -> Result<i128, Fault> {
        let text = self.0.text();
        let text = str::from_utf8(&text).unwrap_or_default();
        let is_exact = |value: &f64| value.fract() == 0.0 && value.abs() <= 2_f64.powi(53);
        // 1.000 may be one, or a thousand.
        let real = || text.parse().ok().filter(|it| is_exact(it) && !text.ends_with(".000"));
        text.parse()
            .ok()
            .or_else(|| Some(real()? as i128))
            .ok_or_else(|| self.is_not("a whole number"))
    }

    #[inline(always)]
    fn real(self) -> Result<f64, Fault> {
        match self.0 {
            Cell::Float(value) => Ok(value),
            Cell::Signed(value) => Ok(value as f64),
            Cell::Unsigned(value) => Ok(value as f64),
            Cell::Text(text) => fast_float2::parse(text).or_else(|_| self.real_with_comma()),
            cell => fast_float2::parse(cell.text()).or_else(|_| self.real_with_comma()),
        }
    }

    #[cold]
    fn real_with_comma(self) -> Result<f64, Fault> {
        let text = String::from_utf8_lossy(&self.0.text()).into_owned();
        match text.trim_start_matches(['-', '+']).split_once(',') {
            Some((whole, rest))
                if rest.len() == 3 && whole.len() <= 3 && !whole.starts_with('0') =>
            {
                Err(self.is_not("a plain number: its comma may mark thousands or decimals"))
            }
            _ => text.replacen(',', ".", 1).parse().map_err(|_| self.is_not("a number")),
        }
    }
}

/// Up to 19 digits, with no sign.
#[inline(always)]
fn digits(text: &[u8]) -> Option<u64> {
    let add =
        |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
    (1..20).contains(&text.len()).then(|| text.iter().try_fold(0, add))?
}

macro_rules! forward {
    ($target:ident: $($method:ident)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
            self.$target(visitor)
        }
    )*};
}

impl<'a> Deserializer<'a> for Field<'a> {
    type Error = Fault;

    /// For a type that takes what it finds. Text stays text, even where it looks like a number.
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.0 {
            Cell::Null => visitor.visit_unit(),
            Cell::Bool(value) => visitor.visit_bool(value),
            Cell::Signed(value) => visitor.visit_i64(value),
            Cell::Unsigned(value) => visitor.visit_u64(value),
            Cell::Float(value) => visitor.visit_f64(value),
            Cell::Text(_) => self.deserialize_str(visitor),
            Cell::Json(text) => serde_json::Deserializer::from_str(text)
                .deserialize_any(visitor)
                .map_err(de::Error::custom),
        }
    }

    #[inline(always)]
    fn deserialize_i128<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.0 {
            Cell::Signed(value) => visitor.visit_i64(value),
            Cell::Unsigned(value) => visitor.visit_u64(value),
            Cell::Text(text) if let Some(value) = digits(text) => visitor.visit_u64(value),
            Cell::Json(text) if let Some(value) = digits(text.as_bytes()) => {
                visitor.visit_u64(value)
            }
            _ => match self.whole_number()? {
                value if let Ok(value) = value.try_into() => visitor.visit_i64(value),
                value if let Ok(value) = value.try_into() => visitor.visit_u64(value),
                value => visitor.visit_i128(value),
            },
        }
    }

    #[inline(always)]
    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_f64(self.real()?)
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        let text = self.0.text();
        let is =
            |words: [&str; 2]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
        match (is(["true", "1"]), is(["false", "0"])) {
            (false, false) => Err(self.is_not("true or false")),
            (value, _) => visitor.visit_bool(value),
        }
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.0 {
            Cell::Text(text) => {
                visitor.visit_str(str::from_utf8(text).map_err(|_| self.is_not("UTF-8"))?)
            }
            cell => visitor.visit_str(&String::from_utf8_lossy(&cell.text())),
        }
    }

    fn deserialize_bytes<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_bytes(&self.0.text())
    }

    /// A JSON array; or the bytes of text, for a `Vec<u8>`.
    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        struct Byte(u8);

        impl<'a> Deserializer<'a> for Byte {
            type Error = Fault;

            fn deserialize_any<V: Visitor<'a>>(self, _: V) -> Result<V::Value, Fault> {
                Err(Fault::Other("only JSON Lines can hold a list".into()))
            }

            fn deserialize_u8<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
                visitor.visit_u8(self.0)
            }

            forward_to_deserialize_any! {
                <V: Visitor<'a>>
                bool i8 i16 i32 i64 i128 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
                unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
            }
        }

        impl IntoDeserializer<'_, Fault> for Byte {
            type Deserializer = Self;

            fn into_deserializer(self) -> Self {
                self
            }
        }

        match self.0 {
            Cell::Json(_) => self.deserialize_any(visitor),
            cell => {
                SeqDeserializer::new(cell.text().iter().copied().map(Byte)).deserialize_any(visitor)
            }
        }
    }

    #[inline(always)]
    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.0.is_empty() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        visitor.visit_enum(String::from_utf8_lossy(&self.0.text()).into_deserializer())
    }

    forward!(deserialize_i128: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    forward!(deserialize_i128: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128);
    forward!(deserialize_f64: deserialize_f32);
    forward!(deserialize_str: deserialize_char deserialize_string deserialize_identifier);
    forward!(deserialize_bytes: deserialize_byte_buf);
    forward!(deserialize_unit: deserialize_ignored_any);

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        unit_struct tuple tuple_struct map struct
    }
}
