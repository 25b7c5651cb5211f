//! Waiting for several tasks at once, and a parallel map.

#![forbid(unsafe_code)]

use std::sync::Mutex;
use std::task::Poll;

use super::join::End;
use super::{CancelOnDrop, JoinError, JoinHandle, ScopedJoinHandle, try_scope};
use crate::support::lock;
use crate::wait::{
    Caller, Limit, WaitError, WaitReason, WaitStrategy, Waiter, WakeupSource, block_as, pend,
};

mod sealed {
    pub trait HasHandle {
        type Output;

        fn handle(&self) -> &super::JoinHandle<Self::Output>;

        fn into_result(self) -> Result<Self::Output, super::JoinError>;
    }
}

/// A handle of any kind: [`JoinHandle`], [`ScopedJoinHandle`] or [`CancelOnDrop`].
pub trait Joinable: sealed::HasHandle {}

macro_rules! joinable {
    ($type:ty, |$this:ident| $handle:expr) => {
        impl<T> Joinable for $type {}

        impl<T> sealed::HasHandle for $type {
            type Output = T;

            fn handle(&self) -> &JoinHandle<T> {
                let $this = self;
                $handle
            }

            fn into_result(self) -> Result<T, JoinError> {
                self.join()
            }
        }
    };
}

joinable!(JoinHandle<T>, |this| this);
joinable!(CancelOnDrop<T>, |this| this);
joinable!(ScopedJoinHandle<'_, T>, |this| &this.handle);

/// Waits until one of `tasks` has ended, and gives the lowest index of those that have, or `None`
/// if there are no tasks. For results as they come from many tasks, use a
/// [`TaskSet`](super::TaskSet).
///
/// It [collects](crate#interruption), so even an interrupted caller gets what is already done.
///
/// # Errors
/// If the caller is interrupted first. The tasks are left alone.
///
/// ```
/// use std::time::Duration;
///
/// let pauses = [Duration::from_secs(60), Duration::ZERO];
/// let tasks = pauses.map(|pause| fibrant::spawn(move || fibrant::sleep(pause)).cancel_on_drop());
/// assert_eq!(fibrant::task::wait_any(&tasks), Ok(Some(1)));
/// ```
pub fn wait_any<H: Joinable>(tasks: &[H]) -> Result<Option<usize>, WaitError> {
    block_as(Caller::enter_uninterruptibly(), AnyEnd::of(tasks), Limit::AMBIENT)
}

/// The twin of [`wait_any`]. Dropping it leaves the tasks alone.
pub fn wait_any_async<H: Joinable>(tasks: &[H]) -> impl Future<Output = Option<usize>> + Send {
    pend(AnyEnd::of(tasks))
}

struct AnyEnd<'t>(Vec<End<'t>>);

impl<'t> AnyEnd<'t> {
    fn of<H: Joinable>(tasks: &'t [H]) -> Self {
        Self(tasks.iter().map(|task| End::of(task.handle().record())).collect())
    }
}

impl<'a> WaitStrategy<'a> for AnyEnd<'_> {
    type Output = Option<usize>;

    fn setup_wakeups(&mut self, waiter: &Waiter<'a>) -> Poll<Option<usize>> {
        if self.0.is_empty() {
            return Poll::Ready(None);
        }
        match self.0.iter_mut().any(|end| end.setup_wakeups(waiter).is_ready()) {
            true => self.disable_wakeups(WakeupSource::Notified),
            false => Poll::Pending,
        }
    }

    fn disable_wakeups(&mut self, source: WakeupSource) -> Poll<Option<usize>> {
        let ends = self.0.iter_mut().enumerate();
        let ended = ends.filter_map(|(i, end)| end.disable_wakeups(source).is_ready().then_some(i));
        // `min` and not `next`, because every one has to be disabled.
        ended.min().map_or(Poll::Pending, |index| Poll::Ready(Some(index)))
    }

    #[inline]
    fn reason(&self) -> Option<WaitReason> {
        Some(super::join::ANY_END.numbered(0))
    }
}

/// Joins each of `tasks`, and gives the results in order.
///
/// If the caller is interrupted, the tasks that have not ended are cancelled, and their results
/// report the interruption. To stop at the first failure, use [`try_scope`]. It
/// [collects](crate#interruption), so even an interrupted caller gets what is already done.
///
/// ```
/// let results = fibrant::task::join_all((0..3).map(|n| fibrant::spawn(move || n * 2)));
/// assert_eq!(results.into_iter().flatten().collect::<Vec<_>>(), [0, 2, 4]);
/// ```
pub fn join_all<H: Joinable>(
    tasks: impl IntoIterator<Item = H>,
) -> Vec<Result<H::Output, JoinError>> {
    Caller::current().assert_may_wait();
    // A lazy iterator that spawns has to run to its end before the first join.
    let tasks: Vec<H> = tasks.into_iter().collect();
    tasks.into_iter().map(H::into_result).collect()
}

/// Applies `f` to each of `items`, in at most `limit` tasks at once, and gives the results in the
/// order of the items. The tasks are a [`try_scope`]'s children, so `f` may borrow, and obeys the
/// caller's deadline and cancellation.
///
/// # Errors
/// The first error from `f`. The calls in progress are then cancelled, and no more are made.
///
/// # Panics
/// If `limit` is zero, or `f` panics.
///
/// ```
/// let numbers = fibrant::task::parallel_map(["1", "2", "3"], 2, str::parse::<u8>);
/// assert_eq!(numbers, Ok(vec![1, 2, 3]));
/// ```
#[track_caller]
pub fn parallel_map<I, T, E>(
    items: impl IntoIterator<Item = I>,
    limit: usize,
    f: impl Fn(I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E>
where
    I: Send,
    T: Send,
    E: Send,
{
    /// Leaves no work for the others when a task stops, which it does early only by failing.
    struct Drain<'a, Q>(&'a Mutex<Option<Q>>);

    impl<Q> Drop for Drain<'_, Q> {
        fn drop(&mut self) {
            let rest = lock(self.0).take();
            drop(rest);
        }
    }

    assert!(limit > 0, "parallel_map needs a limit of at least one task");
    let items: Vec<I> = items.into_iter().collect();
    let mut results: Vec<Option<T>> = items.iter().map(|_| None).collect();
    let tasks = limit.min(items.len());
    let queue = Mutex::new(Some(items.into_iter().zip(&mut results)));
    let next = || lock(&queue).as_mut()?.next();
    let work = || {
        let _drain = Drain(&queue);
        while let Some((item, result)) = next() {
            *result = Some(f(item)?);
        }
        Ok(())
    };
    try_scope(|s| {
        for _ in 0..tasks {
            s.spawn(work);
        }
        Ok(())
    })?;
    drop(queue);
    Ok(results.into_iter().flatten().collect())
}
