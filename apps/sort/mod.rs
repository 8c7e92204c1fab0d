//! Sort: random 8-byte keys, each with an 8-byte payload.

use clap::Arg;
use windrow::containers::Sorter;
use windrow::{Pe, Result};

use crate::harness::{
    self, Answer, Input, Kernel, Mode, Row, Size, Verdict, Work, count, draw, part, skew,
};

/// The keys that a skewed input draws from.
const SKEWED_KEYS: u64 = 1 << 32;

/// A key, and the element's position in the input of all PEs.
type Element = [u64; 2];

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Elements for each PE
    #[arg(short = 'n', long, value_name = "N", default_value = "1M", value_parser = count::<0>)]
    items: u64,
    /// Zipf exponent of the keys: key k is chosen in proportion to 1 / (k + 1)^S; 0 is uniform
    #[arg(long, value_name = "S", default_value_t = 0.0, value_parser = skew)]
    skew: f64,
}

impl Size for Options {
    fn scaled(&self, share: f64) -> Option<Self> {
        Some(Self { items: part(self.items, share), ..*self })
    }
}

/// Hides the flags for files, which this kernel does not read.
pub fn without_files(arg: Arg) -> Arg {
    match arg.get_id().as_str() {
        "layout" => arg.hide(true).requires("file"),
        _ => harness::without_files(arg, "sort generates its elements"),
    }
}

struct Sort<'pe> {
    pe: &'pe Pe,
    input: Vec<Element>,
    /// The input before a run, and this PE's part of the answer after.
    elements: Vec<Element>,
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &Options,
) -> Result<Box<dyn Kernel + 'pe>> {
    let &Options { items, skew } = options;
    input.footprint.check(
        pe,
        &format!("-n {items}"),
        items.saturating_mul(pe.size() as u64),
        0.0,
    )?;
    let keys = draw(pe, input, if skew > 0.0 { SKEWED_KEYS } else { u64::MAX }, skew);
    let positions = items * pe.rank() as u64..items * (pe.rank() as u64 + 1);
    let mut input = Vec::with_capacity(items as usize);
    input.extend(keys.zip(positions).map(Element::from));
    Ok(Box::new(Sort { pe, input, elements: Vec::new() }))
}

fn hash(one: u64, other: u64) -> u64 {
    let mix = |word| fastrand::Rng::with_seed(word).u64(..);
    mix(mix(one) ^ other)
}

impl Kernel for Sort<'_> {
    fn work(&self) -> Work {
        Work { items: (self.input.len() * self.pe.size()) as u64, item_bytes: size_of::<Element>() }
    }

    fn reset(&mut self, _: Mode) -> Result<()> {
        self.elements = Vec::new();
        self.elements.clone_from(&self.input);
        Ok(())
    }

    fn run(&mut self, _: Mode) -> Result<()> {
        let elements = std::mem::take(&mut self.elements);
        self.elements =
            Sorter::new(self.pe.world()).plain_by_key(elements, |element| element[0])?;
        Ok(())
    }

    /// The keys must ascend within and across PEs, and the elements must have the input's sum of hashes.
    fn check(&mut self) -> Result<Verdict> {
        let (world, elements) = (self.pe.world(), &self.elements);
        let sum = |all: &[Element]| {
            world.sum(all.iter().map(|it| hash(it[0], it[1])).fold(0, u64::wrapping_add))
        };
        let ends = world.collect(&Vec::from_iter(
            elements.first().into_iter().chain(elements.last()).map(|it| it[0]),
        ))?;
        let descents = elements.windows(2).filter(|pair| pair[0][0] > pair[1][0]).count() as u64;
        let wrong = world.sum(descents)?
            + u64::from(!ends.is_sorted() || sum(elements)? != sum(&self.input)?);
        let (first, _) = world.prefix_sum(elements.len() as u64)?;
        let checksum = world.sum(
            elements.iter().zip(first..).map(|(it, at)| hash(it[0], at)).fold(0, u64::wrapping_add),
        )?;
        Ok(Verdict { wrong, result: vec![("checksum", checksum)] })
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        let rows = self.elements.iter().map(|element| (0, Row::new(element.map(Into::into))));
        Ok(Answer::new(&["key", "position"], rows))
    }
}
