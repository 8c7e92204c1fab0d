//! Prints clap's help, wrapped to the terminal.
//!
//! clap's feature `wrap_help` does the same, but Cargo would turn it on in every crate that depends
//! on Windrow.

use std::io::Write;

use clap::error::ErrorKind;
use textwrap::core::display_width;

/// The width when the output is not a terminal.
const DEFAULT_COLUMNS: usize = 100;

/// Prints the help, version or usage error that clap gave in place of a command, and exits.
pub fn exit(error: clap::Error) -> ! {
    use ErrorKind::{DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand};
    if !matches!(error.kind(), DisplayHelp | DisplayHelpOnMissingArgumentOrSubcommand) {
        error.exit();
    }
    let columns = terminal_size::terminal_size().map_or(DEFAULT_COLUMNS, |size| size.0.0.into());
    let help = error.render().ansi().to_string();
    let help = String::from_iter(help.lines().map(|line| wrap(line, columns) + "\n"));
    let _ = match error.use_stderr() {
        true => anstream::stderr().write_all(help.as_bytes()),
        false => anstream::stdout().write_all(help.as_bytes()),
    };
    std::process::exit(error.exit_code())
}

/// Wraps the last column of a line of help, which starts after the last run of two spaces.
fn wrap(line: &str, columns: usize) -> String {
    let (head, text) = line.split_at(line.rfind("  ").map_or(0, |gap| gap + 2));
    let indent = " ".repeat(display_width(head));
    let options = textwrap::Options::new(columns)
        .initial_indent(head)
        .subsequent_indent(&indent)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(text, options)
}
