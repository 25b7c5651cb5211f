//! The one way in which everything waits, and the tools for writing a primitive of your own.
//!
//! A primitive describes a wait as a [`WaitStrategy`], usually on a [`WaitList`]. The functions
//! here then run it for any kind of caller: a task switches to its worker, a plain thread parks,
//! and a future returns `Pending`. None of that takes `unsafe` or allocates.
//!
//! ```
//! use std::task::Poll;
//! use fibrant::wait::{self, WaitList, WaitStrategy, Waiter};
//!
//! struct Gate(WaitList<bool>);
//!
//! impl<'a> WaitStrategy<'a> for &'a Gate {
//!     type Output = ();
//!
//!     fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<()> {
//!         let mut open = self.0.lock();
//!         if *open {
//!             return Poll::Ready(());
//!         }
//!         open.enqueue(waiter);
//!         Poll::Pending
//!     }
//! }
//!
//! let gate = Gate(WaitList::new(false));
//! fibrant::scope(|s| {
//!     s.spawn(|| wait::wait_for(&gate));
//!     s.spawn(|| fibrant::block_on(wait::wait_async(&gate)));
//!     let mut open = gate.0.lock();
//!     *open = true;
//!     open.notify_all();
//! });
//! ```

pub(crate) mod ban;
mod blocking;
pub(crate) mod bridge;
pub(crate) mod caller;
mod checked;
pub(crate) mod error;
mod frame;
mod future;
pub(crate) mod interrupt;
mod list;
mod node;
mod signal;
#[cfg(feature = "tracing")]
mod spans;
mod strategy;

pub use checked::{wait_async, wait_for, wait_uninterruptibly, wait_until};
pub use list::{WaitList, WaitListGuard};
pub use strategy::{WaitStrategy, Waiter, WakeupSource};

pub use crate::reactor::Deadline;

pub(crate) use ban::{allow_waits, forbid_waits, in_callback};
pub(crate) use blocking::{Limit, block, block_as, block_uninterruptibly};
#[cfg(any(feature = "tokio", feature = "futures-io"))]
pub(crate) use bridge::{wait, wait_to_deliver};
pub(crate) use bridge::{wait_own, wait_own_with};
pub(crate) use caller::{
    Caller, Effect, charge, coarse_now, deliver_without_waiting, fresh_now, spin_on_descriptor,
    switch_point, with_reactor,
};
pub(crate) use error::WaitError;
pub(crate) use frame::{check_no_frame_is_open, in_frame};
pub(crate) use future::{pend, pend_then, poll_budget, poll_step};
pub(crate) use interrupt::{shield, shield_for};
#[cfg(feature = "tracing")]
pub(crate) use spans::SpansLeft;

// With these a primitive names itself for dumps.
pub(crate) use crate::scheduler::{Holder, Object, WaitKind, WaitReason};
