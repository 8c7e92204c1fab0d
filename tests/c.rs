//! The C library, as `capi/install` leaves it: the programs of `tests/c`, built with its `oshcc`.

#[path = "common/command.rs"]
mod command;
#[path = "common/sandbox.rs"]
#[allow(dead_code)]
mod sandbox;
#[path = "c/toolchain/mod.rs"]
mod toolchain;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use command::{Outcome, Running, has_libfabric, skipped};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const STRICT: [&str; 5] = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-DWINDROW_WARN"];

/// Its name has a space, which every script must cope with.
static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("c prefix");
    let _ = std::fs::remove_dir_all(&prefix);
    let mut install = Command::new(Path::new(ROOT).join("capi/install"));
    // With the examples, cargo gives the dependencies the same features as `cargo test` did, and so
    // reuses the library and the binary. Without them it would build both a second time.
    install.env("CARGOFLAGS", "--lib --bins --examples");
    output(install.arg("--debug").arg(&prefix));
    prefix
});

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn has(program: &str) -> bool {
    Command::new(program).arg("--version").output().is_ok() || skipped(program)
}

fn source(name: &str) -> PathBuf {
    Path::new(ROOT).join("tests/c").join(name)
}

fn build(name: &str, flags: &[&str]) -> PathBuf {
    let (compiler, standard) = if name.ends_with(".cpp") {
        ("bin/oshc++", "-Wno-pedantic")
    } else {
        ("bin/oshcc", "-std=c11")
    };
    let program = PREFIX.join(format!("{}{}.out", name.replace('/', "-"), flags.concat()));
    let mut compile = Command::new(PREFIX.join(compiler));
    output(
        compile
            .args(STRICT)
            .args([standard, "-pthread"])
            .args(flags)
            .arg(source(name))
            .arg("-o")
            .arg(&program),
    );
    program
}

fn oshrun(options: &str, program: &Path, arguments: &[&str]) -> Outcome {
    let mut command = Command::new(PREFIX.join("bin/oshrun"));
    Running::start(command.args(options.split(' ')).arg(program).args(arguments)).finish()
}

#[track_caller]
fn assert_silent(outcome: &Outcome, what: &str) {
    assert_eq!((outcome.status, outcome.err.as_str()), (Some(0), ""), "{what}: {outcome:?}");
}

fn passes(name: &str) {
    passes_in_every_job(&build(name, &["-O2"]));
}

fn passes_in_every_job(program: &Path) {
    assert_silent(&Running::start(&mut Command::new(program)).finish(), "with no launcher");
    let mut jobs = vec!["-np 2", "-np 5 --hops 3 --buffer-bytes 256"];
    if has_libfabric() {
        jobs.extend(["--fabric ofi -np 3", "-n 5 --pes-per-node=2 --hops 2"]);
    }
    jobs.into_iter().for_each(|job| assert_silent(&oshrun(job, program, &[]), job));
}

/// The symbols that an installed library defines. `table` is the flag that picks them for `nm`.
fn defined(table: &str, library: &str) -> BTreeSet<String> {
    let symbols =
        output(Command::new("nm").args([table, "--defined-only"]).arg(PREFIX.join(library)));
    symbols.lines().filter_map(|line| Some(line.rsplit_once(' ')?.1.into())).collect()
}

#[test]
fn a_program_built_with_the_released_headers_runs_on_this_library() {
    let (released, program) = (Path::new(ROOT).join("tests/compat/c"), PREFIX.join("abi.out"));
    // Not oshcc, which would put today's headers on the include path.
    let mut compile = Command::new("cc");
    compile.args(STRICT).args(["-std=c11", "-O2", "-I"]).arg(released.join("include"));
    compile.arg(released.join("abi.c")).arg(PREFIX.join("lib/libwindrow.so.0"));
    compile.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(PREFIX.join("lib"));
    output(compile.arg("-o").arg(&program));
    passes_in_every_job(&program);
}

