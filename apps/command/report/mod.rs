//! `windrow report`: what stored sweeps found, as text, as a page and as plots.

mod advice;
mod chart;
mod findings;
mod heat;
mod page;
mod panel;
mod plots;
mod scale;
mod sheet;
mod table;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use self::panel::Panel;
use crate::failure::Failure;
use crate::files::replace;
use crate::results::{CSV, Sweep, holds_sweep, is_our_csv, write_csv};
use crate::text::plain;

const PAGE: &str = "report.html";

#[derive(clap::Args)]
pub struct Options {
    /// The folders of up to 6 sweeps; each later sweep is compared with the first
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// The folder to write the report to [default: the sweep's folder, or `comparison` for several
    /// sweeps]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Options {
    pub fn start(&self) -> Result<(), Failure> {
        if self.folders.len() > sheet::STYLES.len() {
            let most = sheet::STYLES.len();
            return Err(Failure::usage(format!("a report compares up to {most} sweeps")));
        }
        let mut sweeps: Vec<_> = self.folders.iter().map(|it| Sweep::read(it)).try_collect()?;
        let twins = Vec::from_iter(sweeps.iter().map(|it| it.name.clone()).duplicates());
        for (sweep, number) in sweeps.iter_mut().zip(1..).filter(|it| twins.contains(&it.0.name)) {
            sweep.name += &format!(" ({number})");
        }
        let own = self.folders.iter().exactly_one().ok().map(PathBuf::as_path);
        let out = self.out.as_deref().or(own).unwrap_or(Path::new("comparison"));
        let refuse = |cause: String| Failure::new(1, format!("{}: {cause}", out.display()));
        let is_own = own.is_some_and(|own| own.canonicalize().ok() == out.canonicalize().ok());
        let is_foreign = |name: &str, is_ours: fn(&str) -> bool| {
            let path = out.join(name);
            path.exists() && !text(&path).is_some_and(|text| is_ours(&text))
        };
        let is_taken =
            || holds_sweep(out) || is_foreign(PAGE, page::is_ours) || is_foreign(CSV, is_our_csv);
        if !is_own && is_taken() {
            return Err(refuse(
                "the folder holds results that would be lost; give another --out".into(),
            ));
        }
        std::fs::create_dir_all(out).map_err(|cause| refuse(cause.to_string()))?;
        publish(&sweeps, out, true)
    }
}

fn text(path: &Path) -> Option<String> {
    path.is_file().then(|| std::fs::read_to_string(path).ok())?
}

/// Removes the plots of the folder's earlier report, except those that the user has edited.
fn remove_plots(folder: &Path) {
    let page = text(&folder.join(PAGE)).filter(|it| page::is_ours(it)).unwrap_or_default();
    for (svg, file) in page::plots(&page) {
        let path = folder.join(file);
        if path.parent() == Some(folder) && text(&path).is_some_and(|saved| saved == svg) {
            // A plot that cannot be removed does no harm to the new report.
            let _ = std::fs::remove_file(path);
        }
    }
}

/// Writes report.html, its plots and results.csv. If `prints`, also prints the table and the
/// findings.
pub fn publish(sweeps: &[Sweep], folder: &Path, prints: bool) -> Result<(), Failure> {
    let panels = Panel::all(sweeps);
    let (findings, sections) = (findings::find(sweeps, &panels), plots::draw(sweeps, &panels));
    write_csv(sweeps, folder)?;
    remove_plots(folder);
    for plot in sections.iter().flat_map(|section| &section.plots) {
        replace(&folder.join(&plot.file), plot.svg.0.as_bytes())?;
    }
    let (path, page) = (folder.join(PAGE), page::page(sweeps, &findings, &sections));
    replace(&path, page.0.as_bytes())?;
    if !prints {
        return Ok(());
    }
    let mut lines = Vec::new();
    for sweep in sweeps {
        lines.push(sweep.name.clone());
        lines.extend(table::Table::of(sweep).lines());
        lines.push(String::new());
    }
    lines.extend(findings.iter().flat_map(findings::Finding::lines));
    lines.push(format!("The report is {}", path.display()));
    let text = String::from_iter(lines.iter().map(|line| plain(line) + "\n"));
    match io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(1, format!("cannot print results: {cause}")))
        }
        _ => Ok(()),
    }
}
