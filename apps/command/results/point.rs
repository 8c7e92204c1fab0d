//! A point of a sweep, and the axes that it lies on.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::harness::Mode;
use crate::units::{count, size};

/// One mode at one setting, as it was asked for. `None` is the default, or an axis that the kernel
/// or the mode does not have.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub kernel: String,
    pub mode: Mode,
    pub fabric: String,
    pub pes: u64,
    pub hops: Option<u64>,
    pub item_bytes: Option<u64>,
    pub buffer_bytes: Option<u64>,
    pub table_words: Option<u64>,
    pub skew: Option<f64>,
    /// The items or rows for each PE.
    pub items: Option<u64>,
    /// Stored only when on, so an unpacked point has the same key in every release.
    #[serde(default, skip_serializing_if = "Packing::is_off")]
    pub packing: Packing,
}

/// Whether buffers are packed on links that cross a network. On its axis, off is 0 and on is 1.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Packing {
    #[default]
    Off,
    On,
}

impl Packing {
    pub fn is_off(&self) -> bool {
        *self == Self::Off
    }

    pub fn name(self) -> &'static str {
        ["off", "on"][self as usize]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Axis {
    ItemBytes,
    BufferBytes,
    Pes,
    Hops,
    TableWords,
    Skew,
    Items,
    Packing,
}

impl Axis {
    pub const ALL: [Self; 8] = [
        Self::ItemBytes,
        Self::BufferBytes,
        Self::Pes,
        Self::Hops,
        Self::TableWords,
        Self::Skew,
        Self::Items,
        Self::Packing,
    ];

    pub fn name(self) -> &'static str {
        ["item size", "buffer size", "PEs", "hops", "table size", "skew", "input size", "packing"]
            [self as usize]
    }

    pub fn unit(self) -> &'static str {
        let each = ["words for each PE", "Zipf exponent", "items or rows for each PE"];
        ["bytes", "bytes", "count", "links crossed", each[0], each[1], each[2], "off or on"]
            [self as usize]
    }

    /// Whether the axis changes only buffers and routes, and so has no effect on raw modes.
    pub fn shapes_buffers(self) -> bool {
        matches!(self, Self::BufferBytes | Self::Hops | Self::Packing)
    }

    pub fn of(self, point: &Point) -> Option<f64> {
        let whole = match self {
            Self::ItemBytes => point.item_bytes,
            Self::BufferBytes => point.buffer_bytes,
            Self::Pes => Some(point.pes).filter(|&pes| pes > 0),
            Self::Hops => point.hops,
            Self::TableWords => point.table_words,
            Self::Skew => return point.skew,
            Self::Items => point.items,
            Self::Packing => point.packing_of_buffers().map(|packing| packing as u64),
        };
        whole.map(|value| value as f64)
    }

    /// Such as "8 KiB".
    pub fn show(self, value: f64) -> String {
        match self {
            Self::ItemBytes | Self::BufferBytes => size(value as u64),
            Self::TableWords | Self::Items => count(value as u64),
            Self::Packing => if value == 0.0 { Packing::Off } else { Packing::On }.name().into(),
            _ => value.to_string(),
        }
    }

    /// Such as "8 KiB buffers".
    pub fn phrase(self, value: f64) -> String {
        let (shown, plural) = (self.show(value), if value == 1.0 { "" } else { "s" });
        match self {
            Self::ItemBytes => format!("{shown} items"),
            Self::BufferBytes => format!("{shown} buffers"),
            Self::Pes => format!("{shown} PE{plural}"),
            Self::Hops => format!("{shown} hop{plural}"),
            Self::TableWords => format!("{shown} table word{plural}"),
            Self::Skew => format!("skew {shown}"),
            Self::Items => format!("-n {shown}"),
            Self::Packing => format!("packing {shown}"),
        }
    }
}

impl Point {
    /// A text that identifies the point: two keys are equal exactly if their points are.
    pub fn key(&self) -> String {
        serde_json::to_string(self).expect("it has no map")
    }

    /// `None` for a raw mode, which has no buffers to pack.
    pub fn packing_of_buffers(&self) -> Option<Packing> {
        (!self.mode.is_raw()).then_some(self.packing)
    }

    pub fn without(mut self, axis: Axis) -> Self {
        match axis {
            Axis::ItemBytes => self.item_bytes = None,
            Axis::BufferBytes => self.buffer_bytes = None,
            Axis::Pes => self.pes = 0,
            Axis::Hops => self.hops = None,
            Axis::TableWords => self.table_words = None,
            Axis::Skew => self.skew = None,
            Axis::Items => self.items = None,
            Axis::Packing => self.packing = Packing::Off,
        }
        self
    }

    /// This point with the mode `conveyor`, which identifies the setting that all modes share.
    pub fn setting(&self) -> Self {
        Self { mode: Mode::Conveyor, ..self.clone() }
    }

    /// The setting without hops, buffer size and packing: the setting of the raw modes that the
    /// point is compared with.
    pub fn workload(&self) -> Self {
        self.setting().without(Axis::Hops).without(Axis::BufferBytes).without(Axis::Packing)
    }

    /// Such as "With 8 B items on 2 PEs".
    pub fn situation(&self) -> String {
        let pes = Axis::Pes.phrase(self.pes as f64);
        let packing = if self.packing.is_off() { "" } else { " (packing on)" };
        match self.clone().without(Axis::Pes).without(Axis::Packing).values().as_str() {
            "" => format!("On {pes}{packing}"),
            others => format!("With {others} on {pes}{packing}"),
        }
    }

    /// Such as "8 B items, 2 PEs".
    pub fn values(&self) -> String {
        let phrase = |axis: Axis| axis.of(self).filter(|&it| it > 0.0).map(|it| axis.phrase(it));
        Axis::ALL.into_iter().filter_map(phrase).join(", ")
    }
}

/// Prints the point's setting, without the mode.
impl fmt::Display for Point {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} over {}, {}", self.kernel, self.fabric, self.values())
    }
}
