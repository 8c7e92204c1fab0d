//! Scatter: every item is stored at a random place of a distributed table.

mod input;
mod parcels;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use clap::Arg;
use windrow::rma::Symmetric;
use windrow::{Error, ErrorKind, Pe, Result};

use self::input::Items;
pub use self::input::Options;
use self::parcels::{Courier, courier};
use crate::harness::{
    self, Answer, Carrier, Input, Kernel, Mode, Verdict, WORD, Work, pack, unpack,
};

/// The checksum keeps this many bits, so that any JSON reader holds it exactly.
const CHECKSUM_BITS: u32 = 48;
const NO_FILES: &str = "scatter reads no file, and writes no answer";

struct Scatter<'pe> {
    pe: &'pe Pe,
    items: Items,
    table: Symmetric<'pe, u64>,
    /// Whether each of this PE's places gets an item.
    taken: Vec<bool>,
    couriers: BTreeMap<Mode, Box<dyn Courier + 'pe>>,
}

/// Hides and refuses the flags that other kernels have for their files.
pub fn without_files(arg: Arg) -> Arg {
    match arg.get_id().as_str() {
        "output" => arg.hide(true).value_parser(|_: &str| Err::<std::path::PathBuf, _>(NO_FILES)),
        "output_format" | "output_parts" => arg.hide(true),
        "once" => arg.requires("json"),
        "layout" => arg.hide(true).requires("file"),
        _ => harness::without_files(arg, NO_FILES),
    }
}

pub fn prepare<'pe>(
    pe: &'pe Pe,
    input: &Input,
    options: &Options,
) -> Result<Box<dyn Kernel + 'pe>> {
    let items = Items::new(pe, input, options)?;
    let (table, taken) = (pe.alloc(items.places as usize * items.words)?, items.taken());
    table.prefer_huge_pages();
    Ok(Box::new(Scatter { pe, items, table, taken, couriers: BTreeMap::new() }))
}

/// Calls `put` with the rank, the offset and the words of each item. The sizes that are most often
/// measured get a loop of their own, as they would have in a program.
#[inline(always)]
fn each_item<'a>(items: &'a Items, put: impl Fn(usize, usize, &'a [u64])) {
    #[inline(always)]
    fn of<'a>(words: usize, items: &'a Items, put: impl Fn(usize, usize, &'a [u64])) {
        for &target in &items.targets {
            let (rank, place) = unpack(target);
            put(rank, place as usize * words, &items.source(target)[..words]);
        }
    }
    match items.words {
        1 => of(1, items, put),
        2 => of(2, items, put),
        4 => of(4, items, put),
        8 => of(8, items, put),
        words => of(words, items, put),
    }
}

fn directly(items: &Items, table: &Symmetric<u64>) {
    each_item(
        items,
        #[inline(always)]
        |rank, offset, words| table.put_slice(rank, offset, words),
    );
}

fn without_blocking(pe: &Pe, items: &Items, table: &Symmetric<u64>) {
    let table = table.view();
    pe.scope(|scope| {
        each_item(
            items,
            #[inline(always)]
            |rank, offset, words| scope.put_slice(table, rank, offset, words),
        )
    });
}

impl Kernel for Scatter<'_> {
    fn work(&self) -> Work {
        Work { items: self.items.total, item_bytes: self.items.words * WORD as usize }
    }

    fn carrier(&self, mode: Mode) -> Option<Carrier> {
        self.couriers.get(&mode).map(|courier| courier.carrier())
    }

    fn reset(&mut self, mode: Mode) -> Result<()> {
        if let (Entry::Vacant(entry), false) = (self.couriers.entry(mode), mode.is_raw()) {
            entry.insert(courier(self.pe, mode, self.items.words)?);
        }
        self.table.with_local(|table| table.fill(0))
    }

    fn run(&mut self, mode: Mode) -> Result<()> {
        let Self { pe, items, table, couriers, .. } = self;
        match mode {
            Mode::Direct => directly(items, table),
            Mode::DirectNbi => without_blocking(pe, items, table),
            _ => {
                let courier = couriers.get_mut(&mode).expect("reset comes before run");
                table.with_local(|own| courier.scatter(items, own))??
            }
        }
        Ok(())
    }

    fn check(&mut self) -> Result<Verdict> {
        let Self { pe, items, table, taken, .. } = self;
        let (wrong, sum) = table.with_local(|table| {
            let (mut wrong, mut sum) = (0, 0_u64);
            for (place, (item, &is_taken)) in table.chunks(items.words).zip(&*taken).enumerate() {
                let (target, mask) = (pack((pe.rank(), place)), u64::from(is_taken).wrapping_neg());
                let (mut difference, mut total) = (0, 0_u64);
                for (&word, &expected) in item.iter().zip(items.source(target)) {
                    difference |= word ^ expected & mask;
                    total = total.wrapping_add(word);
                }
                wrong += u64::from(difference != 0);
                sum = sum.wrapping_add(total.wrapping_mul(2 * target + 1));
            }
            (wrong, sum)
        })?;
        let checksum = pe.world().sum(sum)? >> (64 - CHECKSUM_BITS);
        Ok(Verdict { wrong: pe.world().sum(wrong)?, result: vec![("checksum", checksum)] })
    }

    fn answer(&mut self) -> Result<Answer<'_>> {
        Err(Error::new(ErrorKind::Setting, NO_FILES))
    }
}

#[test]
fn a_lost_damaged_or_stray_item_fails_the_check() {
    #[derive(clap::Parser)]
    struct Flags {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        options: Options,
    }
    let Flags { input, options } = clap::Parser::parse_from(["", "-n40", "--item-bytes=24"]);
    let options = crate::harness::Size::scaled(&options, 0.5).unwrap();
    windrow::run(|pe| {
        let items = Items::new(pe, &input, &options)?;
        let (table, taken) = (pe.alloc(40 * 3)?, items.taken());
        let places = [true, false].map(|wanted| taken.iter().position(|&it| it == wanted).unwrap());
        let mut kernel = Scatter { pe, items, table, taken, couriers: BTreeMap::new() };
        assert_eq!(kernel.check()?.wrong, 20);
        kernel.run(Mode::Direct)?;
        for (faults, place) in places.into_iter().enumerate() {
            assert_eq!(kernel.check()?.wrong, faults as u64);
            kernel.table.put(0, 3 * place + 2, 7);
        }
        assert_eq!(kernel.check()?.wrong, 2);
        Ok(())
    })
    .unwrap();
}
