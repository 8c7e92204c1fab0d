//! An MPI program that calls Windrow for one phase of each step. Threads stand for its ranks.

use std::sync::{Arc, Barrier, Mutex, mpsc};

use windrow::containers::Counter;
use windrow::{Job, Result, Settings};

const PARTICLES: usize = 3000;

/// Stands for an MPI communicator.
struct Communicator {
    barrier: Barrier,
    slots: Mutex<Vec<Vec<u8>>>,
}

impl Communicator {
    fn all_gather(&self, rank: usize, own: &[u8], all: &mut [u8]) {
        self.slots.lock().unwrap()[rank] = own.to_vec();
        self.barrier.wait();
        all.copy_from_slice(&self.slots.lock().unwrap().concat());
        self.barrier.wait();
    }
}

fn cell(particle: usize, step: usize) -> u64 {
    (particle * particle % (101 + step)) as u64
}

/// For each step, the sum over all particles of the number of particles in the same cell.
fn run(rank: usize, size: usize, world: &Arc<Communicator>) -> Result<Vec<u64>> {
    let communicator = Arc::clone(world);
    let all_gather = move |own: &[u8], all: &mut [u8]| {
        communicator.all_gather(rank, own, all);
        Ok(())
    };
    let job = Job::join_hosted(rank, size, all_gather, &Settings::default())?;
    let mut totals = Vec::new();
    for step in 0..2 {
        let cells = Vec::from_iter((rank..PARTICLES).step_by(size).map(|it| cell(it, step)));
        let crowding = job.query(|pe| {
            let mut counts = Counter::<u64>::new(pe.world())?;
            cells.iter().for_each(|cell| counts.add(cell));
            counts.get_all(&cells)
        })?;

        // Between queries, the program has the communicator to itself.
        let mut sums = vec![[0; 8]; size];
        world.all_gather(
            rank,
            &crowding.iter().sum::<u64>().to_le_bytes(),
            sums.as_flattened_mut(),
        );
        totals.push(sums.into_iter().map(u64::from_le_bytes).sum());
    }
    job.finish()?;
    Ok(totals)
}

#[test]
fn queries_take_turns_with_the_hosts_own_collectives() {
    let expected = [0, 1].map(|step| {
        let mut counts = [0; 102];
        (0..PARTICLES).for_each(|particle| counts[cell(particle, step) as usize] += 1);
        counts.iter().map(|count| count * count).sum::<u64>()
    });
    for size in [1, 3] {
        let slots = Mutex::new(vec![Vec::new(); size]);
        let world = Arc::new(Communicator { barrier: Barrier::new(size), slots });
        let (sender, receiver) = mpsc::channel();
        for rank in 0..size {
            let (world, sender) = (Arc::clone(&world), sender.clone());
            std::thread::spawn(move || sender.send(run(rank, size, &world)));
        }
        for _ in 0..size {
            let totals = receiver.recv_timeout(crate::DEADLINE).expect("the job hung");
            assert_eq!(totals.unwrap(), expected, "{size} ranks");
        }
    }
}
