//! Printing to a reader that may go away.

use std::fmt::Arguments;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};

/// As `println!`, but gives a `Result` where that would panic.
#[macro_export]
macro_rules! outln {
    ($($format:tt)*) => { $crate::output::line(format_args!($($format)*)) };
}

/// A closed pipe is no error: the program's checks still decide its exit status.
pub fn line(text: Arguments) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// Explains an error in one line.
pub fn exit_code(outcome: Result<()>) -> ExitCode {
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}
