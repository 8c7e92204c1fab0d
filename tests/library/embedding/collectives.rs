//! Collectives that meet an error, a different call, or a handler.

use std::error::Error as _;

use windrow::ErrorKind::{Input, Mismatch, Misuse, Other};
use windrow::graph::{BfsOptions, Layout, Reader, SparseMatrix, bfs};
use windrow::queue::{ItemQueue, Op, Outbox};
use windrow::{Conveyor, Error, Pe, Queue, RequestReply, Result};

use crate::common::{assert_error, fails, job};

type Call = fn(&Pe) -> Result<()>;

#[test]
fn an_error_in_agree_reaches_pes_in_other_collectives() {
    let calls: [Call; 7] = [
        |pe| pe.world().min(500_usize).map(drop),
        |pe| pe.world().barrier(),
        |pe| pe.world().broadcast(0, &mut [0_usize; 2]),
        |pe| pe.alloc::<u8>(1).map(drop),
        |pe| Conveyor::<u8>::new(pe.world()).map(drop),
        |pe| Layout::cyclic(pe.world(), 1).fetch(pe.world(), &[0_u8], &[0]).map(drop),
        |pe| SparseMatrix::from_entries(pe.world(), 2, 2, [(0, 1)]).map(drop),
    ];
    for pes in [2, 10] {
        job(pes, move |pe| {
            for call in calls {
                let outcome =
                    if pe.rank() == 1 { Err(Error::new(Other, "disk full")) } else { call(pe) };
                assert_eq!(pe.world().agree(outcome).unwrap_err().to_string(), "PE 1: disk full");
                assert_eq!(pe.world().sum(1)?, pes);
            }
            Ok(())
        });
    }
}

#[test]
fn no_collective_of_the_library_is_taken_for_the_programs() {
    job(2, |pe| {
        let world = pe.world();
        let graph = SparseMatrix::from_entries(world, 2, 2, [(0, 1)])?;
        let agree = || world.agree(Ok(()));
        let pairs: [[&dyn Fn() -> Result<()>; 2]; 5] = [
            [&|| world.min(500_usize).map(drop), &agree],
            [&agree, &|| Conveyor::<u8>::new(world).map(drop)],
            [&agree, &|| ItemQueue::<u8>::new(world).map(drop)],
            [&agree, &|| bfs(world, &graph, 0, BfsOptions::new()).map(drop)],
            [&agree, &|| graph.symmetrize(world).map(drop)],
        ];
        for pair in pairs {
            assert_eq!(pair[pe.rank()]().unwrap_err().kind(), Mismatch);
            assert_eq!(world.sum(1)?, 2);
        }
        Ok(())
    });
}

#[test]
fn a_mismatch_names_the_line_of_each_call() {
    /// The outcome of a call, and the call's line.
    macro_rules! call {
        ($call:expr) => {
            ($call.map(drop), line!())
        };
    }
    job(2, |pe| {
        let world = pe.world();
        let (graph, made) = (SparseMatrix::from_entries(world, 2, 2, [(0, 1)])?, line!());
        let (mut conveyor, mut queue) = (Conveyor::<u8>::new(world)?, ItemQueue::<u8>::new(world)?);
        let mut array = pe.alloc::<u8>(1)?;
        for case in 0..11 {
            let (outcome, line) = match (pe.rank(), case) {
                (0, _) => call!(world.barrier()),
                (_, 0) => call!(world.sum(1)),
                (_, 1) => call!(world.collect(&[1])),
                (_, 2) => call!(pe.alloc::<u8>(1)),
                (_, 3) => call!(world.split_2d(1, Default::default())),
                (_, 4) => call!(RequestReply::<u8, u8>::new(world)),
                (_, 5) => call!(ItemQueue::<u8>::new(world)),
                (_, 6) => call!(bfs(world, &graph, 0, BfsOptions::new())),
                (_, 7) => call!(pe.query(|_| Result::Ok(()))),
                (_, 8) => call!(conveyor.exchange([], |_| {})),
                (_, 9) => call!(queue.finish()),
                _ => call!(array.with_local(|_| ())),
            };
            let (error, mut lines) = (outcome.unwrap_err(), world.fcollect(&[line])?);
            // A conveyor, a queue or an array is known by the line that made it.
            lines.extend(
                [(8, made + 1), (9, made + 1), (10, made + 2)]
                    .iter()
                    .filter_map(|it| (it.0 == case).then_some(it.1)),
            );
            for line in lines {
                assert_error(&error, Mismatch, &[&format!("{}:{line}:", file!())]);
            }
            assert!(!error.to_string().contains("offset"), "{error}");
        }
        Ok(())
    });
}