#[test]
fn every_released_symbol_is_still_exported() {
    let released = std::fs::read_to_string(Path::new(ROOT).join("tests/compat/c/symbols.txt"));
    let released = BTreeSet::from_iter(released.unwrap().lines().map(String::from));
    assert!(released.len() > 4000);
    let exported = defined("--dynamic", "lib/libwindrow.so.0");
    assert_eq!(Vec::from_iter(released.difference(&exported)), [""; 0]);
}

#[test]
fn one_sided_routines_reach_the_heap_and_globals() {
    passes("rma.c");
}

#[test]
fn collectives_work_on_teams_and_active_sets() {
    passes("collectives.c");
}

#[test]
fn a_process_can_join_one_job_after_another_and_fork() {
    passes("life.c");
}

#[test]
fn threads_share_a_pe() {
    passes("threads.c");
}

#[test]
fn a_pe_that_waits_keeps_its_traffic_moving() {
    passes("waits.c");
}

#[test]
fn queues_deliver_every_element() {
    passes("queues.c");
}

#[test]
fn elements_that_are_never_popped_pile_up_only_to_the_spill_limit() {
    let program = build("unpopped.c", &[]);
    for element_bytes in ["8", "24"] {
        oshrun("-np 2 --spill-limit 256K", &program, &[element_bytes])
            .assert_failure(1, &["PE 1", "queue `data`", "not popped", "WINDROW_SPILL_LIMIT"]);
        assert_silent(&oshrun("-np 2 --spill-limit 8M", &program, &[element_bytes]), "with room");
    }
}

#[test]
fn pushes_wait_while_the_elements_of_an_op_are_backed_up() {
    let (program, job) = (build("memory.c", &[]), "-np 3 --spill-limit 512K --buffer-bytes 4K");
    assert_silent(&oshrun(job, &program, &["walks"]), job);
}

#[test]
fn one_block_can_take_the_whole_heap() {
    let program = build("memory.c", &["-O1"]);
    let sizes = [("3.1M", "3250586"), ("1", "1"), ("2M", "2097152"), ("9.7M", "10171188")];
    for (size, bytes) in sizes {
        let job = format!("-np 2 --symmetric-size {size}");
        assert_silent(&oshrun(&job, &program, &["block", bytes]), &job);
    }
}

#[test]
fn valgrinds_leak_check_leaves_the_heaps_untouched() {
    if !has("valgrind") {
        return;
    }
    let program = build("memory.c", &["-g"]);
    let arguments = ["-v", "--leak-check=full", program.to_str().unwrap(), "return"];
    let job = "-np 2 --symmetric-size 64M --arena-size 16M";
    let Outcome { status, err, .. } = oshrun(job, Path::new("valgrind"), &arguments);
    let checked = err.lines().find_map(|it| it.split_once("Checked ")?.1.strip_suffix(" bytes"));
    let checked: usize = checked.expect(&err).replace(',', "").parse().unwrap();
    assert!(status == Some(3) && checked < 16 << 20, "{status:?}, after reading {checked} bytes");
    assert!(!err.contains("Invalid "), "{err}");
}

#[test]
fn conveyors_keep_their_contract() {
    passes("convey.c");
    assert_silent(&oshrun("-np 3", &build("convey.c", &[]), &[]), "with nothing inline");
}

#[test]
fn cpp_has_the_generic_names_as_overloads() {
    if has("c++") {
        passes("overloads.cpp");
    }
}

#[test]
fn tools_and_profilers_see_a_c_program() {
    passes("tools.c");
    let (program, folder) = (build("tools.c", &["-O1"]), tempfile::tempdir().unwrap());
    let options = format!("-np 2 --tools profile --tools-dir {}", folder.path().display());
    assert_eq!(oshrun(&options, &program, &[]).status, Some(0));
    assert!(
        std::fs::read_to_string(folder.path().join("profile.json")).unwrap().contains("my phase")
    );
}

