//! A pool of workers, as its owner and others see it.

use std::collections::BTreeMap;
use std::error::Error;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::body::{Call, PollFuture};
use super::join::{End, wait_for_end};
use super::spawn::{Spawn, launch};
use super::{Builder, JoinHandle, ProcessorBuilder};
use crate::context::StackSpec;
use crate::scheduler::{Config, Kind, Processor};
use crate::support::{warn, without_unwinding};
use crate::wait::{Caller, Deadline, Effect, Limit, wait_own_with};

/// How long a drop waits before it says for whom, and between saying so.
const SLOW_DROP: Duration = Duration::from_secs(5);

/// Runs `f` as a task on a new processor with a worker for each core. When `f` returns, cancels
/// the other tasks and waits for them. It stands for `main`, so `f` has a stack of 8 MiB.
///
/// # Panics
/// If `f` does, or the processor cannot start.
///
/// ```
/// let sum = fibrant::run(|| {
///     let tasks: Vec<_> = (1..=3).map(|n| fibrant::spawn(move || n * n)).collect();
///     tasks.into_iter().map(|task| task.join().unwrap()).sum::<u32>()
/// });
/// assert_eq!(sum, 14);
/// ```
#[track_caller]
pub fn run<F, T>(f: F) -> T
where
    F: FnOnce() -> T + Send,
    T: Send,
{
    match TaskProcessor::builder().build() {
        Ok(processor) => processor.run(f),
        Err(error) => panic!("cannot start a processor: {error}"),
    }
}

/// A pool of worker threads that run tasks. A program may have several, and their tasks may
/// spawn, join and wake each other.
///
/// Dropping it cancels its tasks and waits for them, uninterruptibly; after five seconds it logs
/// whom it is waiting for. If one of its own tasks drops it, or it is dropped inside a poll or
/// [`forbid_waits`](crate::forbid_waits), it does not wait.
///
/// ```
/// use fibrant::TaskProcessor;
///
/// let processor = TaskProcessor::builder().name("app").workers(2).build()?;
/// assert_eq!(processor.spawn(|| 1 + 1).join().unwrap(), 2);
/// # std::io::Result::Ok(())
/// ```
pub struct TaskProcessor {
    handle: Handle,
    wait_on_drop: bool,
}

impl TaskProcessor {
    /// The default settings, to be changed.
    pub fn builder() -> ProcessorBuilder {
        ProcessorBuilder(Config::default())
    }

    pub(super) fn owning(handle: Handle) -> Self {
        Self { handle, wait_on_drop: true }
    }

    /// Runs `f`, which may borrow from the caller, as a critical task, and waits for it
    /// uninterruptibly. Its stack has at least 8 MiB. The tasks that it spawns run on.
    ///
    /// # Panics
    /// If `f` does, or no stack can be had for it.
    #[track_caller]
    pub fn run<F, T>(&self, f: F) -> T
    where
        F: FnOnce() -> T + Send,
        T: Send,
    {
        let stack = self.handle.0.config.stack.size.max(StackSpec::MAIN_SIZE);
        let spawn =
            Spawn::of(Kind::Closure).with(Builder::new().stack_size(stack)).on(&self.handle);
        // Before the launch, because nothing may unwind between it and the end of the wait.
        Caller::enter_uninterruptibly().assert_may_switch();
        // SAFETY: the bounds above, and the task ends before this call does.
        let mut task = unsafe { launch!(spawn, Call, f, |task| task.critical().set(true)) };
        without_unwinding(|| _ = wait_for_end(End::of(task.record()), Limit::NONE));
        match task.take_result() {
            Ok(output) => output,
            Err(error) => error.raise(),
        }
    }

    /// See [`Handle::spawn`].
    #[track_caller]
    pub fn spawn<F, T>(&self, f: F) -> JoinHandle<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.handle.spawn(f)
    }

    /// See [`Handle::spawn_async`].
    #[track_caller]
    pub fn spawn_async<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        self.handle.spawn_async(future)
    }

    /// See [`Handle::spawn_blocking`].
    #[track_caller]
    pub fn spawn_blocking<F, T>(&self, f: F) -> JoinHandle<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.handle.spawn_blocking(f)
    }

    /// A handle for spawning on this processor from anywhere.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Cancels every task, and waits at most `limit` for them to end. The caller's own
    /// cancellation and deadline do not interrupt it.
    ///
    /// # Errors
    /// If some have not ended by then. The error names them. They run on, and the workers exit
    /// when the last has ended.
    pub fn shutdown(mut self, limit: Duration) -> Result<(), ShutdownError> {
        Caller::current().assert_may_wait();
        self.wait_on_drop = false;
        self.stop_within(limit)
    }

    fn stop_within(&self, limit: Duration) -> Result<(), ShutdownError> {
        let processor = &self.handle.0;
        processor.assert_not_inherited();
        processor.close();
        let threads_gone = poll_fn(|cx| processor.threads.poll_join(cx.waker()));
        match wait_own_with(Effect::Ignores, Limit::only(Deadline::after(limit)), threads_gone) {
            // With no task left, the threads need only the time to exit.
            Err(_) if processor.unfinished() > 0 => Err(ShutdownError::new(processor)),
            _ => Ok(()),
        }
    }
}

