//! A host that keeps a job in a struct, asks it many queries, and has an error type of its own.

use std::error::Error as _;
use std::fmt;

use windrow::graph::{BfsOptions, SparseMatrix, bfs};
use windrow::queue::ItemQueue;
use windrow::{Error, ErrorKind, Job, Pe, Settings};

#[derive(Debug, PartialEq)]
enum Failure {
    Odd(u64),
    Windrow(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Windrow(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Odd(number) => write!(out, "{number} is odd"),
            Self::Windrow(error) => error.fmt(out),
        }
    }
}

struct Service {
    job: Job,
    path: SparseMatrix,
}

impl Service {
    fn start(job: Job) -> Result<Self, Failure> {
        let edges = (0..9_u64).map(|vertex| (vertex, vertex + 1));
        let path = job.query(|pe| SparseMatrix::from_entries(pe.world(), 10, 10, edges))?;
        Ok(Self { job, path })
    }

    fn reach(&self, source: u64) -> Result<usize, Failure> {
        self.job.query(|pe| {
            if source % 2 == 1 {
                return Err(Failure::Odd(source));
            }
            let depths = bfs(pe.world(), &self.path, source, BfsOptions::new())?;
            pe.check_query()?;
            Ok(pe.world().sum(depths.iter().filter(|&&depth| depth < u64::MAX).count())?)
        })
    }
}

#[test]
fn a_host_owns_its_job_and_survives_bad_queries() -> Result<(), Failure> {
    let alone = |own: &[u8], all: &mut [u8]| {
        all.copy_from_slice(own);
        Ok(())
    };
    let settings = Settings::default();
    for job in [Job::join(&settings)?, Job::join_hosted(0, 1, alone, &settings)?] {
        let service = Service::start(job)?;
        assert_eq!(service.reach(3), Err(Failure::Odd(3)));
        let Err(Failure::Windrow(error)) = service.reach(10) else {
            panic!("there is no vertex 10")
        };
        assert_eq!((error.kind(), service.reach(4)), (ErrorKind::Input, Ok(6)));
        assert_eq!((service.job.rank(), service.job.size(), service.job.failure()), (0, 1, None));
        service.job.finish()?;
    }
    Ok(())
}

/// Sends each word's number to PE 0, and returns their sum.
fn add_up(pe: &Pe, queue: &mut ItemQueue<u64>, word: &str) -> windrow::Result<u64> {
    queue.reset()?;
    queue.push(0, 100);
    let refuse = |cause| Error::new(ErrorKind::Other, "no number").with_source(cause);
    queue.push(0, word.parse().map_err(refuse)?);
    queue.finish()?;
    pe.world().sum(std::iter::from_fn(|| queue.pop()).sum())
}

#[test]
fn a_queue_outlives_a_query_that_one_pe_ends() {
    crate::job(3, |pe| {
        let mut queue = ItemQueue::new(pe.world())?;
        let error =
            pe.query(|pe| add_up(pe, &mut queue, ["1", "two", "3"][pe.rank()])).unwrap_err();
        assert_eq!((error.pe(), error.source().is_some()), (Some(1), pe.rank() == 1));
        assert_eq!(pe.query(|pe| add_up(pe, &mut queue, ["1", "2", "3"][pe.rank()]))?, 306);
        Ok(())
    });
}
