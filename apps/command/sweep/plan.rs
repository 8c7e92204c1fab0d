//! Turns lists of settings into the points to run, and says what it leaves out.

use std::collections::HashSet;

use itertools::{Itertools, iproduct};
use windrow::Settings;

use crate::failure::Failure;
use crate::harness::{USUAL_TABLE_WORDS, name};
use crate::kernels::{Family, Profile};
use crate::results::{Asked, Axis, Choice, Packing, Point};

/// The most combinations in a sweep, counted before any is left out.
const MOST_POINTS: usize = 10_000;
/// More PEs than this, all on one machine, would take the default sweep far past a minute.
const MOST_USUAL_PES: u64 = 16;
const TOUR_ITEMS: [u64; 8] = [8, 32, 128, 512, 2 << 10, 8 << 10, 32 << 10, 64 << 10];
const TOUR_BUFFERS: [u64; 5] = [1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10];

#[derive(Default)]
pub struct Plan {
    /// The distinct points. The modes of one setting are next to each other, and run as one job.
    pub points: Vec<Point>,
    /// A sentence for each kind of combination that is not run.
    pub left_out: Vec<String>,
    keys: HashSet<String>,
}

/// The list, or if it is empty, the default.
fn or<T: Clone>(list: &[T], default: &[T]) -> Vec<T> {
    if list.is_empty() { default } else { list }.to_vec()
}

impl Plan {
    pub fn new(asked: &Asked, settings: &Settings) -> Result<Self, Failure> {
        let cores = crate::run::cores() as u64;
        let usual_pes = cores.clamp(2, MOST_USUAL_PES);
        let fabrics: &[&str] = if asked.launcher.is_some() { &["auto"] } else { &["shm", "ofi"] };
        let fabrics = or(&asked.fabric, &Vec::from_iter(fabrics.iter().map(|&it| it.into())));
        let mut plan = Self::default();
        for fabric in fabrics.into_iter().unique() {
            if let Some(reason) = unusable(&fabric, asked, settings) {
                plan.leave_out(format!("{fabric}, as {reason}"));
                continue;
            }
            let base =
                Asked { fabric: vec![fabric], pes: or(&asked.pes, &[usual_pes]), ..asked.clone() };
            for part in if asked.is_tour() { tour(base, asked.pes.is_empty()) } else { vec![base] }
            {
                plan.cross(&part)?;
            }
        }
        if plan.points.is_empty() {
            let reasons = plan.left_out.join("; ");
            return Err(Failure::usage(format!("no point is left to run; left out: {reasons}")));
        }
        Ok(plan)
    }

    fn leave_out(&mut self, what: String) {
        if !self.left_out.contains(&what) {
            self.left_out.push(what);
        }
    }

    /// Adds every combination of the lists that makes sense, on one fabric.
    fn cross(&mut self, asked: &Asked) -> Result<(), Failure> {
        let packings = self.packings(asked);
        for kernel in or(&asked.kernel, &["scatter".into()]).into_iter().unique() {
            let Profile { modes, family, .. } = *Profile::of(&kernel).expect("the flag checks it");
            if family == Family::Items && asked.file.is_some() {
                self.leave_out(format!("{kernel}, as it reads no file"));
                continue;
            }
            let (modes, lacking): (Vec<_>, Vec<_>) =
                or(&asked.mode, modes).into_iter().partition(|mode| modes.contains(mode));
            for mode in lacking {
                self.leave_out(format!("{} for {kernel}, which has no such mode", name(mode)));
            }
            let is_made = asked.file.is_none();
            let has_table = is_made && family == Family::Cells;
            let subject = if is_made { kernel.clone() } else { format!("{kernel} on a file") };
            let sizes = (Axis::ItemBytes, family == Family::Items);
            let sizes = self.values(&subject, sizes, &asked.item_bytes, 8);
            let tables = (Axis::TableWords, has_table);
            let tables = self.values(&subject, tables, &asked.table_words, USUAL_TABLE_WORDS);
            let skews = (Axis::Skew, has_table || family == Family::Items);
            let skews = self.values(&subject, skews, &asked.skew, 0.0);
            let counts = or(&Vec::from_iter(asked.items.iter().copied().map(Some)), &[None]);
            let [hops, buffers] =
                [&asked.hops, &asked.buffer_bytes].map(|it| or(it, &[Choice(None)]));

            let lists = [&counts, &sizes, &tables].map(Vec::len).into_iter();
            let lists = lists.chain([asked.pes.len(), skews.len(), hops.len(), buffers.len()]);
            let more = lists.fold(modes.len() * packings.len(), usize::saturating_mul);
            if more.saturating_add(self.points.len()) > MOST_POINTS {
                let message = format!("a sweep has up to {MOST_POINTS} points; shorten the lists");
                return Err(Failure::usage(message));
            } else if more == 0 {
                continue;
            }
            for (&pes, items, item_bytes, table_words, skew, hops, buffer, &packing, mode) in
                iproduct!(&asked.pes, counts, sizes, tables, skews, hops, buffers, &packings, modes)
            {
                self.add(Point {
                    kernel: kernel.clone(),
                    mode,
                    fabric: asked.fabric[0].clone(),
                    pes,
                    hops: hops.0,
                    item_bytes,
                    buffer_bytes: buffer.0,
                    table_words,
                    skew,
                    items,
                    packing,
                });
            }
        }
        Ok(())
    }

