//! The error type of the `windrow` command.

use std::io::Write;
use std::process::ExitCode;

/// Why a command failed, and the status that it exits with.
pub struct Failure {
    /// `None` if the cause has been printed already.
    pub message: Option<String>,
    pub status: u8,
}

impl Failure {
    pub fn new(status: u8, message: impl ToString) -> Self {
        Self { message: Some(message.to_string()), status }
    }

    /// A wrong command line.
    pub fn usage(message: impl ToString) -> Self {
        Self::new(2, message)
    }

    pub fn report(self) -> ExitCode {
        if let Some(message) = self.message {
            // Write once, so that other processes' output cannot split the message. Ignore a closed
            // stream.
            let _ = std::io::stderr().write_all(format!("error: {message}\n").as_bytes());
        }
        ExitCode::from(self.status)
    }
}
