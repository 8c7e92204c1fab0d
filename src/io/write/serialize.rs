//! Turns a serde value into the cells of a row.

use std::fmt;

use serde::ser::{self, Impossible};
use serde::{Serialize, Serializer};

use crate::io::cell::Cell;
use crate::io::files::Parsed;

/// Calls `take` with each cell of a row, and the name of the cell's column if the row has names. A row is a
/// struct, a map, a tuple, a list, or one cell alone.
#[inline]
pub(super) fn for_each_cell(
    row: &impl Serialize,
    mut take: impl FnMut(Option<&str>, Cell<'_>),
) -> Parsed<()> {
    row.serialize(Cells { take: &mut take, name: None, is_row: true }).map_err(|fault| fault.0)
}

#[derive(Debug)]
struct Fault(String);

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Fault {}

impl ser::Error for Fault {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self(cause.to_string())
    }
}

/// Serializes a whole row, or one of its cells.
struct Cells<'a, F> {
    take: &'a mut F,
    name: Option<&'a str>,
    is_row: bool,
}

/// Serializes the parts of a row.
struct Parts<'a, F> {
    take: &'a mut F,
    /// For a map: the latest key.
    key: String,
}

impl<'a, F: FnMut(Option<&str>, Cell<'_>)> Cells<'a, F> {
    #[inline(always)]
    fn cell(self, cell: Cell<'_>) -> Result<(), Fault> {
        (self.take)(self.name, cell);
        Ok(())
    }

    #[inline(always)]
    fn parts(self) -> Result<Parts<'a, F>, Fault> {
        if self.is_row {
            Ok(Parts { take: self.take, key: String::new() })
        } else {
            Err(self.nested())
        }
    }

    #[cold]
    fn nested(&self) -> Fault {
        let column = self.name.map_or("a column".into(), |name| format!("column {name:?}"));
        Fault(format!(
            "{column} holds more than one value; a cell is a number, a Boolean, text or `None`"
        ))
    }
}

impl<F: FnMut(Option<&str>, Cell<'_>)> Parts<'_, F> {
    #[inline(always)]
    fn part(&mut self, name: Option<&str>, value: &(impl Serialize + ?Sized)) -> Result<(), Fault> {
        value.serialize(Cells { take: self.take, name, is_row: false })
    }
}

macro_rules! cells {
    ($($method:ident($type:ty) $variant:ident;)*) => {$(
        #[inline(always)]
        fn $method(self, value: $type) -> Result<(), Fault> {
            self.cell(Cell::$variant(value.into()))
        }
    )*};
}

impl<'a, F: FnMut(Option<&str>, Cell<'_>)> Serializer for Cells<'a, F> {
    type Ok = ();
    type Error = Fault;
    type SerializeSeq = Parts<'a, F>;
    type SerializeTuple = Parts<'a, F>;
    type SerializeTupleStruct = Parts<'a, F>;
    type SerializeMap = Parts<'a, F>;
    type SerializeStruct = Parts<'a, F>;
    type SerializeTupleVariant = Impossible<(), Fault>;
    type SerializeStructVariant = Impossible<(), Fault>;

    cells! {
        serialize_bool(bool) Bool;
        serialize_i8(i8) Signed;
        serialize_i16(i16) Signed;
        serialize_i32(i32) Signed;
        serialize_i64(i64) Signed;
        serialize_u8(u8) Signed;
        serialize_u16(u16) Signed;
        serialize_u32(u32) Signed;
        serialize_u64(u64) Unsigned;
        serialize_f64(f64) Float;
        serialize_bytes(&[u8]) Text;
    }

    /// Widening by way of the digits keeps 0.1 from becoming 0.10000000149.
    fn serialize_f32(self, value: f32) -> Result<(), Fault> {
        self.cell(Cell::Float(value.to_string().parse().unwrap_or(value.into())))
    }

    fn serialize_i128(self, value: i128) -> Result<(), Fault> {
        self.collect_str(&value)
    }

    fn serialize_u128(self, value: u128) -> Result<(), Fault> {
        self.collect_str(&value)
    }

    fn serialize_char(self, value: char) -> Result<(), Fault> {
        self.collect_str(&value)
    }

    #[inline(always)]
    fn serialize_str(self, text: &str) -> Result<(), Fault> {
        self.cell(Cell::Text(text.as_bytes()))
    }

    fn serialize_none(self) -> Result<(), Fault> {
        self.cell(Cell::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Fault> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<(), Fault> {
        self.cell(Cell::Null)
    }

    fn serialize_unit_struct(self, _: &str) -> Result<(), Fault> {
        self.cell(Cell::Null)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<(), Fault> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &str,
        value: &T,
    ) -> Result<(), Fault> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        _: &str,
        _: &T,
    ) -> Result<(), Fault> {
        Err(self.nested())
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Parts<'a, F>, Fault> {
        self.parts()
    }

    fn serialize_tuple(self, _: usize) -> Result<Parts<'a, F>, Fault> {
        self.parts()
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Parts<'a, F>, Fault> {
        self.parts()
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Parts<'a, F>, Fault> {
        self.parts()
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Parts<'a, F>, Fault> {
        self.parts()
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        _: &str,
        _: usize,
    ) -> Result<Impossible<(), Fault>, Fault> {
        Err(self.nested())
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        _: &str,
        _: usize,
    ) -> Result<Impossible<(), Fault>, Fault> {
        Err(self.nested())
    }
}

macro_rules! unnamed_parts {
    ($($trait:ident $method:ident;)*) => {$(
        impl<F: FnMut(Option<&str>, Cell<'_>)> ser::$trait for Parts<'_, F> {
            type Ok = ();
            type Error = Fault;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Fault> {
                self.part(None, value)
            }

            fn end(self) -> Result<(), Fault> {
                Ok(())
            }
        }
    )*};
}

unnamed_parts! {
    SerializeSeq serialize_element;
    SerializeTuple serialize_element;
    SerializeTupleStruct serialize_field;
}

impl<F: FnMut(Option<&str>, Cell<'_>)> ser::SerializeStruct for Parts<'_, F> {
    type Ok = ();
    type Error = Fault;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        name: &str,
        value: &T,
    ) -> Result<(), Fault> {
        self.part(Some(name), value)
    }

    fn skip_field(&mut self, name: &str) -> Result<(), Fault> {
        self.part(Some(name), &())
    }

    fn end(self) -> Result<(), Fault> {
        Ok(())
    }
}

impl<F: FnMut(Option<&str>, Cell<'_>)> ser::SerializeMap for Parts<'_, F> {
    type Ok = ();
    type Error = Fault;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Fault> {
        self.key = match serde_json::to_value(key).map_err(ser::Error::custom)? {
            serde_json::Value::String(text) => text,
            other => other.to_string(),
        };
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Fault> {
        value.serialize(Cells { take: self.take, name: Some(&self.key), is_row: false })
    }

    fn end(self) -> Result<(), Fault> {
        Ok(())
    }
}
