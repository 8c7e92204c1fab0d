//! An output file is whole or as it was, and no other file stays, at whichever step its job is ended.
//!
//! A seccomp filter on the job stands for a file system without `O_TMPFILE`, and for a disk so slow
//! that one system call never returns.

use std::ffi::c_long;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::command::{Running, command, eventually};

const NO_CALL: c_long = -1;

/// Makes `command` and its descendants hang in `slow_call`, and refuses them `O_TMPFILE` if asked.
fn mock_disk(command: &mut Command, slow_call: c_long, has_tmpfile: bool) {
    let step = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
    let refused_flags = if has_tmpfile { 0 } else { libc::O_TMPFILE & !libc::O_DIRECTORY };
    let mut filter = [
        // The call's number is at offset 0, and its third argument at 32.
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, slow_call as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_openat as u32, 3),
        step(BPF_LD | BPF_W | BPF_ABS, 32, 0),
        step(BPF_JMP | BPF_JSET, refused_flags as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EOPNOTSUPP as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let install = move || {
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
        rustix::thread::set_no_new_privs(true)?;
        #[allow(unsafe_code)]
        // SAFETY: `program` points at the whole filter. The job inherits the listener and never
        // answers on it, which is what makes the call hang.
        let status = unsafe {
            let listener = libc::syscall(libc::SYS_seccomp, mode, flags, &program) as i32;
            if listener < 0 { listener } else { libc::fcntl(listener, libc::F_SETFD, 0) }
        };
        if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    };
    #[allow(unsafe_code)]
    // SAFETY: `install` makes only system calls, and neither allocates nor locks.
    let _ = unsafe { command.pre_exec(install) };
}

fn start(words: &str, folder: &Path, slow_call: c_long, has_tmpfile: bool) -> Running {
    let mut job = command(&format!("histogram --pes 2 -n 99 -T 5 --repeat 1 {words}"), &[]);
    mock_disk(&mut job, slow_call, has_tmpfile);
    Running::start(job.current_dir(folder).process_group(0))
}

fn names(folder: &Path) -> Vec<std::ffi::OsString> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()).collect()
}

const WRITERS: [(&str, &str); 2] = [("--output out", "out"), ("--tools trace", "trace.json")];

#[test]
fn a_job_that_is_ended_while_it_writes_leaves_only_the_old_file() {
    let rename = libc::SYS_renameat;
    for (words, name) in WRITERS {
        for (slow_call, has_tmpfile) in
            [(libc::SYS_fsync, true), (libc::SYS_fsync, false), (rename, true), (rename, false)]
        {
            for blow in ["Ctrl-C", "kill PE 0", "kill the group"] {
                let folder = tempfile::tempdir().unwrap();
                fs::write(folder.path().join(name), "old").unwrap();
                let job = start(words, folder.path(), slow_call, has_tmpfile);
                let writer = eventually("PE 0 is in the slow call", || {
                    let pid = *job.children().first()?;
                    let call = fs::read_to_string(format!("/proc/{pid}/syscall")).ok()?;
                    call.starts_with(&format!("{slow_call} ")).then_some(pid)
                });
                let has_hidden_name = !has_tmpfile || slow_call == rename;
                assert_eq!(names(folder.path()).len(), 1 + usize::from(has_hidden_name));
                let group = Pid::from_child(&job.child);
                match blow {
                    "Ctrl-C" => kill_process_group(group, Signal::INT).unwrap(),
                    "kill PE 0" => kill_process(writer, Signal::KILL).unwrap(),
                    _ => kill_process_group(group, Signal::KILL).unwrap(),
                }
                // A launcher that lives waits until the file is gone.
                if job.finish().status.is_none() {
                    let is_clean = || (names(folder.path()).len() == 1).then_some(());
                    eventually("the hidden file is gone", is_clean);
                }
                assert_eq!(names(folder.path()), [name], "{blow} in call {slow_call}");
                assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), "old");
            }
        }
    }
}

#[test]
fn a_file_is_made_and_replaced_with_unnamed_files_or_without() {
    for (words, name) in WRITERS {
        for has_tmpfile in [true, false] {
            let folder = tempfile::tempdir().unwrap();
            for _ in 0..2 {
                let outcome = start(words, folder.path(), NO_CALL, has_tmpfile).finish();
                assert_eq!(outcome.status, Some(0), "{outcome:?}");
                assert_eq!(names(folder.path()), [name]);
                let path = folder.path().join(name);
                assert!(fs::read_to_string(&path).unwrap().lines().count() > 4);
                fs::write(path, "old").unwrap();
            }
        }
    }
}
