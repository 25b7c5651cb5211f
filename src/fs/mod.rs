//! Files, with the interface of [`std::fs`]. In a task the calls run on the processor's blocking
//! pool, and on a plain thread they are std's own.
//!
//! - **A call that only reads** [takes](crate#interruption). It can be interrupted, and then has no
//!   effect.
//! - **A call that changes something is never interrupted**, by a deadline or by shutdown. So its
//!   result says what happened, and a file that is being saved is saved whole.
//! - **Nothing is buffered.** A write that has returned `Ok` has reached the OS.
//!
//! Shutdown waits for a call that hangs in the kernel, even an interrupted one. So for a FIFO or a
//! terminal, open it with `O_NONBLOCK` and use [`io::Fd`](crate::io::Fd).
//!
//! ```
//! use fibrant::fs;
//!
//! let path = std::env::temp_dir().join(format!("fibrant-fs-{}", std::process::id()));
//! fibrant::run(|| {
//!     fs::write(&path, "saved")?;
//!     assert_eq!(fs::read_to_string(&path)?, "saved");
//!     fs::remove_file(&path)
//! })?;
//! # std::io::Result::Ok(())
//! ```

mod dir;
mod file;
mod functions;
mod open_options;

#[doc(no_inline)]
pub use std::fs::{FileTimes, FileType, Metadata, Permissions, TryLockError};

pub use dir::{DirBuilder, DirEntry, ReadDir, read_dir};
pub use file::File;
pub use functions::*;
pub use open_options::OpenOptions;
