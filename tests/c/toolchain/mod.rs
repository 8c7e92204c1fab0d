//! Programs, makefiles and job scripts that were written for another OpenSHMEM.

use super::*;

const VENDOR: &str = "toolchain/vendor.c";

fn installed(name: &str) -> Command {
    Command::new(PREFIX.join("bin").join(name))
}

/// Runs a line of shell in a new folder, with Windrow's commands first on the path. `$1` is vendor.c.
fn shell(line: &str) -> Outcome {
    let (folder, mut command) = (tempfile::tempdir().unwrap(), Command::new("sh"));
    let path = format!("{}:{}", PREFIX.join("bin").display(), std::env::var("PATH").unwrap());
    command.args(["-ec", line, "sh"]).arg(source(VENDOR)).current_dir(&folder).env("PATH", path);
    command.env("PREFIX", &*PREFIX).env("PKG_CONFIG_PATH", PREFIX.join("lib/pkgconfig"));
    Running::start(&mut command).finish()
}

#[track_caller]
fn assert_works(line: &str) {
    assert_silent(&shell(line), line);
}

#[test]
fn the_heap_has_one_address_on_all_pes() {
    let program = build("toolchain/addresses.c", &[]);
    passes_in_every_job(&program);
    assert_silent(&oshrun("-np 3 --symmetric-size 1G", &program, &["taken"]), "if it is taken");
    let sanitized = build("toolchain/addresses.c", &["-fsanitize=address"]);
    assert_silent(&oshrun("-np 3", &sanitized, &[]), "with AddressSanitizer");
}

#[test]
fn statics_have_one_address_on_all_pes_with_no_pie() {
    let program = build("toolchain/addresses.c", &["-no-pie"]);
    assert_silent(&oshrun("-np 3", &program, &["statics"]), "-no-pie");
}

