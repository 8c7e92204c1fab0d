//! What is particular to libfabric, on loopback. The other tests run on it too, by
//! `WINDROW_FABRIC`.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use windrow::{Pe, Result, Settings};

use crate::command::{Running, command, eventually, has_libfabric, windrow};
use crate::common::{in_time, programs};

fn ofi_job<R: Send + 'static>(
    pes: usize,
    changes: &[(&str, &str)],
    program: impl Fn(&Pe) -> Result<R> + Send + Sync + 'static,
) -> Vec<R> {
    let settings = Settings::from_env().unwrap().with("fabric", "ofi").unwrap();
    let settings = changes.iter().fold(settings, |it, (name, value)| it.with(name, value).unwrap());
    in_time(move || windrow::run_threads_with(pes, &settings, program)).unwrap()
}

#[test]
fn operations_complete_while_their_target_makes_no_call() {
    if !has_libfabric() {
        return;
    }
    let done = Arc::new(Barrier::new(2));
    ofi_job(2, &[], move |pe| {
        let array = pe.alloc::<u64>(100_000)?;
        if pe.rank() == 0 {
            let (sent, mut fetched) = (Vec::from_iter(0..100_000), vec![0; 100_000]);
            array.put_slice(1, 0, &sent);
            pe.quiet();
            array.get_slice(1, 0, &mut fetched);
            assert_eq!((fetched, array.fetch_add(1, 7, 1), array.get(1, 7)), (sent, 7, 8));
        }
        done.wait();
        Ok(())
    });
}

#[test]
fn tcp_passes_the_trial_of_write_data() {
    if has_libfabric() {
        for network in ofi_job(2, &[], |pe| Ok(pe.network().unwrap())) {
            assert!(network.writes_carry_data && network.interface == "lo", "{network:?}");
        }
    }
}

#[test]
fn a_computing_peer_is_not_taken_for_dead_with_the_thread_or_without() {
    if !has_libfabric() {
        return;
    }
    for (progress, is_served) in [("thread", true), ("off", false)] {
        let is_back = Arc::new(AtomicBool::new(false));
        ofi_job(2, &[("progress", progress), ("network-timeout", "1.5")], move |pe| {
            let word = pe.alloc::<u64>(1)?;
            if pe.rank() == 1 {
                std::thread::sleep(Duration::from_secs(3));
                is_back.store(true, Ordering::SeqCst);
            } else {
                std::thread::sleep(Duration::from_millis(500));
                word.fetch_add(1, 0, 1);
                assert_eq!(is_back.load(Ordering::SeqCst), !is_served);
            }
            pe.world().barrier()
        });
    }
}

#[test]
fn atomics_from_the_network_and_from_the_targets_node_do_not_lose_updates() {
    if !has_libfabric() {
        return;
    }
    ofi_job(4, &[("fabric", "auto"), ("pes-per-node", "2")], |pe| {
        assert_eq!(pe.fabric(), "shm+ofi");
        let (words, mut added) = (pe.alloc::<u64>(2)?, 0);
        // The near PEs keep at it for as long as the far ones take.
        while if pe.rank() < 2 { words.get(0, 1) < 2 } else { added < 3000 } {
            words.add(0, 0, 1);
            added += 1;
        }
        pe.quiet();
        words.add(0, 1, u64::from(pe.rank() >= 2));
        pe.world().barrier()?;
        assert_eq!(words.get(0, 0), pe.world().sum(added)?);
        Ok(())
    });
}

#[test]
fn a_host_program_starts_a_job_with_its_own_all_gather() {
    if !windrow::launched() {
        // The launcher only starts the processes here. They meet over a socket of their own.
        let (folder, binary) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
        let fabrics = if has_libfabric() { &["shm", "ofi"][..] } else { &["shm"] };
        for fabric in fabrics {
            let test = std::thread::current().name().unwrap().to_owned();
            let mut command = command(
                &format!("run -n 2 --fabric {fabric} {{}} --exact {test} --nocapture"),
                &[&binary],
            );
            let outcome =
                Running::start(command.env("MEETING", folder.path().join(fabric))).finish();
            assert_eq!(
                (outcome.status, outcome.out.matches(&format!("met over {fabric}")).count()),
                (Some(0), 2),
                "{outcome:?}"
            );
        }
        return;
    }
    let (path, rank) =
        (std::env::var("MEETING").unwrap(), std::env::var("PMI_RANK").unwrap().parse().unwrap());
    let mut socket = match rank {
        0 => std::os::unix::net::UnixListener::bind(path).unwrap().accept().unwrap().0,
        _ => eventually("the peer listens", || UnixStream::connect(&path).ok()),
    };
    let all_gather = |own: &[u8], all: &mut [u8]| {
        socket.write_all(own)?;
        all[rank * own.len()..][..own.len()].copy_from_slice(own);
        Ok(socket.read_exact(&mut all[(1 - rank) * own.len()..][..own.len()])?)
    };
    let program = |pe: &Pe| programs::one_sided(pe).map(|()| pe.fabric());
    let fabric = windrow::run_hosted(rank, 2, all_gather, &Settings::from_env().unwrap(), program);
    println!("met over {}", fabric.unwrap());
}

