//! The ways to start a task with default settings, and the steps that all spawns share.

use std::panic::Location;

use super::body::{self, Call, PollFuture, Run};
use super::{Builder, JoinHandle, local};
use crate::scheduler::{Destination, Kind, OwnedTask, RunningTask};

/// Spawns `$body` as `$spawn` says, and gives its handle. The safety contract is that of
/// [`Spawn::submit`]. A macro, because in a debug build each function that a body is passed through
/// keeps a copy of it on the spawner's stack.
macro_rules! launch {
    ($spawn:expr, $run:ty, $body:ident) => {
        launch!($spawn, $run, $body, |_| ())
    };
    ($spawn:expr, $run:ty, $body:ident, $prepare:expr) => {{
        let mut spawn = $spawn;
        let (task, handle) = spawn.create::<$run, _>(&$body);
        std::mem::forget($body);
        spawn.submit(task, $prepare);
        handle
    }};
}
pub(super) use launch;

/// Starts a task that runs `f` on a stack of its own.
///
/// It runs on the caller's processor, or outside any on a default one that starts on first use.
/// It inherits neither the caller's deadline nor its cancellation; the children of a
/// [`scope`](crate::scope) do.
///
/// Once it has started, a task stays on its worker thread, so `Rc` and `thread_local!` are sound
/// in it. Two things follow from many tasks sharing that thread:
///
/// - They share its thread-locals and its OS locks. Holding a `std::sync::Mutex` across a wait
///   deadlocks the worker if a neighbour wants it; use [`sync::Mutex`](crate::sync::Mutex).
/// - **Do not wait inside a call that lends a pointer to a thread-local**, as `scoped-tls` does.
///   A neighbour could use the pointer after it has expired, which is undefined behaviour.
///
/// Under [`forbid_waits`](crate::forbid_waits), either mistake is a panic.
///
/// ```
/// let task = fibrant::spawn(|| 6 * 7);
/// assert_eq!(task.join().unwrap(), 42);
/// ```
///
/// What crosses threads has to be `Send`:
///
/// ```compile_fail,E0277
/// fibrant::spawn(|| std::rc::Rc::new(1));
/// ```
#[inline]
#[track_caller]
pub fn spawn<F, T>(f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    // SAFETY: the bounds above.
    unsafe { launch!(Spawn::of(Kind::Closure), Call, f) }
}

/// Starts a task on the caller's own worker, so that neither `f` nor its result need be `Send`.
///
/// # Panics
/// If the caller is not a task on a worker.
///
/// ```
/// use std::rc::Rc;
///
/// fibrant::run(|| {
///     let shared = Rc::new(5);
///     assert_eq!(*fibrant::spawn_local(move || shared).join().unwrap(), 5);
/// });
/// ```
///
/// Its handle is `Send` only if the result is:
///
/// ```compile_fail,E0277
/// let handle = fibrant::spawn_local(|| std::rc::Rc::new(1));
/// fibrant::spawn(move || drop(handle));
/// ```
#[inline]
#[track_caller]
pub fn spawn_local<F, T>(f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + 'static,
    T: 'static,
{
    // SAFETY: the bounds above, and the task stays on this thread, as does a handle whose
    // result is not `Send`.
    unsafe { launch!(Spawn::local(), Call, f) }
}

/// Starts a task that runs `future`. It borrows a stack for each poll and holds none in between,
/// so it is small while it waits, and any worker may run its next poll.
///
/// A poll does not wait: a blocking-looking call in it panics. Await the call's `*_async` twin, give
/// the code a task of its own, or see [`allow_waits`](crate::allow_waits). Dropping the future,
/// its result or the task's locals is not a poll, and may wait.
///
/// ```
/// use std::time::Duration;
///
/// let task = fibrant::spawn_async(async {
///     fibrant::sleep_async(Duration::from_millis(1)).await;
///     fibrant::spawn(|| fibrant::sleep(Duration::from_millis(1))).cancel_on_drop().await
/// });
/// assert!(task.join().unwrap().is_ok());
/// ```
///
/// ```compile_fail
/// fibrant::spawn_async(async {
///     let _held = std::rc::Rc::new(1);
///     fibrant::yield_now_async().await;
/// });
/// ```
#[inline]
#[track_caller]
pub fn spawn_async<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    // SAFETY: the bounds above.
    unsafe { launch!(Spawn::of(Kind::Async), PollFuture, future) }
}