#[test]
fn the_flags_of_open_mpi_never_bring_in_its_openshmem() {
    if !command::has_program("mpicc.openmpi") || !has("pkg-config") {
        return;
    }
    let (flags, run) = ("$(mpicc.openmpi --showme:compile)", "oshrun -np 2 ./a.out");
    assert_works(&format!(r#"oshcc {flags} "$1"; {run}"#));
    assert_works(&format!(r#"oshcc "$1" $(mpicc.openmpi --showme:link) -loshmem; {run}"#));
    for ours in ["oshcc --showme:compile", "pkg-config --cflags windrow"] {
        assert_works(&format!(r#"eval "cc $({ours}) {flags}" -c '"$1"'"#));
        let Outcome { status, err, .. } =
            shell(&format!(r#"eval "cc {flags} $({ours})" -c '"$1"'"#));
        assert!(status == Some(1) && err.contains("put_the_flags_of_Windrow_first"), "{err}");
    }
}

#[test]
fn a_program_can_bring_its_own_conveyors() {
    assert_works(
        r#"echo 'int own(void);' > convey.h; echo 'int own(void) { return 0; }' > own.c
           printf '#include <convey.h>\nint main(void) { return own(); }\n' > main.c
           cc -c own.c; ar rc libconvey.a own.o; oshcc -Werror -I. main.c -L. -lconvey; ./a.out"#,
    );
}

#[test]
fn the_library_has_the_names_that_makefiles_ask_for() {
    assert_works(r#"oshcc "$1" -lconvey -lsma; oshrun -np 2 ./a.out"#);
    for name in ["convey", "sma"] {
        assert_works(&format!(
            r#"cc "$1" -I"$PREFIX/include" -L"$PREFIX/lib" -l{name}
               LD_LIBRARY_PATH="$PREFIX/lib" oshrun -np 2 ./a.out"#
        ));
    }
}

#[test]
fn oshcc_shows_flags_that_build_a_program() {
    for query in ["-show", "--showme", "-showme", "-link_info"] {
        assert_works(&format!(
            r#"line=$(oshcc {query} "$1" -o "it's"); test ! -e "it's"; eval "$line"; "./it's""#
        ));
    }
    assert_works(
        r#"eval "$(oshcc --showme:command) $(oshcc --showme:compile)" -c '"$1"'
           eval "cc vendor.o $(oshcc --showme:link)"; oshrun -np 2 ./a.out"#,
    );
    let show = |words: &str| output(installed("oshcc").args(words.split(' ')));
    assert!(show("-show").contains(" -lwindrow") && !show("-show -c a.c").contains(" -l"));
    assert_eq!(show("--showme:libs"), "windrow m\n");
    assert_eq!(show("--showme:incdirs"), format!("'{}/include'\n", PREFIX.display()));
    assert!(show("--showme:version").starts_with("oshcc: Windrow 0."));
    shell("oshcc --showme:colours").assert_failure(2, &["usage", "compile|link"]);
}

#[test]
fn each_name_of_the_wrapper_runs_its_languages_compiler() {
    let cpp = ["oshc++", "oshcxx", "oshCC", "shmemc++", "shmemcxx", "shmemCC"];
    for name in cpp.into_iter().chain(["oshcc", "shmemcc"]) {
        let mut wrapper = installed(name);
        wrapper.envs([("WINDROW_CC", "echo C"), ("WINDROW_CXX", "echo C++")]).arg("a.o");
        let (line, language) =
            (output(&mut wrapper), if cpp.contains(&name) { "C++ " } else { "C " });
        assert!(line.starts_with(language) && line.contains("-lwindrow"), "{name}: {line}");
    }
}

#[test]
fn oshrun_takes_the_options_of_open_mpi() {
    let print = r#"echo "$PMI_SIZE $A $WINDROW_BIND $WINDROW_PES_PER_NODE $0""#;
    let run = |options| oshrun(options, Path::new("sh"), &["-c", print, "-np"]);
    for (options, pes, rest) in [
        ("-np 2 -x A=b=c -x HOME", 2, "b=c  "),
        ("--oversubscribe -np 3 --allow-run-as-root", 3, "  "),
        ("-oversubscribe -mca btl -np --mca pml ob1 -np 1", 1, "  "),
        ("-N 3", 3, "  "),
        ("-npernode 3 -np 2", 2, "  "),
        ("--map-by ppr:3:node:PE=1 --bind-to none", 3, " none "),
        ("-n 1 -map-by socket -bind-to core:overload-allowed", 1, " share "),
        ("-x WINDROW_PES=1 -x WINDROW_PES=3 -x WINDROW_BIND=share --bind none", 3, " none "),
    ] {
        let outcome = run(options);
        assert_silent(&outcome, options);
        assert_eq!(outcome.out, format!("{pes} {rest} -np\n").repeat(pes), "{options}");
    }
    let split = run("-np 4 --npernode 2");
    split.assert_failure(0, &["warning: all 4 PEs run on this machine", "srun"]);
    assert_eq!(split.out, "4   2 -np\n".repeat(4));
    run("-np 2 -H a,b").assert_failure(2, &["only on this machine", "srun"]);
    run("--map-by ppr:2:socket").assert_failure(2, &["--map-by", "-n"]);
    for options in ["--bind-to cores", "--map-by ppr:0:node", "-N 0"] {
        assert_eq!(run(options).status, Some(2), "{options}");
    }
    let version = format!("oshrun (Windrow) {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(output(installed("shmemrun").arg("--version")), version);
}

/// The tests do not download shmem4py. This file imitates its fallback for teams, which clashes with shmem.h.
#[test]
fn shmem4py_is_told_to_leave_out_its_own_routines() {
    assert_works(
        r#"printf '%s\n' '#define _CFFI_' '#include <shmem.h>' '#ifndef PySHMEM_HAVE_shmem_team_t' \
               'typedef void *shmem_team_t;' '#endif' > api.c
           oshcc -fPIC -shared api.c"#,
    );
}

#[test]
fn the_programs_of_the_manual_run() {
    let read = |path: &str| std::fs::read_to_string(Path::new(ROOT).join(path)).unwrap();
    let manual = read("docs/c.md");
    let blocks = manual.split("```c\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let programs = Vec::from_iter(blocks);
    assert!(programs.len() >= 3 && programs[0] == read("examples/ring.c"));
    for program in programs {
        let outcome = shell(&format!(
            "oshcc -Wall -Werror -xc - <<'END'\n{program}END\noshrun -np 3 ./a.out"
        ));
        assert_silent(&outcome, program);
        assert_eq!(outcome.out.lines().count(), 3, "{outcome:?}");
    }
}
