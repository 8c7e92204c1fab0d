//! Completes the updates of several containers together.

use crate::Result;
use crate::rma::{Call, Team};

/// A [`Map`](super::Map), [`Set`](super::Set), [`Counter`](super::Counter) or [`Array`](super::Array). No other
/// type can implement this trait.
pub trait Container: Updates {}

impl<T: Updates> Container for T {}

/// Users cannot name this trait.
pub trait Updates {
    /// Applies the updates that have come to this PE, and does not wait.
    fn serve(&mut self);
    /// Collective: completes all updates.
    fn complete(&mut self) -> Result<()>;
}

/// Collective: completes the updates of containers that were updated in one loop. Every PE lists them in the
/// same order. Returns the first error of any update.
///
/// A PE that waits here takes updates for all the containers. A PE in a read of one container takes updates
/// only for that container, so a slower PE's updates of the others could find no room.
///
/// ```
/// use windrow::containers::{Counter, Set, finish_all};
///
/// windrow::run_threads(2, |pe| {
///     let (mut seen, mut lengths) = (Set::<String>::new(pe.world())?, Counter::<usize>::new(pe.world())?);
///     for word in ["wind", "row"] {
///         seen.insert(word);
///         lengths.add(&word.len());
///     }
///     finish_all(pe.world(), &mut [&mut seen, &mut lengths])?;
///     assert_eq!([seen.len()?, lengths.len()?], [2, 2]);
///     Ok(())
/// })?;
/// # windrow::Result::Ok(())
/// ```
#[track_caller]
pub fn finish_all(team: &Team, containers: &mut [&mut dyn Container]) -> Result<()> {
    let _caller = team.enter_as("completes the updates of containers");
    let call = Call::plain("waits for the other PEs to end their updates");
    team.sum_while(&call, [0], &mut || containers.iter_mut().for_each(|it| it.serve()))?;
    // After an error the other containers still finish, so that they can be dropped.
    let outcomes = Vec::from_iter(containers.iter_mut().map(|it| it.complete()));
    outcomes.into_iter().collect()
}