impl Drop for TaskProcessor {
    fn drop(&mut self) {
        // Its threads and tasks stayed in the parent.
        if self.handle.0.is_inherited() {
            return;
        }
        self.handle.0.close();
        let from_inside = Processor::own().is_some_and(|own| Arc::ptr_eq(&own, &self.handle.0));
        if self.wait_on_drop && !from_inside && Caller::current().may_wait() {
            while let Err(error) = self.stop_within(SLOW_DROP) {
                warn(format_args!("still waiting to drop a processor: {error}"));
            }
        }
    }
}

impl fmt::Debug for TaskProcessor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TaskProcessor").field(&self.handle.name()).finish()
    }
}

/// Spawns on a processor without owning it. Once that has begun to shut down, a spawn gives a
/// handle that reports cancellation.
///
/// ```
/// let processor = fibrant::TaskProcessor::builder().build()?;
/// let handle = processor.handle();
/// assert_eq!(handle.spawn(|| 6 * 7).join().unwrap(), 42);
///
/// drop(processor);
/// assert!(handle.spawn(|| 6 * 7).join().unwrap_err().is_cancelled());
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Processor>);

impl Handle {
    /// The processor on which [`spawn`](crate::spawn) would put a task.
    pub fn current() -> Self {
        Self(Processor::current())
    }

    /// Like [`spawn`](crate::spawn), on this processor.
    #[track_caller]
    pub fn spawn<F, T>(&self, f: F) -> JoinHandle<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        // SAFETY: the bounds above.
        unsafe { launch!(Spawn::of(Kind::Closure).on(self), Call, f) }
    }

    /// Like [`spawn_async`](crate::spawn_async), on this processor.
    #[track_caller]
    pub fn spawn_async<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let spawn = Spawn::of(Kind::Async).on(self);
        // SAFETY: the bounds above.
        unsafe { launch!(spawn, PollFuture, future) }
    }

    /// Like [`spawn_blocking`](crate::spawn_blocking), on this processor's pool.
    #[track_caller]
    pub fn spawn_blocking<F, T>(&self, f: F) -> JoinHandle<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        // SAFETY: the bounds above.
        unsafe { launch!(Spawn::of(Kind::Blocking).on(self), Call, f) }
    }

    /// The processor's name.
    pub fn name(&self) -> &str {
        &self.0.config.name
    }

    /// How many workers it has.
    pub fn workers(&self) -> usize {
        self.0.config.workers
    }

    /// How many tasks its overload control has shed.
    pub fn tasks_shed(&self) -> u64 {
        self.0.shed()
    }

    /// How many of its tasks did not start because no stack could be had.
    pub fn tasks_out_of_stacks(&self) -> u64 {
        self.0.out_of_stacks()
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(&self.name()).finish()
    }
}

/// The tasks that had not ended when the limit of [`TaskProcessor::shutdown`] ran out.
#[derive(Clone, Debug)]
pub struct ShutdownError {
    processor: String,
    unfinished: u64,
    /// Tasks of one name and spawn site are counted together.
    tasks: BTreeMap<String, usize>,
}

impl ShutdownError {
    fn new(processor: &Processor) -> Self {
        let mut tasks = BTreeMap::new();
        for task in processor.census() {
            *tasks.entry(task.label().to_string()).or_default() += 1;
        }
        Self { processor: processor.config.name.clone(), unfinished: processor.unfinished(), tasks }
    }

    /// How many tasks had not ended.
    pub fn unfinished(&self) -> u64 {
        self.unfinished
    }

    /// Each name and spawn site among them, with the number of tasks that share it.
    pub fn tasks(&self) -> impl Iterator<Item = (&str, usize)> {
        self.tasks.iter().map(|(task, &count)| (task.as_str(), count))
    }
}

impl fmt::Display for ShutdownError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 20;
        write!(f, "processor '{}' has {} unfinished tasks", self.processor, self.unfinished)?;
        for (task, count) in self.tasks().take(SHOWN) {
            write!(f, "; {count} of {task}")?;
        }
        if self.tasks.len() > SHOWN { f.write_str("; and others") } else { Ok(()) }
    }
}

impl Error for ShutdownError {}

impl From<ShutdownError> for io::Error {
    fn from(error: ShutdownError) -> Self {
        Self::new(io::ErrorKind::TimedOut, error)
    }
}