#[test]
fn a_faulty_all_gather_fails_the_job_before_the_program_runs() {
    let Ok(fault) = std::env::var("ALL_GATHER_FAULT") else {
        // A failure ends the process, so each case runs in a copy of this one.
        let test = std::thread::current().name().unwrap().to_owned();
        for (fault, message) in [
            ("silent", "did not put this PE's bytes at its rank"),
            ("local", "did not deliver PE 1's bytes"),
            ("broadcast", "did not deliver PE 1's bytes"),
        ] {
            let mut command = std::process::Command::new(std::env::current_exe().unwrap());
            command.args(["--exact", &test, "--nocapture"]).env("ALL_GATHER_FAULT", fault);
            let outcome = Running::start(&mut command).finish();
            assert!(outcome.status == Some(1) && outcome.err.contains(message), "{outcome:?}");
        }
        return;
    };
    let copies = ["silent", "local", "broadcast"].iter().position(|name| *name == fault).unwrap();
    let all_gather = |own: &[u8], all: &mut [u8]| {
        all.chunks_mut(own.len()).take(copies).for_each(|place| place.copy_from_slice(own));
        Ok(())
    };
    windrow::run_hosted(0, 2, all_gather, &Settings::default(), |_| Ok(())).unwrap();
}

fn open_files(pid: impl std::fmt::Display) -> BTreeSet<String> {
    let files = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    files.flat_map(|it| fs::read_link(it.path())).map(|link| link.display().to_string()).collect()
}

/// The local address, the remote address and the state of each TCP socket that a PE has opened.
fn sockets(job: &Running, pid: Pid) -> Vec<[String; 3]> {
    // libfabric's sockets in other tests of this process are inherited.
    let links = &open_files(pid) - &open_files(job.child.id());
    let tables = ["tcp", "tcp6"]
        .map(|it| fs::read_to_string(format!("/proc/{pid}/net/{it}")).unwrap_or_default());
    let rows = tables
        .iter()
        .flat_map(|table| table.lines())
        .map(|row| Vec::from_iter(row.split_whitespace()));
    let own = rows.filter(|row| links.contains(&format!("socket:[{}]", row[9])));
    own.map(|row| [1, 2, 3].map(|field| row[field].to_owned())).collect()
}

/// A job that would run for hours, once every PE has this many connections.
fn long_job(pes: usize, options: &str, connections: usize) -> (Running, Vec<Pid>) {
    let words =
        format!("histogram --fabric ofi --pes {pes} --mode conveyor -n 10K --repeat 1G {options}");
    let job = Running::start(&mut command(words.trim(), &[]));
    let is_connected =
        |&pid: &Pid| sockets(&job, pid).iter().filter(|it| it[2] == "01").count() >= connections;
    let pes = eventually("the PEs have connected", || {
        Some(job.children()).filter(|all| all.len() == pes && all.iter().all(is_connected))
    });
    (job, pes)
}

#[test]
fn a_job_of_one_machine_listens_on_loopback_and_connects_only_to_the_peers_that_it_uses() {
    if !has_libfabric() {
        return;
    }
    let (job, pes) = long_job(27, "--hops 3", 4);
    std::thread::sleep(Duration::from_secs(1));
    let all = Vec::from_iter(pes.iter().flat_map(|&pid| sockets(&job, pid)));
    assert!(all.iter().all(|[local, ..]| local.starts_with("0100007F:")), "{all:?}");
    // Each has 4 peers for the conveyor, and some more for the tree and for the kernel's check.
    let peers = all.iter().filter(|it| it[2] == "01").count() / pes.len();
    assert!(peers <= 18, "{peers} connections for each PE");
}

#[test]
fn an_idle_job_leaves_the_cores_alone() {
    if !has_libfabric() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
    // PE 0 waits for its input, with its progress thread in charge, and PE 1 waits for PE 0.
    let job = Running::start(&mut command(
        "histogram --pes 2 --fabric ofi --output /dev/null -f {}",
        &[&pipe],
    ));
    let _writer = in_time(move || fs::File::create(pipe).unwrap());
    let ticks = |pid: Pid| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
        stat.split(' ').skip(13).take(2).map(|it| it.parse::<u64>().unwrap()).sum::<u64>()
    };
    let used = || job.children().into_iter().map(ticks).sum::<u64>();
    let before = used();
    std::thread::sleep(Duration::from_secs(2));
    assert!(used() - before < rustix::param::clock_ticks_per_second() / 2);
}

