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

mod ban;
mod blocking;
mod bridge;
mod caller;
mod checked;
mod error;
mod frame;
mod future;
mod interrupt;
mod list;
mod node;
mod pair;
#[doc(hidden)]
pub mod select;
mod signal;
mod sleep;
mod spans;
mod strategy;
mod thread_spin;

pub use checked::{wait_async, wait_for, wait_uninterruptibly, wait_until};
pub use list::{WaitList, WaitListGuard};
pub use strategy::{WaitStrategy, Waiter, WakeupSource};

pub use crate::reactor::Deadline;

pub(crate) use ban::in_callback;
pub(crate) use blocking::{Limit, block, block_as, block_uninterruptibly};
#[cfg(any(feature = "tokio", feature = "futures-io"))]
pub(crate) use bridge::wait_to_deliver;
pub(crate) use bridge::{wait_own, wait_own_with};
pub(crate) use caller::{
    Caller, Effect, charge, coarse_now, deliver_without_waiting, fresh_now, linger_on_descriptor,
    switch_point, with_reactor,
};
pub(crate) use frame::{check_no_frame_is_open, in_frame};
pub(crate) use future::{pend, pend_then, poll_budget};
pub(crate) use pair::try_both;
pub(crate) use spans::SpansLeft;

/// What the crate root and `time` export.
pub(crate) mod exports {
    pub use super::ban::{allow_waits, forbid_waits};
    pub use super::bridge::{block_on, wait};
    pub use super::caller::{yield_now, yield_now_async};
    pub use super::error::WaitError;
    pub use super::interrupt::{checkpoint, shield, shield_for, with_deadline, with_timeout};
    pub use super::sleep::Sleep;
}
