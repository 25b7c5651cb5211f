//! Tasks whose results are taken as they finish.

#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::task::{Poll, Wake};

use super::join::{outwait, run_in_place};
use super::{CancelReason, CancelToken, JoinError, JoinHandle};
use crate::support::{Shrink, Slots};
use crate::wait::{
    Caller, Effect, Limit, WaitError, WaitList, WaitReason, WaitStrategy, Waiter, block_as, pend,
};

/// Owns tasks, and gives their results in the order in which they end.
///
/// Dropping it cancels the tasks that are left and waits for them, uninterruptibly. Inside a poll
/// or [`forbid_waits`](crate::forbid_waits) it only cancels them.
///
/// ```
/// use fibrant::task::TaskSet;
///
/// let mut set = TaskSet::new();
/// for n in 1..=3 {
///     set.spawn(move || n);
/// }
/// let mut sum = 0;
/// while let Some(result) = set.join_next()? {
///     sum += result?;
/// }
/// assert_eq!(sum, 6);
/// # std::io::Result::Ok(())
/// ```
pub struct TaskSet<T> {
    handles: Slots<JoinHandle<T>>,
    /// The keys of the tasks that have ended.
    ended: Arc<WaitList<VecDeque<usize>>>,
    /// Keys of tasks that may not have started, the newest last.
    fresh: Vec<usize>,
}

/// The joiner of one task.
struct Member {
    key: usize,
    ended: Arc<WaitList<VecDeque<usize>>>,
}

impl Wake for Member {
    fn wake(self: Arc<Self>) {
        let mut ended = self.ended.lock();
        ended.push_back(self.key);
        ended.notify_one();
    }
}

impl<T> TaskSet<T> {
    /// An empty set.
    pub fn new() -> Self {
        Self { handles: Slots::default(), ended: Arc::default(), fresh: Vec::new() }
    }

    /// Adds a task of any kind, on any processor.
    pub fn insert(&mut self, handle: JoinHandle<T>) -> CancelToken {
        let token = handle.cancel_token();
        let key = self.handles.insert(handle);
        let member = Arc::new(Member { key, ended: Arc::clone(&self.ended) });
        token.0.wake_once_at_end(member.into());
        self.fresh.push(key);
        token
    }

    /// Adds a task, as [`spawn`](crate::spawn) starts it.
    #[track_caller]
    pub fn spawn(&mut self, f: impl FnOnce() -> T + Send + 'static) -> CancelToken
    where
        T: Send + 'static,
    {
        self.insert(super::spawn(f))
    }

    /// Adds a task, as [`spawn_async`](crate::spawn_async) starts it.
    #[track_caller]
    pub fn spawn_async(&mut self, future: impl Future<Output = T> + Send + 'static) -> CancelToken
    where
        T: Send + 'static,
    {
        self.insert(super::spawn_async(future))
    }

    /// Waits for a task to end and gives its result, or `None` if the set is empty.
    ///
    /// It [collects](crate#interruption), so even an interrupted caller gets what is already done.
    ///
    /// # Errors
    /// If the caller is interrupted first. The tasks stay in the set, and are left alone.
    pub fn join_next(&mut self) -> Result<Option<Result<T, JoinError>>, WaitError> {
        let entered = Caller::enter(Effect::Takes);
        if self.is_empty() {
            return Ok(None);
        }
        if let Some(result) = self.try_join_next() {
            return Ok(Some(result));
        }
        let caller = entered?;
        // As a join does, so that recursion through sets runs depth first.
        if let Some(handle) = self.fresh.pop().and_then(|key| self.handles.get(key)) {
            run_in_place(handle.record());
        }
        let key = block_as(caller, NextEnded(&self.ended), Limit::AMBIENT)?;
        Ok(Some(self.take_result(key)))
    }

    fn take_result(&mut self, key: usize) -> Result<T, JoinError> {
        let mut handle = self.handles.remove(key).expect("each task ends once");
        // Most of these keys are then of tasks that have gone.
        if self.fresh.len() > 2 * self.handles.len() {
            self.fresh.retain(|&key| self.handles.get(key).is_some());
        }
        self.fresh.shrink_if_sparse(0);
        handle.take_result()
    }

    /// The twin of [`join_next`](Self::join_next). Dropping it loses nothing.
    pub async fn join_next_async(&mut self) -> Option<Result<T, JoinError>> {
        if self.is_empty() {
            return None;
        }
        let key = pend(NextEnded(&self.ended)).await;
        Some(self.take_result(key))
    }

    /// The result of a task that has already ended, if there is one.
    pub fn try_join_next(&mut self) -> Option<Result<T, JoinError>> {
        let key = pop_key(&mut self.ended.lock())?;
        Some(self.take_result(key))
    }

    /// Cancels the tasks that are in the set now. Their results are still to be taken.
    pub fn cancel_all(&self) {
        self.handles.values().for_each(JoinHandle::cancel);
    }

    /// How many results have not been taken.
    pub fn len(&self) -> usize {
        self.handles.len()
    }

    /// Whether all results have been taken.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

fn pop_key(ended: &mut VecDeque<usize>) -> Option<usize> {
    let key = ended.pop_front();
    ended.shrink_if_sparse(0);
    key
}

struct NextEnded<'a>(&'a WaitList<VecDeque<usize>>);

impl<'a> WaitStrategy<'a> for NextEnded<'a> {
    type Output = usize;

    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<usize> {
        let mut ended = self.0.lock();
        pop_key(&mut ended).map(Poll::Ready).unwrap_or_else(|| {
            ended.enqueue(waiter);
            Poll::Pending
        })
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        Some(super::join::ANY_END.numbered(0))
    }
}

impl<T> Default for TaskSet<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> FromIterator<JoinHandle<T>> for TaskSet<T> {
    fn from_iter<I: IntoIterator<Item = JoinHandle<T>>>(handles: I) -> Self {
        let mut set = Self::new();
        for handle in handles {
            set.insert(handle);
        }
        set
    }
}

impl<T> Drop for TaskSet<T> {
    fn drop(&mut self) {
        let tasks = || self.handles.values().map(JoinHandle::record);
        tasks().for_each(|task| task.cancel(CancelReason::OwnerGone));
        tasks().for_each(outwait);
    }
}

impl<T> fmt::Debug for TaskSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskSet").field("len", &self.len()).finish()
    }
}