    /// The values of packing on one fabric: only off, if no link there can cross a network.
    fn packings(&mut self, asked: &Asked) -> Vec<Packing> {
        let fabric = asked.fabric[0].as_str();
        let is_one_node = asked.launcher.is_none() && !asked.settings.contains_key("pes-per-node");
        let is_shared_memory = fabric == "shm" || fabric == "auto" && is_one_node;
        if is_shared_memory && asked.packing.contains(&Packing::On) {
            self.leave_out(format!("packing over {fabric}, where no link crosses a network"));
            return vec![Packing::Off];
        }
        or(&asked.packing, &[Packing::Off])
    }

    /// The values of an axis; a single `None` if the kernel does not have that axis.
    fn values<T: Copy>(
        &mut self,
        kernel: &str,
        (axis, applies): (Axis, bool),
        list: &[T],
        default: T,
    ) -> Vec<Option<T>> {
        if applies {
            return or(list, &[default]).into_iter().map(Some).collect();
        } else if !list.is_empty() {
            self.leave_out(format!("{} for {kernel}, where it cannot be set", axis.name()));
        }
        vec![None]
    }

    fn add(&mut self, mut point: Point) {
        if point.mode.is_raw() && !point.packing.is_off() {
            self.leave_out("packing for the raw modes, which have no buffers to pack".into());
            point.packing = Packing::Off;
        }
        if point.fabric == "ofi" && point.pes == 1 {
            return self.leave_out("ofi for one PE, which would not use it".into());
        } else if point.mode.is_raw() && point.setting() != point.workload() {
            let reason = "raw modes have no buffers, so each runs only once";
            self.leave_out(format!("hops and buffer sizes for the raw modes; {reason}"));
            point = Point { mode: point.mode, ..point.workload() };
        } else if point.buffer_bytes.is_some_and(|bytes| Some(bytes) < point.item_bytes) {
            return self.leave_out("buffers that are smaller than their items".into());
        }
        if self.keys.insert(point.key()) {
            self.points.push(point);
        }
    }
}

/// Why a fabric cannot be swept. Through a launcher, only the jobs can tell if there is libfabric.
fn unusable(fabric: &str, asked: &Asked, settings: &Settings) -> Option<&'static str> {
    match (fabric, &asked.launcher) {
        ("sim", Some(_)) => Some("no launcher can start simulated PEs"),
        ("ofi", None) if windrow::describe_network(settings).is_err() => {
            Some("libfabric was not found (see `windrow info`)")
        }
        _ => None,
    }
}

/// The default experiments, each of which changes one thing.
fn tour(base: Asked, chooses_pes: bool) -> Vec<Asked> {
    let most = *base.pes.iter().max().expect("it has a default");
    // With fewer than four PEs, a route of several hops is the same as a direct route.
    let ladder = [2, 4, 8, most].into_iter().filter(|&pes| pes <= most.max(4)).sorted().dedup();
    let ladder = if chooses_pes { ladder.collect() } else { base.pes.clone() };
    let choices = |values: &[u64]| values.iter().map(|&value| Choice(Some(value))).collect();
    let at_most = Asked { pes: vec![most], ..base };
    let routed = vec![*ladder.iter().max().expect("it is not empty")];
    vec![
        Asked { item_bytes: TOUR_ITEMS.into(), ..at_most.clone() },
        Asked { buffer_bytes: choices(&TOUR_BUFFERS), ..at_most.clone() },
        Asked { pes: ladder, ..at_most.clone() },
        Asked { pes: routed, hops: choices(&[1, 2, 3]), ..at_most },
    ]
}

/// The points at the start of a list that run as one job: those of one setting, and the raw modes
/// that they are compared with.
pub fn first_job(points: &[Point]) -> &[Point] {
    let shaped = |point: &&Point| !point.mode.is_raw();
    let Some(first) = points.first() else { return points };
    let setting = points.iter().find(shaped).map(Point::setting);
    let belongs = |point: &&Point| {
        point.workload() == first.workload()
            && (point.mode.is_raw() || Some(point.setting()) == setting)
    };
    &points[..points.iter().take_while(belongs).count()]
}