/// Runs `f` on a plain thread of the processor's blocking pool, where it may block or compute for
/// as long as it likes. The pool grows on demand, up to
/// [a limit](super::ProcessorBuilder::max_blocking_threads), and shrinks when the demand falls.
///
/// Cancellation reaches the job through fibrant's own waits and
/// [`checkpoint`](crate::checkpoint). Shutdown waits for it.
///
/// ```
/// let job = fibrant::spawn_blocking(|| std::fs::metadata(".").is_ok());
/// assert!(job.join().unwrap());
/// ```
#[track_caller]
pub fn spawn_blocking<F, T>(f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    // SAFETY: the bounds above.
    unsafe { launch!(Spawn::of(Kind::Blocking), Call, f) }
}

/// Like [`spawn_blocking`], for a job that waits for nothing but the kernel. It is critical, so that
/// a task can still use files as it cleans up during shutdown.
pub(super) fn spawn_system_call<T: Send + 'static>(
    call: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    // SAFETY: the bounds above.
    unsafe { launch!(Spawn::of(Kind::Blocking), Call, call, |job| job.make_system_call()) }
}

/// A body and a result that together are larger than this may need a larger stack.
const LARGE: usize = 8 << 10;

/// Everything about a spawn but its body.
pub(super) struct Spawn<'a> {
    pub(super) kind: Kind,
    pub(super) destination: Destination<'a>,
    pub(super) settings: Option<Builder>,
    site: &'static Location<'static>,
}

impl Spawn<'_> {
    #[inline]
    #[track_caller]
    pub(super) fn of(kind: Kind) -> Self {
        Self { kind, destination: Destination::Current, settings: None, site: Location::caller() }
    }

    #[inline]
    #[track_caller]
    pub(super) fn local() -> Self {
        let in_task = RunningTask::on_worker().is_some();
        assert!(in_task, "spawn_local must be called from a task on a worker");
        Self::of(Kind::Local)
    }

    /// Makes the task's record, with a copy of the body.
    ///
    /// # Safety
    /// The caller forgets the original.
    #[inline]
    pub(super) unsafe fn create<R: Run<B>, B>(
        &mut self,
        body: &B,
    ) -> (OwnedTask, JoinHandle<R::Output>) {
        if self.kind == Kind::Blocking {
            self.keep_in_simulation();
        }
        let carried = size_of::<B>() + size_of::<R::Output>();
        if carried > LARGE {
            self.make_room(carried);
        }
        // SAFETY: the caller's promise, and the task's result is an `R::Output`.
        unsafe {
            let (task, reference) = body::create::<R, B>(body, self.kind, self.site);
            (task, JoinHandle::new(reference))
        }
    }

    /// Shows a new task to `prepare`, and hands it to its processor.
    ///
    /// # Safety
    /// The body and its result are `Send`, unless the task is local. What they borrow outlives
    /// the task.
    #[inline]
    pub(super) unsafe fn submit(self, task: OwnedTask, prepare: impl FnOnce(&OwnedTask)) {
        if let Some(settings) = self.settings {
            settings.apply(&task);
        }
        local::inherit(&task);
        prepare(&task);
        self.destination.submit(task);
    }

    /// A simulation has no other thread, so its jobs are tasks, with the stack that a thread has.
    fn keep_in_simulation(&mut self) {
        if self.destination.is_simulated() {
            self.kind = Kind::Closure;
            self.settings.get_or_insert_default().enlarge_stack(0, 2 << 20);
        }
    }

    /// A debug build copies a large value at each call on its way, which the user cannot see.
    #[cold]
    fn make_room(&mut self, carried: usize) {
        let (default, copies) = (self.destination.resolve().config.stack.size, 8 * carried);
        if copies > default / 4 {
            self.settings.get_or_insert_default().enlarge_stack(default, copies);
        }
    }
}
