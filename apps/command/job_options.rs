//! A flag for each row of the library's table of settings.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use windrow::{Setting, Settings};

use crate::failure::Failure;

/// The settings that a sweep takes as lists, or that would disturb its timings.
pub const SWEEPS_OWN: [&str; 8] =
    ["pes", "fabric", "hops", "buffer-bytes", "packing", "tools", "tools-dir", "sample-interval"];

/// The settings that the command line gives, or else the environment.
#[derive(Clone)]
pub struct JobOptions<const IN_SWEEP: bool = false>(Vec<(&'static Setting, String)>);

impl<const IN_SWEEP: bool> JobOptions<IN_SWEEP> {
    /// The settings that have a flag.
    pub fn table() -> impl Iterator<Item = &'static Setting> {
        Settings::table().iter().filter(|it| !(IN_SWEEP && SWEEPS_OWN.contains(&it.name)))
    }

    pub fn settings(&self) -> Result<Settings, Failure> {
        Self::table().try_fold(Settings::default(), |settings, setting| {
            let Some((value, source)) = self.value(setting) else { return Ok(settings) };
            settings
                .with(setting.name, value)
                .map_err(|cause| Failure::usage(format!("{source}{cause}")))
        })
    }

    /// The value of a setting, if it was given, and the prefix for its name in a message: `--` for
    /// a flag, or else the variable.
    pub fn value(&self, setting: &Setting) -> Option<(String, String)> {
        let flag = self.0.iter().find(|(given, _)| given.name == setting.name);
        let variable = setting.in_env().map(|(name, value)| (value, format!("{name}: ")));
        flag.map(|(_, value)| (value.clone(), "--".into())).or(variable)
    }

    pub fn is_set(&self, name: &str) -> bool {
        Settings::table()
            .iter()
            .any(|setting| setting.name == name && self.value(setting).is_some())
    }

    /// Acts as if the flag of the setting `name` had this value, unless the command line has that flag.
    pub fn supply(&mut self, name: &str, value: impl ToString) {
        let setting = Self::table().find(|it| it.name == name).expect("the setting has a flag");
        if self.0.iter().all(|(given, _)| given.name != name) {
            self.0.push((setting, value.to_string()));
        }
    }

    /// The flags, as variables for another program.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(setting, value)| (setting.variable, value.as_str()))
    }
}

impl<const IN_SWEEP: bool> Args for JobOptions<IN_SWEEP> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::table().map(|setting| {
            Arg::new(setting.name)
                .long(setting.name)
                .value_name(setting.values)
                .help(format!("{} [env: {}]", setting.help, setting.variable))
                .help_heading("Job options")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const IN_SWEEP: bool> FromArgMatches for JobOptions<IN_SWEEP> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |setting: &'static Setting| {
            Some((setting, matches.get_one::<String>(setting.name)?.clone()))
        };
        Ok(Self(Self::table().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|options| *self = options)
    }
}
