//! Lets plain data stand where a serde type is wanted.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Makes [plain data](crate::plain_data) a key or a value of a container. The data travels as its own bytes.
///
/// ```
/// use windrow::containers::{Plain, Set};
///
/// windrow::plain_data! {
///     #[derive(PartialEq, Eq)]
///     struct Cell { row: u32, column: u32 }
/// }
///
/// windrow::run_threads(2, |pe| {
///     let mut cells = Set::<Plain<Cell>>::new(pe.world())?;
///     cells.insert(&Plain(Cell { row: 1, column: 2 }));
///     assert_eq!(cells.len()?, 1);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Plain<T>(pub T);

impl<T: Pod> Serialize for Plain<T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytemuck::bytes_of(&self.0))
    }
}

impl<'de, T: Pod> Deserialize<'de> for Plain<T> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(FromBytes(PhantomData)).map(Self)
    }
}

struct FromBytes<T>(PhantomData<T>);

impl<T: Pod> Visitor<'_> for FromBytes<T> {
    type Value = T;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} bytes", size_of::<T>())
    }

    #[inline]
    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<T, E> {
        bytemuck::try_pod_read_unaligned(bytes).map_err(|_| E::invalid_length(bytes.len(), &self))
    }
}
