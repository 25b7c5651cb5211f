//! Child processes, with the interface of [`std::process`].
//!
//! No child is left as a zombie: one whose [`Child`] is dropped is reaped when it exits.
//!
//! ```
//! use std::time::Duration;
//! use fibrant::process::Command;
//!
//! assert_eq!(Command::new("echo").arg("hi").output()?.stdout, b"hi\n");
//!
//! // A call that owns its child kills it when the deadline comes.
//! let hung = || Command::new("sleep").arg("60").status();
//! assert!(fibrant::with_timeout(Duration::from_millis(10), hung).is_err());
//! # std::io::Result::Ok(())
//! ```

mod child;
mod command;
mod exit;

#[doc(no_inline)]
pub use std::process::{ExitCode, ExitStatus, Output, Stdio, Termination, abort, id};

pub use child::{Child, ChildStderr, ChildStdin, ChildStdout};
pub use command::Command;
pub use exit::exit;
