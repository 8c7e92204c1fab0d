//! `windrow info`: what this machine offers, and the settings that a job would get.

use std::io::Write;

use windrow::Settings;

use crate::Failure;
use crate::job_options::JobOptions;

pub fn show(job: &JobOptions) -> Result<(), Failure> {
    let network = windrow::describe_network(&job.settings()?);
    let mut text = format!("windrow {}\n\n{network}\n", env!("CARGO_PKG_VERSION"));
    for setting in Settings::table() {
        let value = job.value(setting).map_or("not set".into(), |(value, _)| value);
        text +=
            &format!("--{}, {}: {value}\n    {}\n", setting.name, setting.variable, setting.help);
    }
    std::io::stdout().write_all(text.as_bytes()).map_err(|cause| Failure::new(1, cause))
}
