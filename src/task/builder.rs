//! Starting a task with settings of its own.

use std::time::Instant;

use super::body::{Call, PollFuture};
use super::spawn::{Spawn, launch};
use super::{Handle, JoinHandle, Scope, ScopedJoinHandle};
use crate::context::StackSpec;
use crate::reactor::Deadline;
use crate::scheduler::{Destination, Extras, Kind, OwnedTask};

/// The settings for one task.
///
/// ```
/// use fibrant::task::Builder;
///
/// let task = Builder::new().name("parser").stack_size(4 << 20).spawn(|| 1);
/// assert_eq!(task.join().unwrap(), 1);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "a builder does nothing until it spawns"]
pub struct Builder {
    name: Option<String>,
    stack_size: Option<usize>,
    deadline: Option<Deadline>,
    critical: bool,
    migratable: bool,
}

impl Builder {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the task, for messages about it.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sets the size of the task's stack. Only the pages that it touches take memory. As with a
    /// thread, a size below the minimum, which is 64 KiB, is raised to it.
    ///
    /// # Panics
    /// If `bytes` is over 1 GiB.
    #[track_caller]
    pub fn stack_size(self, bytes: usize) -> Self {
        let bytes = bytes.max(StackSpec::MIN_SIZE);
        if let Err(error) = StackSpec::check_size(bytes) {
            panic!("{error}");
        }
        Self { stack_size: Some(bytes), ..self }
    }

    /// Cancels the task at `deadline`, with the reason
    /// [`Deadline`](super::CancelReason::Deadline). It is also the task's outermost ambient
    /// deadline, so its waits then fail with [`TimedOut`](crate::WaitError::TimedOut).
    pub fn deadline(self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline.into()), ..self }
    }

    /// Has the task start even if it is cancelled first, and exempts it from overload control.
    /// Its waits are still interrupted, unless it uses a [`shield`](crate::shield).
    pub fn critical(self) -> Self {
        Self { critical: true, ..self }
    }

    /// Lets the task move between workers at any wait or yield, as all of userver's do. This
    /// balances long-lived tasks whose load changes. It applies to the tasks of
    /// [`spawn`](Self::spawn), [`spawn_on`](Self::spawn_on) and
    /// [`spawn_scoped`](Self::spawn_scoped).
    ///
    /// # Safety
    /// Any blocking-looking call of fibrant's, and any destructor that makes one, may return on
    /// another thread. In all the code that the task runs, libraries included:
    ///
    /// - Nothing that is not `Send` may be alive across such a call, unless all that it shares
    ///   is on this task's stack too. That rules out the guards of OS locks and of `stdout`, an
    ///   `Rc` that is shared with a thread-local or a local task, and the handle of a
    ///   [`spawn_local`](crate::spawn_local) whose result is not `Send`.
    /// - No function may use a thread-local, `errno` included, both before and after such a call,
    ///   whether directly or through what is inlined into it. The compiler may reuse the first
    ///   thread's address. Put each use in an `#[inline(never)]` function that does not wait and
    ///   returns no reference.
    ///
    /// fibrant's own types and calls, [`task_local!`](crate::task_local) among them, are safe to
    /// use in such a task.
    pub unsafe fn migratable(self) -> Self {
        Self { migratable: true, ..self }
    }

    /// Like [`spawn`](crate::spawn).
    #[track_caller]
    pub fn spawn<F, T>(self, f: F) -> JoinHandle<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        // SAFETY: the bounds above.
        unsafe { launch!(self.closure(), Call, f) }
    }

    /// Like [`Handle::spawn`].
    #[track_caller]
    pub fn spawn_on<F, T>(self, processor: &Handle, f: F) -> JoinHandle<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        // SAFETY: the bounds above.
        unsafe { launch!(self.closure().on(processor), Call, f) }
    }

    /// Like [`spawn_local`](crate::spawn_local).
    #[track_caller]
    pub fn spawn_local<F, T>(self, f: F) -> JoinHandle<T>
    where
        F: FnOnce() -> T + 'static,
        T: 'static,
    {
        // SAFETY: the bounds above, and the task stays on this thread, as does a handle whose
        // result is not `Send`.
        unsafe { launch!(Spawn::local().with(self), Call, f) }
    }

    /// Like [`spawn_async`](crate::spawn_async).
    #[track_caller]
    pub fn spawn_async<F>(self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let spawn = Spawn::of(Kind::Async).with(self);
        // SAFETY: the bounds above.
        unsafe { launch!(spawn, PollFuture, future) }
    }

    /// Like [`Handle::spawn_async`].
    #[track_caller]
    pub fn spawn_async_on<F>(self, processor: &Handle, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let spawn = Spawn::of(Kind::Async).with(self).on(processor);
        // SAFETY: the bounds above.
        unsafe { launch!(spawn, PollFuture, future) }
    }

    /// Like [`spawn_blocking`](crate::spawn_blocking). The job runs on its thread's own stack.
    #[track_caller]
    pub fn spawn_blocking<F, T>(self, f: F) -> JoinHandle<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        // SAFETY: the bounds above.
        unsafe { launch!(Spawn::of(Kind::Blocking).with(self), Call, f) }
    }

    /// Like [`Scope::spawn`].
    #[track_caller]
    pub fn spawn_scoped<'scope, F, T>(
        self,
        scope: &'scope Scope<'scope, '_>,
        f: F,
    ) -> ScopedJoinHandle<'scope, T>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        scope.launch(self.closure(), move || Ok(f()))
    }

    #[track_caller]
    fn closure<'a>(self) -> Spawn<'a> {
        Spawn::of(if self.migratable { Kind::Migratable } else { Kind::Closure }).with(self)
    }

    /// Adds `extra` bytes to a stack whose size the user has not chosen. Rounded, so that the
    /// workers' caches hold few sizes.
    pub(super) fn enlarge_stack(&mut self, default: usize, extra: usize) {
        let size = (default + extra).next_power_of_two().min(StackSpec::MAX_SIZE);
        self.stack_size.get_or_insert(size);
    }

    /// For the spawner of `task`.
    pub(super) fn apply(self, task: &OwnedTask) {
        if self.critical {
            task.critical().set(true);
        }
        if let Some(deadline) = self.deadline {
            task.ambient().deadline.set(deadline);
        }
        if self.name.is_some() || self.stack_size.is_some() || self.deadline.is_some() {
            task.set_extras(Extras::new(self.name, self.stack_size, self.deadline));
        }
    }
}

impl<'a> Spawn<'a> {
    pub(super) fn with(mut self, settings: Builder) -> Self {
        self.settings = Some(settings);
        self
    }

    pub(super) fn on(mut self, processor: &'a Handle) -> Self {
        self.destination = Destination::Processor(&processor.0);
        self
    }
}
