//! How a command ends: its exit status and the message that goes with it.

use std::ffi::OsString;

use crate::{output, signals};

pub(crate) type Outcome<T = ()> = Result<T, Exit>;

/// Any end of a command but an answer. `?` on a library's error gives [`Exit::BadInput`], unless it is a
/// scenario's failure.
#[derive(Debug)]
pub(crate) enum Exit {
    /// Status 2: the user can mend it by changing an argument or a file.
    BadInput(String),
    /// Status 1: the network, a server or the disk failed.
    Failed(String),
    /// Status 3: `plan` has printed why no fleet passes.
    NoFleet,
    /// Status 0: the reader of standard output has seen enough.
    PipeClosed,
}

impl Exit {
    pub(crate) fn bad_input(cause: impl ToString) -> Self {
        Self::BadInput(cause.to_string())
    }

    pub(crate) fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }
}

impl<E: std::error::Error + 'static> From<E> for Exit {
    fn from(error: E) -> Self {
        match (&error as &dyn std::error::Error).downcast_ref() {
            Some(berth_scenario::Error::Failed(_)) => Self::failed(error),
            _ => Self::bad_input(error),
        }
    }
}

/// Parses the arguments, runs the command, and reports how it ended.
pub(crate) fn status_of<Args: clap::Parser>(
    args: impl IntoIterator<Item = OsString>,
    run: impl FnOnce(Args) -> Outcome,
) -> u8 {
    signals::watch();
    let args = match Args::try_parse_from(args) {
        Ok(args) => args,
        Err(usage) => {
            // Nothing can be said to a closed stream.
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    match run(args) {
        Ok(()) | Err(Exit::PipeClosed) => 0,
        Err(Exit::Failed(cause)) => {
            output::error(cause);
            1
        }
        Err(Exit::BadInput(cause)) => {
            output::error(cause);
            2
        }
        Err(Exit::NoFleet) => 3,
    }
}
