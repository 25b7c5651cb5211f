//! Unix signals, as something to wait for.
//!
//! ```no_run
//! use fibrant::signal::{self, SIGINT, SIGTERM};
//!
//! fibrant::run(|| {
//!     let stop = signal::subscribe([SIGINT, SIGTERM])?;
//!     fibrant::spawn(|| { /* serve */ });
//!     println!("stopping on {}", stop.recv()?);
//!     // Returning from `run` cancels the other tasks, and waits for them.
//!     std::io::Result::Ok(())
//! })?;
//! # std::io::Result::Ok(())
//! ```

mod kind;
mod subscription;

pub use kind::*;
pub use subscription::{Subscription, subscribe};