#[test]
fn globals_are_symmetric_however_the_program_is_linked() {
    assert_silent(&oshrun("-np 3", &build("rma.c", &["-no-pie"]), &[]), "-no-pie");
    for name in ["life.c", "tools.c"] {
        let (program, mut compile) = (PREFIX.join("static"), Command::new("cc"));
        compile
            .arg(source(name))
            .arg("-I")
            .arg(PREFIX.join("include"))
            .arg(PREFIX.join("lib/libwindrow.a"));
        output(compile.args(["-lpthread", "-ldl", "-lm", "-Wl,-S", "-o"]).arg(&program));
        assert_silent(&oshrun("-np 3", &program, &[]), name);
    }
}

/// Runs `builds.c` as three PEs, of which PE 1 has the executable `other`.
fn run_two_builds(first: &Path, other: &Path, way: &str) -> Outcome {
    let script = r#"[ "$PMI_RANK" = 1 ] && exec "$1" "$2"; exec "$0" "$2""#;
    let [first, other] = [first, other].map(|path| path.to_str().unwrap());
    oshrun("-np 3", Path::new("sh"), &["-c", script, first, other, way])
}

#[test]
fn pes_of_different_builds_are_warned_and_share_only_the_heap() {
    for id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let [plain, swapped] = [&[id][..], &[id, "-DSWAPPED"]].map(|it| build("builds.c", it));
        let warning = "warning: PE 0 and PE 1 run different programs";
        run_two_builds(&plain, &swapped, "heap").assert_failure(0, &[warning]);
        for way in ["shmem_long_p", "shmem_long_g", "shmem_long_atomic_inc", "shmem_set_lock"] {
            let Outcome { status, err, .. } = run_two_builds(&plain, &swapped, way);
            let [first, second] = Vec::from_iter(err.lines())[..] else { panic!("{err}") };
            assert!(status == Some(1) && first.starts_with(warning), "{err}");
            let words = ["error: PE 0", way, "PE 1 runs another program", "shmem_malloc"];
            assert!(words.iter().all(|word| second.contains(word)), "{err}");
        }
    }
}

#[test]
fn builds_that_differ_only_in_debugging_information_are_one_program() {
    let [plain, debug] = ["-s", "-g"].map(|flag| build("builds.c", &[flag]));
    assert_silent(&run_two_builds(&plain, &debug, "shmem_long_p"), "with and without -g");
}

#[test]
fn the_leak_checker_reports_the_leaks_of_the_program_and_no_others() {
    let program = build("leaks.c", &["-fsanitize=address"]);
    for fabric in if has_libfabric() { &["shm", "ofi"][..] } else { &["shm"] } {
        let options = format!("-np 2 --fabric {fabric}");
        assert_silent(&oshrun(&options, &program, &[]), fabric);
        let outcome = oshrun(&options, &program, &["leak"]);
        let summary = "12340 byte(s) leaked in 10 allocation(s)";
        assert!(outcome.status == Some(1) && outcome.err.contains(summary), "{outcome:?}");
    }
    // Open MPI's launcher brings in PMIx. The shipped file must do what oshcc's defaults do.
    let Some(sandbox) = sandbox::Sandbox::new(&["mpirun.openmpi"]) else { return };
    let by_hand = PREFIX.join("leaks by hand.out");
    let mut compile = Command::new("cc");
    compile.args(["-fsanitize=address", "-I"]).arg(PREFIX.join("include")).arg(source("leaks.c"));
    compile.arg(PREFIX.join("lib/libwindrow.so.0")).args(["-Xlinker", "-rpath", "-Xlinker"]);
    output(compile.arg(PREFIX.join("lib")).arg("-o").arg(&by_hand));
    let file = format!("suppressions='{}'", PREFIX.join("lib/windrow/lsan.supp").display());
    for (program, options) in [(program, ""), (by_hand, file.as_str())] {
        let mut command = sandbox.command("mpirun.openmpi");
        command.args(["--allow-run-as-root", "--oversubscribe", "-n", "2"]).arg(program);
        command.env("WINDROW_FABRIC", if has_libfabric() { "ofi" } else { "shm" });
        let outcome = Running::start(command.env("LSAN_OPTIONS", options)).finish();
        assert_eq!(outcome.status, Some(0), "{outcome:?}");
    }
}

