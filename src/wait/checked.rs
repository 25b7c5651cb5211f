//! Running a user's strategy: the same wait path, with a check that its methods do not wait.

#![forbid(unsafe_code)]

use std::task::Poll;

use super::frame::with_flag;
use super::{
    Deadline, Limit, WaitError, WaitStrategy, Waiter, WakeupSource, block, block_uninterruptibly,
    pend,
};
use crate::scheduler::{Flag, WaitReason};

/// Waits for `strategy`.
///
/// # Errors
/// If the caller is cancelled, or its ambient deadline comes, before the strategy is ready. It
/// [takes](crate#interruption): if the caller is interrupted already, the strategy is not run.
#[inline]
pub fn wait_for<'a, S: WaitStrategy<'a>>(strategy: S) -> Result<S::Output, WaitError> {
    block(Checked(strategy), Limit::AMBIENT)
}

/// Like [`wait_for`], and also times out at `deadline`.
#[inline]
pub fn wait_until<'a, S: WaitStrategy<'a>>(
    strategy: S,
    deadline: Deadline,
) -> Result<S::Output, WaitError> {
    block(Checked(strategy), Limit::until(deadline))
}

/// Waits for `strategy`. Like taking a lock, it is [never interrupted](crate#interruption).
#[inline]
pub fn wait_uninterruptibly<'a, S: WaitStrategy<'a>>(strategy: S) -> S::Output {
    block_uninterruptibly(Checked(strategy))
}

/// `strategy` as a future for any executor. [`WaitStrategy`] says what dropping it does.
#[inline]
pub fn wait_async<'a, S: WaitStrategy<'a>>(strategy: S) -> impl Future<Output = S::Output> {
    pend(Checked(strategy))
}

struct Checked<S>(S);

impl<'a, S: WaitStrategy<'a>> WaitStrategy<'a> for Checked<S> {
    type Output = S::Output;

    #[inline]
    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<S::Output> {
        with_flag(Flag::InStrategy, true, || self.0.setup_wakeups(waiter))
    }

    #[inline]
    fn disable_wakeups(&mut self, source: WakeupSource) -> Poll<S::Output> {
        with_flag(Flag::InStrategy, true, || self.0.disable_wakeups(source))
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        self.0.reason()
    }
}
