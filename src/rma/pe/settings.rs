//! The settings that a program reads and changes while it runs.

use std::fmt;

use super::Pe;
use crate::Result;

impl Pe {
    /// The value that a [setting](crate::Settings::table) has been given, or `None` if it has its
    /// default.
    pub fn setting(&self, name: &str) -> Option<String> {
        self.world().settings.borrow().get(name).map(String::from)
    }

    /// Changes a setting that [is writable](crate::Setting::is_writable), for the conveyors and
    /// queues that this PE makes later. All members of their teams must have the same value.
    ///
    /// ```
    /// windrow::run_threads(4, |pe| {
    ///     pe.set("hops", 2)?;
    ///     assert_eq!(windrow::Conveyor::<u64>::new(pe.world())?.shape().hops, 2);
    ///     assert!(pe.set("fabric", "ofi").is_err());
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    pub fn set(&self, name: &str, value: impl fmt::Display) -> Result<()> {
        let settings = &self.world().settings;
        let current = settings.borrow().clone();
        current.rewrite(name, value).map(|changed| _ = settings.replace(changed))
    }
}