windrow::plain_data! {
    /// Calls the closure that is the queue's state.
    pub struct Callback(pub u8);
}

impl Op for Callback {
    type State<'a> = dyn FnMut() + 'a;
    type Sends = ();

    fn apply(self, callback: &mut Self::State<'_>, _: &mut Outbox<()>) {
        callback();
    }
}

#[test]
fn a_collective_in_a_handler_is_always_an_error() {
    type Driver = fn(&Pe, &mut dyn FnMut()) -> Result<()>;
    let drivers: [Driver; 6] = [
        |pe, handler| {
            let mut queue = Queue::<Callback>::new(pe.world())?;
            queue.push(handler, pe.rank(), Callback(0));
            queue.finish(handler)
        },
        |pe, handler| {
            let mut queue = Queue::<Callback>::new(pe.world())?;
            queue.push(handler, pe.rank(), Callback(0));
            (0..100).for_each(|_| queue.progress(handler));
            queue.finish(handler)
        },
        |pe, handler| {
            let mut queue = ItemQueue::new(pe.world())?;
            queue.push(pe.rank(), 0_u8);
            queue.finish_with(|_| handler())
        },
        |pe, handler| Conveyor::new(pe.world())?.exchange([(pe.rank(), 0_u8)], |_| handler()),
        |pe, handler| {
            let serve = |request: u8| (handler(), request).1;
            RequestReply::new(pe.world())?.exchange([(pe.rank(), 0)], serve, |_| {})
        },
        |pe, handler| {
            RequestReply::new(pe.world())?.exchange([(pe.rank(), 0_u8)], |it| it, |_| handler())
        },
    ];
    // Every PE runs one handler, so the calls would match by chance.
    for (driver, pes) in drivers.into_iter().flat_map(|driver| [(driver, 1), (driver, 3)]) {
        fails(pes, Misuse, &["collective call in a handler", "collectives.rs"], move |pe| {
            let [alone, _] = pe.world().split_2d(1, Default::default())?;
            driver(pe, &mut || _ = [pe.world(), &alone][pes % 3].sum(1))
        });
    }
}

#[test]
fn a_collective_in_a_reductions_closure_is_an_error() {
    fails(2, Misuse, &["inside another", "collectives.rs"], |pe| {
        let [alone, _] = pe.world().split_2d(1, Default::default())?;
        pe.world().reduce_with(&mut [1_u8], |own, _| alone.sum(own).unwrap())
    });
}

#[test]
fn an_index_out_of_range_on_one_pe_is_an_error_on_all() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("friends.csv");
    std::fs::write(&path, "from,to\nAda,Bo\nBo,Cy\n").unwrap();
    job(3, move |pe| {
        let (world, index) = (pe.world(), if pe.rank() == 1 { 3 } else { 2 });
        let graph = Reader::new().read(world, &path)?;
        let rows = graph.matrix.rows();
        let error = graph.labels.fetch(world, rows, &[index]).unwrap_err();
        assert_error(&error, Input, &["no index 3"]);
        assert_error(&rows.fetch(world, &[0_u8], &[index]).unwrap_err(), Input, &["no index 3"]);
        let error = rows.fetch::<u8>(world, &[], &[2]).unwrap_err();
        assert_error(&error, Misuse, &["offset 0 of its 0 values"]);
        assert_eq!(graph.labels.fetch(world, rows, &[2])?[0].to_string(), "Cy");
        Ok(())
    });
}

#[test]
fn an_error_keeps_its_source_on_its_own_pe() {
    let errors = job(2, |pe| {
        let own = std::fs::read(["/dev/null", "/no/such/file"][pe.rank()]).map_err(Error::from);
        Ok(pe.world().agree(own).unwrap_err().clone())
    });
    assert_eq!(errors[0], errors[1]);
    let cause = errors[1].source().unwrap().downcast_ref::<std::io::Error>().unwrap();
    assert_eq!(cause.kind(), std::io::ErrorKind::NotFound);
    assert!(errors[0].source().is_none());
}
