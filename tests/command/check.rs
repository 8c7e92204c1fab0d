//! `windrow check` on one machine. tests/cluster/machines.rs gives it a network with faults.

use std::process::Command;

use serde_json::Value;

use crate::command::{Outcome, Running, WINDROW, has_libfabric, windrow};

/// Runs a line of shell, in which `$0` is the `windrow` command.
fn shell(line: &str) -> Outcome {
    Running::start(Command::new("sh").args(["-c", line, WINDROW])).finish()
}

#[test]
fn a_healthy_job_passes_every_trial_on_both_paths() {
    if !has_libfabric() {
        return;
    }
    let outcome = shell("FI_OPX_UUID=s3cret $0 check --pes 5 --pes-per-node 2 --json");
    let [report] = &outcome.rows()[..] else { panic!("{outcome:?}") };
    assert!(report["ok"] == true && report["pes"] == 5 && report["nodes"] == 3, "{report}");
    assert!(report["provider"].is_string() && !outcome.out.contains("s3cret"), "{report}");
    let list = |name: &str| report[name].as_array().unwrap();
    assert_eq!(Vec::from_iter(list("ranks").iter().map(|pe| &pe["node"])), [0, 0, 2, 2, 4]);
    assert!(list("ranks").iter().all(|pe| pe["card"] == "lo" && pe["libfabric"].is_string()));
    assert!(list("trials").iter().all(|trial| trial["status"] == "ok"), "{report}");
    let count = |name, path: Value| list(name).iter().filter(|it| it["path"] == path).count();
    let paths = ["within_node".into(), "between_nodes".into(), Value::Null];
    assert_eq!(paths.clone().map(|path| count("trials", path)), [11, 11, 5]);
    assert_eq!(paths.map(|path| count("speeds", path)), [2, 3, 0]);
    assert!(list("speeds").iter().all(|it| it["get_bytes_per_second"].as_f64() > Some(0.0)));
}

#[test]
fn low_limits_are_named_and_are_no_fault() {
    let Outcome { status, out, err } =
        shell("ulimit -l 64; $0 check --pes 2 --memory-limit 200M --symmetric-size 64K");
    assert_eq!((status, err.as_str()), (Some(0), ""), "{out}");
    for words in [
        "2 PEs in 1 node on 1 machine",
        "ok       atomics within a node",
        "skipped  puts within a node",
        "raise SHMEM_SYMMETRIC_SIZE",
        "(`ulimit -l`) is only 64.0 KiB",
        "only 100.0 MiB of memory, under the WINDROW_MEMORY_LIMIT of 200.0 MiB",
        "the network was not tried",
        "The check found 0 faults",
    ] {
        assert_eq!(out.matches(words).count(), 1, "{words:?} in {out}");
    }
}

#[test]
fn a_job_that_cannot_start_still_gets_a_report() {
    if has_libfabric() {
        let outcome = windrow("check --pes 3 --fabric ofi --provider nonesuch --json", &[]);
        let report = outcome.check_fault(&["the start-up", "nonesuch"]);
        assert_eq!(outcome.status, Some(1));
        assert!(report["offers"].as_str().unwrap().starts_with("libfabric"), "{report}");
        assert!(report["ranks"][0]["host"].is_string(), "{report}");
    }
    shell("$0 run -n 2 $0 check --pes 3 --json").check_fault(&["--pes is 3", "started 2"]);
    windrow("check --fabric sim", &[]).assert_failure(2, &["sim"]);
}

#[test]
fn the_deadline_ends_a_job_whose_pe_never_joins() {
    let job = |absent: usize| {
        let pe = format!(
            "[ $PMI_RANK = {absent} ] && exec sleep 1000; exec $0 check --json --timeout 0.5"
        );
        shell(&format!("$0 run -n 2 sh -c '{pe}' $0"))
    };
    job(1).check_fault(&["the start-up", "deadline of 0.5 s"]);
    let Outcome { status, err, .. } = job(0);
    assert!(
        status == Some(1) && err.contains("on PE 1, the check failed in the start-up"),
        "{err}"
    );
}