#[test]
fn programs_run_under_hydra_and_open_mpi() {
    let program = build("life.c", &["-O1"]);
    let open_mpi: &[&str] = &["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"];
    for launcher in [&["mpiexec.hydra"], open_mpi] {
        let Some(sandbox) = sandbox::Sandbox::new(&launcher[..1]) else { continue };
        let mut command = sandbox.command(launcher[0]);
        let outcome =
            Running::start(command.args(&launcher[1..]).args(["-n", "3"]).arg(&program)).finish();
        assert_eq!(outcome.status, Some(0), "{outcome:?}");
    }
}

/// Builds tests/cluster/with_mpi.c with an MPI library's compiler. Returns a function that runs the
/// program, given a launcher and the program's arguments.
fn with_mpi(compiler: &str) -> Option<impl Fn(&[&str], &str) -> Outcome> {
    let program = PREFIX.join(format!("{compiler}.out"));
    let sandbox = sandbox::Sandbox::new(&[compiler, "mpiexec.hydra", "mpirun.openmpi"])?;
    let mut compile = Command::new(PREFIX.join("bin/oshcc"));
    compile.env("WINDROW_CC", compiler).arg(Path::new(ROOT).join("tests/cluster/with_mpi.c"));
    output(compile.arg("-o").arg(&program));
    Some(move |launcher: &[&str], arguments: &str| {
        let mut command = sandbox.command(launcher[0]);
        command.args(&launcher[1..]).args(["-n", "3"]).arg(&program).args(arguments.split(' '));
        command.env("WINDROW_FABRIC", if has_libfabric() { "ofi" } else { "shm" });
        Running::start(&mut command).finish()
    })
}

const MPI_ORDERS: [&str; 5] = ["MSsm", "MSms", "SMsm", "SMms", "SsMmSs"];

#[test]
fn mpich_works_in_the_same_program() {
    let Some(run) = with_mpi("mpicc.mpich") else { return };
    for launcher in ["mpiexec.hydra", PREFIX.join("bin/oshrun").to_str().unwrap()] {
        MPI_ORDERS.iter().for_each(|steps| assert_silent(&run(&[launcher], steps), steps));
        assert_eq!(run(&[launcher], "MSmx").status, Some(7));
    }
}

#[test]
fn open_mpi_works_in_the_same_program_and_is_refused_under_oshrun() {
    let Some(run) = with_mpi("mpicc.openmpi") else { return };
    for steps in MPI_ORDERS {
        let outcome = run(&["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"], steps);
        assert_eq!(outcome.status, Some(0), "{steps}: {outcome:?}");
    }
    for steps in ["MSsm unchecked", "SMms unchecked"] {
        let outcome = run(&[PREFIX.join("bin/oshrun").to_str().unwrap()], steps);
        assert_eq!(outcome.status, Some(1), "{steps}: {outcome:?}");
        sandbox::assert_one_message(&outcome, &["Open MPI", "mpirun"]);
    }
}

