//! Removes a temporary file or folder even if this process is killed.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A shell that removes a name once its standard input closes, which happens when this process dies in any
/// way. The shell has its own process group, so Ctrl-C does not reach it. Dropping this ends the shell.
#[derive(Debug)]
pub(crate) struct Remover(Child);

impl Remover {
    /// The shell's `argv[0]`. `windrow run` lets a process of this name finish.
    pub const NAME: &str = "windrow-remover";

    /// Call this before `name` exists.
    pub fn start(folder: &OwnedFd, name: &str) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.arg0(Self::NAME).process_group(0);
        // `exit` keeps the shell from replacing itself with `rm`, and so from losing its name.
        shell.args(["-c", r#"trap '' HUP INT TERM; read _; command -p rm -rf "./$0"; exit"#, name]);
        shell.env_clear().current_dir(format!("/proc/self/fd/{}", folder.as_raw_fd()));
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }
}

impl Drop for Remover {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