#[test]
fn a_killed_pe_and_a_silent_one_are_named() {
    if !has_libfabric() {
        return;
    }
    for (signal, words) in
        [(Signal::KILL, "PE 1 was killed"), (Signal::STOP, "PE 1 has been silent for 2 s")]
    {
        let (job, pes) = long_job(3, "--network-timeout 2", 2);
        std::thread::sleep(Duration::from_millis(300));
        kill_process(pes[1], signal).unwrap();
        job.finish().assert_failure(1, &[words]);
    }
}

#[test]
fn a_wrong_name_lists_the_right_ones() {
    if !has_libfabric() {
        return;
    }
    let job = "histogram --pes 2 --fabric ofi";
    windrow(&format!("{job} --provider tpc"), &[]).assert_failure(1, &["\"tpc\"", "sockets"]);
    windrow(&format!("{job} --interface eth99"), &[]).assert_failure(1, &["\"eth99\"", "lo"]);
    Running::start(command(job, &[]).env("FI_PROVIDER", "tpc"))
        .finish()
        .assert_failure(1, &["FI_PROVIDER=tpc", "sockets"]);
}

#[test]
fn direct_is_given_fewer_items_only_beside_other_modes() {
    if !has_libfabric() {
        return;
    }
    let items = |modes: &str| {
        let rows = windrow(
            &format!("histogram --pes 2 --fabric ofi -n 11K --repeat 1 --json --mode {modes}"),
            &[],
        )
        .rows();
        assert!(
            rows.iter()
                .all(|row| row["provider"].is_string() && row["items"] == row["result"]["total"])
        );
        Vec::from_iter(
            rows.iter().map(|row| (row["items"].as_u64().unwrap(), row["reduced"] == true)),
        )
    };
    assert_eq!(items("direct,conveyor"), [(20_000, true), (22_000, false)]);
    assert_eq!(items("direct"), [(22_000, false)]);
}

#[test]
fn without_libfabric_one_machine_works_and_the_rest_says_what_to_install() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("libfabric.so.1"), "not a library").unwrap();
    let run = |words: &str| {
        Running::start(command(words, &[]).env("LD_LIBRARY_PATH", folder.path())).finish()
    };
    let rows = run("histogram --pes 4 --pes-per-node 2 --fabric auto -n 100 --json").rows();
    assert_eq!(rows[0]["fabric"], "shm");
    run("histogram --pes 2 --fabric ofi").assert_failure(1, &["libfabric1"]);
    assert!(run("info").out.contains("libfabric1"));
}

#[test]
fn info_shows_the_choice_and_every_setting() {
    let shown = windrow("info --hops 2", &[]).out;
    assert!(Settings::table().iter().all(|setting| shown.contains(setting.variable)), "{shown}");
    assert!(shown.contains("WINDROW_HOPS: 2"), "{shown}");
    assert!(!has_libfabric() || shown.contains(" on lo (127.0.0.1)"), "{shown}");
}

#[test]
fn a_stalled_context_holds_up_no_other() {
    if !has_libfabric() {
        return;
    }
    // With resources of their own, and with one between them.
    for resources in ["2", "0"] {
        let steps = Arc::new(Barrier::new(2));
        ofi_job(3, &[("progress", "off"), ("context-resources", resources)], move |pe| {
            let (array, contexts) = (pe.alloc::<u64>(1)?, pe.world().contexts());
            let [stalled, lively] = [(); 2].map(|()| contexts.serialized());
            pe.world().barrier()?;
            if pe.rank() == 1 {
                steps.wait();
                steps.wait();
            } else if pe.rank() == 0 {
                steps.wait();
                let (view, is_through) = (array.view(), &AtomicBool::new(false));
                array.add(1, 0, 1);
                std::thread::scope(|threads| {
                    threads.spawn(move || {
                        (0..1000).for_each(|_| stalled.access(view).add(1, 0, 1));
                        stalled.quiet();
                        is_through.store(true, Ordering::SeqCst);
                    });
                    std::thread::sleep(Duration::from_millis(100));
                    (0..1000).for_each(|_| lively.access(view).add(2, 0, 1));
                    lively.quiet();
                    pe.quiet_pes(&[2]);
                    assert_eq!((array.get(2, 0), is_through.load(Ordering::SeqCst)), (1000, false));
                    steps.wait();
                });
            }
            pe.world().barrier()?;
            assert_eq!(array.get(1, 0), 1001);
            Ok(())
        });
    }
}
