//! Tasks that may borrow from their owner's stack.

use std::fmt;
use std::marker::PhantomData;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::body::{CallFallible, Outcome};
use super::join::wait_for_group;
use super::spawn::{Spawn, launch};
use super::{CancelReason, CancelToken, JoinError, JoinHandle, Task};
use crate::scheduler::{Flag, Kind, Membership, TaskGroup};
use crate::support::without_unwinding;
use crate::wait::{Caller, Deadline, Limit, WaitError, in_frame};

/// Runs `f` with a scope whose children may borrow from the caller, and then waits for them all.
/// The signature and the rules are those of [`std::thread::scope`].
///
/// The children inherit the caller's deadline and cancellation, and always start. The wait at the
/// end is [never interrupted](crate#interruption), and also takes place if `f` panics.
///
/// # Panics
/// If `f` does, or if a child that was not joined panicked or got no stack.
///
/// ```
/// let mut sums = [0, 0];
/// let numbers = [1, 2, 3, 4];
/// fibrant::scope(|s| {
///     for (sum, half) in sums.iter_mut().zip(numbers.chunks(2)) {
///         s.spawn(move || *sum = half.iter().sum());
///     }
/// });
/// assert_eq!(sums, [3, 7]);
/// ```
///
/// A handle cannot leave its scope:
///
/// ```compile_fail
/// let escaped = fibrant::scope(|s| s.spawn(|| ()));
/// ```
#[track_caller]
pub fn scope<'env, F, T>(f: F) -> T
where
    F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
{
    let scope = Scope::new();
    // SAFETY: the scope is only lent to `f`.
    unsafe { scope.enclose(|| f(&scope)) }
}

/// Spawns the children of a [`scope`].
pub struct Scope<'scope, 'env: 'scope> {
    children: Arc<TaskGroup>,
    deadline: Deadline,
    /// Children that did not return, and whose join has not reported it. Relaxed: it is read
    /// after all of them have ended.
    failures: AtomicUsize,
    /// Invariant in both, as in std: neither may shrink.
    _lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl<'scope> Scope<'scope, '_> {
    /// Only for use with `enclose`.
    pub(super) fn new() -> Self {
        // This shows now, and not at the end, if the caller is not allowed to wait.
        let caller = Caller::enter_uninterruptibly();
        caller.assert_may_switch();
        Self {
            children: Arc::new(TaskGroup::new()),
            deadline: caller.ambient().deadline.get(),
            failures: AtomicUsize::new(0),
            _lifetimes: PhantomData,
        }
    }

    /// Runs `body`, and waits for the children.
    ///
    /// # Safety
    /// Only `body` and the children spawn in this scope, and `'scope` outlasts this call.
    #[track_caller]
    pub(super) unsafe fn enclose<T>(&self, body: impl FnOnce() -> T) -> T {
        let owner = Caller::current().record().filter(|task| !task.ambient().has(Flag::Shielded));
        owner.inspect(|owner| owner.adopt_group(&self.children));
        let result = panic::catch_unwind(AssertUnwindSafe(|| in_frame(body)));
        without_unwinding(|| _ = wait_for_group(&self.children, Limit::NONE));
        owner.inspect(|owner| owner.release_group());
        let output = result.unwrap_or_else(|payload| panic::resume_unwind(payload));
        assert!(self.failures.load(Relaxed) == 0, "a scoped task panicked or got no stack");
        output
    }

    /// Starts a child. If it is not joined, the scope waits for it.
    #[track_caller]
    pub fn spawn<F, T>(&'scope self, f: F) -> ScopedJoinHandle<'scope, T>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        self.launch(Spawn::of(Kind::Closure), move || Ok(f()))
    }

    /// Cancels the children, and any that are spawned later.
    pub fn cancel(&self) {
        self.children.cancel(CancelReason::Requested);
    }

    pub(super) fn launch<F, T>(&'scope self, spawn: Spawn<'_>, f: F) -> ScopedJoinHandle<'scope, T>
    where
        F: FnOnce() -> Outcome<T> + Send + 'scope,
        T: Send + 'scope,
    {
        let (failure, children) = (CountFailure(&self.failures), &*self.children);
        let body = move || {
            let _membership = Membership(children);
            let outcome = f();
            mem::forget(failure);
            outcome
        };
        let deadline = self.deadline.min(Caller::current().ambient().deadline.get());
        // SAFETY: the bounds above. The child joins the group before its spawner can end, so
        // `enclose` waits until it has dropped its body, and its result unless the handle does.
        let handle = unsafe {
            launch!(spawn, CallFallible, body, |child| {
                child.critical().set(true);
                child.ambient().deadline.set(child.ambient().deadline.get().min(deadline));
                if let Some(reason) = self.children.cancel_reason() {
                    child.cancel_unstarted(reason);
                }
            })
        };
        self.children.add(handle.record());
        ScopedJoinHandle { handle, failures: &self.failures }
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("unfinished", &self.children.unfinished()).finish()
    }
}

/// Counts a child whose body unwinds, or is dropped unrun.
struct CountFailure<'a>(&'a AtomicUsize);

impl Drop for CountFailure<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// The right to the result of a scope's child. Its methods are those of [`JoinHandle`].
pub struct ScopedJoinHandle<'scope, T> {
    pub(super) handle: JoinHandle<T>,
    failures: &'scope AtomicUsize,
}

impl<T> ScopedJoinHandle<'_, T> {
    /// See [`JoinHandle::join`]. A panic that this reports does not make the scope panic.
    pub fn join(self) -> Result<T, JoinError> {
        self.handle.join().inspect_err(|error| {
            if error.is_panic() || error.is_out_of_stacks() {
                self.failures.fetch_sub(1, Relaxed);
            }
        })
    }

    /// See [`JoinHandle::wait`].
    pub fn wait(&self) -> Result<(), WaitError> {
        self.handle.wait()
    }

    /// See [`JoinHandle::wait_async`].
    pub fn wait_async(&self) -> impl Future<Output = ()> + Send {
        self.handle.wait_async()
    }

    /// See [`JoinHandle::cancel`]. The child starts all the same.
    pub fn cancel(&self) {
        self.handle.cancel();
    }

    /// See [`JoinHandle::is_finished`].
    pub fn is_finished(&self) -> bool {
        self.handle.is_finished()
    }

    /// See [`JoinHandle::cancel_token`].
    pub fn cancel_token(&self) -> CancelToken {
        self.handle.cancel_token()
    }

    /// See [`JoinHandle::task`].
    pub fn task(&self) -> Task {
        self.handle.task()
    }
}

impl<T> fmt::Debug for ScopedJoinHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ScopedJoinHandle").field(&self.task()).finish()
    }
}
