//! What start-up asks of the launcher in a large job. One machine's PEs are real, and a mock launcher
//! makes up the records of all others.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, Mutex};

use crate::command::{Running, eventually, has_libfabric};
use crate::sandbox::Sandbox;

const PES: usize = 4096;
const LOCAL_PES: usize = 16;

struct Server {
    values: Mutex<HashMap<String, String>>,
    barrier: Barrier,
    requests: AtomicUsize,
}

impl Server {
    /// A PE that does not exist has PE 0's records, but for the machine in its first record.
    fn get(&self, key: &str) -> String {
        let values = self.values.lock().unwrap();
        values.get(key).cloned().unwrap_or_else(|| {
            let (round, rank) = key.rsplit_once('-').unwrap();
            let mut record = values[&format!("{round}-0")].clone();
            if round == "windrow-1" {
                // After the version come the ids of the machine and of its kernel.
                let machine = rank.parse::<usize>().unwrap() / LOCAL_PES;
                record.replace_range(16..48, &format!("{machine:016x}").repeat(2));
            }
            record
        })
    }

    fn serve(&self, socket: UnixStream) {
        for line in BufReader::new(&socket).lines().map_while(Result::ok) {
            let fields: HashMap<_, _> =
                line.split(' ').filter_map(|it| it.split_once('=')).collect();
            let mut value = String::new();
            match fields["cmd"] {
                "put" => {
                    self.values
                        .lock()
                        .unwrap()
                        .insert(fields["key"].into(), fields["value"].into());
                }
                "get" => value = self.get(fields["key"]),
                "barrier_in" => _ = self.barrier.wait(),
                _ => {}
            }
            self.requests.fetch_add(1, Relaxed);
            let answer = format!("cmd=answer rc=0 kvsname=mock value={value}\n");
            (&socket).write_all(answer.as_bytes()).unwrap();
        }
    }
}

#[test]
fn a_machine_asks_for_each_record_once() {
    if windrow::launched() {
        let job = windrow::Job::join(&windrow::Settings::from_env().unwrap()).unwrap();
        assert_eq!(job.size(), PES);
        std::io::stdout().write_all(b"has joined\n").unwrap();
        // The other machines would never answer. The end of the sandbox ends this process.
        loop {
            std::thread::park();
        }
    }
    let Some(sandbox) = has_libfabric().then(|| Sandbox::new(&[])).flatten() else { return };
    let (values, barrier) = (Mutex::default(), Barrier::new(LOCAL_PES));
    let server = std::sync::Arc::new(Server { values, barrier, requests: 0.into() });
    let start = |rank: usize| {
        let ((own, theirs), server) = (UnixStream::pair().unwrap(), server.clone());
        let mut command = sandbox.command(std::env::current_exe().unwrap().to_str().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap()]);
        command.envs(
            [("PMI_FD", 0), ("PMI_SIZE", PES), ("PMI_RANK", rank)]
                .map(|(name, number)| (name, number.to_string())),
        );
        command.envs([("WINDROW_INTERFACE", "lo"), ("WINDROW_PROGRESS", "off")]);
        std::thread::spawn(move || server.serve(own));
        Running::start_reading(&mut command, OwnedFd::from(theirs))
    };
    let pes = Vec::from_iter((0..LOCAL_PES).map(start));
    let has_ended =
        |pe: &Running| ["has joined", "FAILED"].iter().any(|it| pe.output().contains(it));
    eventually("start-up ends", || pes.iter().all(has_ended).then_some(()));
    pes.iter().for_each(|pe| assert!(pe.output().contains("has joined"), "{}", pe.output()));
    // Each `nsenter` must be there to reap its child, or the sandbox could not end.
    drop(sandbox);
    // Each PE of the job has two records that all PEs need: its machine, and its address.
    let requests = server.requests.load(Relaxed);
    println!("{requests} requests");
    assert!((2 * PES..2 * PES + 24 * LOCAL_PES).contains(&requests), "{requests} requests");
}
