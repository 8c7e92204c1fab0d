//! Splitting, querying and destroying teams.

use std::ffi::c_int;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use windrow::rma::{Team, TeamConfig};
use windrow::{ErrorKind, Result};

use crate::fault::Name;
use crate::job::{self, Job, LockedJob, NO_TEAM, SHARED, TeamHandle};

/// The answer to a query, or -1 if the team is `SHMEM_TEAM_INVALID` or there is no answer.
fn query(name: Name, team: TeamHandle, get: impl Fn(&LockedJob, &Team) -> Option<usize>) -> c_int {
    let locked = Job::lock(name);
    let answer = (team != NO_TEAM).then(|| get(&locked, locked.team(name, team)));
    answer.flatten().map_or(-1, |answer| answer as c_int)
}

#[unsafe(no_mangle)]
extern "C" fn windrow_team_my_pe(name: Name, team: TeamHandle) -> c_int {
    query(name, team, |_, team| Some(team.rank()))
}

#[unsafe(no_mangle)]
extern "C" fn windrow_team_n_pes(name: Name, team: TeamHandle) -> c_int {
    query(name, team, |_, team| Some(team.size()))
}

#[unsafe(no_mangle)]
extern "C" fn windrow_team_contexts(name: Name, team: TeamHandle) -> c_int {
    query(name, team, |_, team| Some(team.config().contexts))
}

#[unsafe(no_mangle)]
extern "C" fn windrow_team_translate(
    name: Name,
    from: TeamHandle,
    pe: c_int,
    to: TeamHandle,
) -> c_int {
    query(name, from, |locked, from| {
        from.translate(usize::try_from(pe).ok()?, (to != NO_TEAM).then(|| locked.team(name, to))?)
    })
}

fn config(contexts: c_int) -> TeamConfig {
    TeamConfig::new().with_contexts(contexts.max(0) as usize)
}

/// Stores the handles of a split's teams, and returns 0. If the split is impossible or there is no
/// room, stores `SHMEM_TEAM_INVALID` and returns 1.
fn split<const N: usize>(
    name: Name,
    parent: TeamHandle,
    handles: [&mut TeamHandle; N],
    split: impl Fn(&Team) -> Result<[Option<Team>; N]>,
) -> c_int {
    static NEXT: AtomicUsize = AtomicUsize::new(SHARED + 1);
    let locked = Job::lock(name);
    let teams = match (parent != NO_TEAM).then(|| split(locked.team(name, parent))) {
        Some(Err(error)) if matches!(error.kind(), ErrorKind::Misuse | ErrorKind::Memory) => None,
        outcome => outcome.map(|outcome| name.check(outcome)),
    };
    let status = teams.is_none().into();
    for (out, team) in handles.into_iter().zip(teams.unwrap_or([const { None }; N])) {
        *out = team.map_or(NO_TEAM, |team| {
            let handle = NEXT.fetch_add(1, Relaxed);
            locked.owned().teams.insert(handle, Rc::new(team));
            handle
        });
    }
    status
}

/// A negative `start` or `size` is cast to a number past the end of any team, so the split fails.
#[unsafe(no_mangle)]
extern "C" fn windrow_split_strided(
    name: Name,
    parent: TeamHandle,
    start: c_int,
    stride: c_int,
    size: c_int,
    contexts: c_int,
    team: &mut TeamHandle,
) -> c_int {
    let (start, stride, size) = (start as usize, stride as isize, size as usize);
    split(name, parent, [team], |parent| {
        Ok([parent.split_strided(start, stride, size, config(contexts))?])
    })
}

#[unsafe(no_mangle)]
extern "C" fn windrow_split_2d(
    name: Name,
    parent: TeamHandle,
    width: c_int,
    row_contexts: c_int,
    row: &mut TeamHandle,
    column_contexts: c_int,
    column: &mut TeamHandle,
) -> c_int {
    split(name, parent, [row, column], |parent| {
        let configs = [row_contexts, column_contexts].map(config);
        Ok(parent.split_2d(width.max(0) as usize, configs)?.map(Some))
    })
}

/// Destroys a team and its contexts, without waiting for the other members. The team's memory is
/// freed when its parent next splits or allocates.
#[unsafe(no_mangle)]
extern "C" fn windrow_team_destroy(name: Name, team: TeamHandle) {
    if team == NO_TEAM || job::is_exiting() {
        return;
    }
    let locked = Job::lock(name);
    if team <= SHARED {
        name.misuse("SHMEM_TEAM_WORLD and SHMEM_TEAM_SHARED cannot be destroyed");
    }
    locked.team(name, team);
    let contexts = Vec::from_iter(locked.owned().contexts.extract_if(.., |_, it| it.team == team));
    drop(contexts);
    locked.owned().teams.remove(&team);
}
