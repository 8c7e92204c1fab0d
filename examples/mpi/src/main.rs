//! An MPI program that starts a Windrow job on a communicator: the even ranks make one job, and the
//! odd ranks another.
//!
//! ```sh
//! cargo build --release --manifest-path examples/mpi/Cargo.toml
//! mpiexec -n 5 examples/mpi/target/release/windrow-mpi-example
//! ```

use mpi::collective::SystemOperation;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{Communicator, CommunicatorCollectives};
use windrow::queue::ItemQueue;
use windrow::{Job, Pe, Result, Settings};

/// Collective: makes each process of the communicator a PE, with the same rank.
fn join(communicator: &SimpleCommunicator) -> Result<Job> {
    let (rank, size) = (communicator.rank() as usize, communicator.size() as usize);
    // The job keeps this copy, so the job must end before MPI does.
    let communicator = communicator.duplicate();
    let all_gather = move |own: &[u8], all: &mut [u8]| {
        communicator.all_gather_into(own, all);
        Ok(())
    };
    Job::join_hosted(rank, size, all_gather, &Settings::from_env()?)
}

/// Sends each number below 1000 to the PE that owns it, and returns the sum of what arrives here.
fn scatter(pe: &Pe) -> Result<u64> {
    let mut queue = ItemQueue::<u64>::new(pe.world())?;
    (0..1000).for_each(|number| queue.push(number % pe.size(), number as u64));
    queue.finish()?;
    Ok(std::iter::from_fn(|| queue.pop()).sum())
}

fn main() -> Result<()> {
    let universe = mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    let half = world.split_by_color(Color::with_value(world.rank() % 2)).expect("each has a color");

    let job = join(&half)?;
    let own = job.query(scatter)?;
    // Call MPI between queries, when no PE needs another to forward its items.
    let mut total = 0;
    world.all_reduce_into(&own, &mut total, SystemOperation::sum());
    job.finish()?;

    assert_eq!(total, 499_500 * world.size() as u64);
    if world.rank() == 0 {
        println!("{} ranks received a total of {total}", world.size());
    }
    Ok(())
}