#[test]
fn a_misuse_ends_the_job_with_the_routine_and_the_cause() {
    let program = build("endings.c", &[]);
    for (way, status, words) in [
        ("early", 1, &["shmem_barrier_all", "before shmem_init"][..]),
        ("late", 1, &["PE 2", "shmem_quiet", "after shmem_finalize"]),
        ("stack", 1, &["PE 2", "shmem_long_put", "not symmetric"]),
        ("collective", 1, &["PE 2", "shmem_long_sum_reduce", "not symmetric"]),
        ("op", 1, &["PE 2", "shmemx_queue_data_push", "the queue that runs it"]),
        ("op sum", 1, &["PE 2", "collective call in a handler"]),
        ("op barrier", 1, &["PE 2", "collective call in a handler"]),
        ("past", 1, &["PE 2", "shmem_getmem", "past symmetric memory"]),
        ("pe", 1, &["PE 2", "shmem_long_atomic_inc", "no PE 3 among 3"]),
        ("aligned", 1, &["PE 2", "shmem_int_atomic_inc", "not aligned"]),
        ("context", 1, &["PE 2", "shmem_ctx_long_p", "SHMEM_CTX_INVALID"]),
        ("free", 1, &["PE 2", "shmem_free", "not from shmem_malloc"]),
        ("set", 1, &["PE 2", "shmem_barrier", "not in the active set"]),
        ("lock", 1, &["PE 2", "shmem_clear_lock", "does not hold"]),
        ("push", 1, &["PE 2", "convey_push", "no PE -1"]),
        ("state", 1, &["PE 2", "convey_push", "state"]),
        ("disagree", 1, &["PE 2 waits in a reduction (sum)", "barrier"]),
        ("deadlock", 1, &["deadlock", "PE 2 waits in shmem_wait_until"]),
        ("return", 1, &["PE 2 is in shmem_finalize, or has exited"]),
        ("fail", 3, &["PE 2 exited with status 3"]),
        ("status", 5, &["PE 2 exited with status 5"]),
    ] {
        oshrun("-np 3", &program, &[way]).assert_failure(status, words);
    }
    let outcome = oshrun("-np 3", &program, &["memory"]);
    assert!(
        outcome.status == Some(0) && outcome.err.contains("SHMEM_SYMMETRIC_SIZE"),
        "{outcome:?}"
    );
    for status in [0, 7] {
        let Outcome { status: found, out, err } =
            oshrun("-np 3", &program, &[&format!("exit {status}")]);
        assert_eq!((found, out.as_str(), err.as_str()), (Some(status), "goodbye", ""));
    }
}

#[test]
fn the_libraries_export_what_the_headers_declare_and_nothing_else() {
    let all = PREFIX.join("all.c");
    std::fs::write(&all, "#include <pshmem.h>\n#include <mpp/shmemx.h>\n#include <biconvey.h>\n")
        .unwrap();
    // GCC lists the functions that a file declares, one a line.
    let (list, mut compile) = (PREFIX.join("all.txt"), Command::new(PREFIX.join("bin/oshcc")));
    output(
        compile.env("WINDROW_CC", "gcc").arg("-fsyntax-only").arg(&all).arg("-aux-info").arg(&list),
    );
    let list = std::fs::read_to_string(list).unwrap();
    let name = |line: &str| {
        Some(line.split_once("*/ extern ")?.1.split(" (").next()?.rsplit([' ', '*']).next()?.into())
    };
    let mut declared: BTreeSet<String> = list.lines().filter_map(name).collect();
    declared.extend(["convey_version".into(), "convey_standard_codec".into()]);
    assert!(declared.len() > 4000 && declared.contains("pshmem_ctx_longdouble_ibget"));

    let shared = defined("--dynamic", "lib/libwindrow.so");
    assert_eq!(Vec::from_iter(shared.symmetric_difference(&declared)), [""; 0]);
    assert!(defined("--extern-only", "lib/libwindrow.a").is_superset(&declared));
    if has("pkg-config") {
        let mut query = Command::new("pkg-config");
        let flags = output(
            query.env("PKG_CONFIG_PATH", PREFIX.join("lib/pkgconfig")).args(["--libs", "windrow"]),
        );
        assert!(flags.contains("c\\ prefix/lib") && flags.contains("-lwindrow"), "{flags}");
    }
}
