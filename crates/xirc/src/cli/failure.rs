//! The ways in which a command does not succeed, and their exit statuses.

use std::fmt::Display;
use std::io;

use xir_core::host::Fault;

use super::Console;

/// Why a command ends early. The messages are complete.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Usage(String),
    /// The trap or throw has been printed as the program's outcome.
    #[error("the program trapped")]
    Trapped,
    /// All that there is to say has been said.
    #[cfg(unix)]
    #[error("exit status {0}")]
    Exit(u8),
    #[error("error: cannot write to standard output: {0}")]
    Output(#[from] io::Error),
}

impl Failure {
    /// `subject`, most often a file, is refused.
    pub(super) fn refused(subject: impl Display, why: impl Display) -> Self {
        Self::Refused(format!("error: {subject}: {why}"))
    }

    pub(super) fn usage(why: impl Display) -> Self {
        Self::Usage(format!("error: {why}"))
    }

    /// Tells the user, and gives the exit status.
    pub(super) fn report(self, console: &Console<'_>) -> u8 {
        let status = match &self {
            // The reader has all that it wants.
            Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => return 0,
            Self::Trapped => return 3,
            #[cfg(unix)]
            Self::Exit(status) => return *status,
            Self::Refused(_) | Self::Output(_) => 1,
            Self::Usage(_) => 2,
        };
        console.note(self);
        status
    }
}

/// A failure inside an extern or handler passes through the engine as a fault.
impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::host(failure)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        let other = |why: &dyn Display| Self::Refused(format!("error: {why}"));
        match fault {
            Fault::Host(error) => error.downcast().map_or_else(|error| other(&error), |failure| *failure),
            fault => other(&fault),
        }
    }
}
