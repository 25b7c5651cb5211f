//! The settings of a processor.

#![forbid(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::{Handle, StackGuard, TaskProcessor};
use crate::context::StackSpec;
use crate::scheduler::{Config, Processor};

/// The settings for a [`TaskProcessor`], from [`TaskProcessor::builder`].
///
/// ```
/// use std::time::Duration;
///
/// let processor = fibrant::TaskProcessor::builder()
///     .name("api")
///     .workers(2)
///     .stack_size(1 << 20)
///     .max_queue_delay(Duration::from_millis(50))
///     .build()?;
/// assert_eq!(processor.handle().workers(), 2);
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
#[must_use = "a builder does nothing until it builds"]
pub struct ProcessorBuilder(pub(crate) Config);

impl ProcessorBuilder {
    /// How many worker threads there are. By default, one for each core.
    pub fn workers(mut self, count: usize) -> Self {
        self.0.workers = count;
        self
    }

    /// Names the processor in messages. Its workers' threads are `name-0`, `name-1` and so on.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.0.name = name.into();
        self
    }

    /// The size of each task's stack, from 64 KiB to 1 GiB, and 2 MiB by default, like a
    /// thread's. Only the pages that a task touches take memory, but at 256 KiB a waiting task
    /// saves a page of page tables. The closure of `run` gets at least 8 MiB.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.0.stack.size = bytes;
        self
    }

    /// How the stacks are guarded.
    pub fn stack_guard(mut self, guard: StackGuard) -> Self {
        self.0.stack.guard = guard;
        self
    }

    /// Runs `hook` on each worker's thread before its first task, with the worker's index.
    ///
    /// The thread is still a plain one then: a wait blocks it, and spawns and sockets use the
    /// default processor.
    pub fn on_worker_start(mut self, hook: impl Fn(usize) + Send + Sync + 'static) -> Self {
        self.0.on_worker_start = Some(Arc::new(hook));
        self
    }

    /// The most jobs of [`spawn_blocking`](crate::spawn_blocking) that run at once, 512 by default.
    /// Further jobs wait their turn.
    ///
    /// So that no job waits for a pool that its own kind has filled, the limit applies separately to
    /// the jobs that jobs spawn, at each depth, and to the calls of [`fs`](crate::fs) and
    /// [`process`](crate::process).
    pub fn max_blocking_threads(mut self, count: usize) -> Self {
        self.0.max_blocking_threads = count;
        self
    }

    /// How long a blocking thread stays without a job, 10 s by default.
    pub fn blocking_keep_alive(mut self, idle: Duration) -> Self {
        self.0.blocking_keep_alive = idle;
        self
    }

    /// Overload control: sheds a new task if `length` unstarted ones are already queued on the
    /// worker to which it goes. Off by default.
    ///
    /// A task that is shed is cancelled with the reason
    /// [`Overload`](super::CancelReason::Overload) and dropped unrun, and
    /// [counted](Handle::tasks_shed). Critical and scoped tasks and blocking jobs are never shed.
    pub fn max_queue_length(mut self, length: usize) -> Self {
        self.0.max_queue_length = Some(length);
        self
    }

    /// Overload control: sheds a task that has waited longer than `delay` to start, in the same
    /// way as [`max_queue_length`](Self::max_queue_length). Off by default.
    pub fn max_queue_delay(mut self, delay: Duration) -> Self {
        self.0.max_queue_delay = Some(delay);
        self
    }

    /// How long a task may hold a worker, or a cycle of tasks wait for each other, before the
    /// [watchdog](crate::diagnostics#the-watchdog) reports it. 250 ms by default, and `None` for no
    /// watchdog.
    pub fn watchdog(mut self, limit: Option<Duration>) -> Self {
        self.0.watchdog = limit;
        self
    }

    /// Has the processor measure how deep each task goes into its stack, for
    /// [`stack_use`](crate::diagnostics::stack_use). It costs some microseconds for each closure
    /// task, and for each poll of an async one.
    pub fn measure_stacks(mut self) -> Self {
        self.0.measure_stacks = true;
        self
    }

    /// Has tokio's resources that are made in this processor's tasks use the runtime of `handle`,
    /// instead of the [shared one](crate::compat::tokio). That runtime has to be kept running.
    #[cfg(feature = "tokio")]
    pub fn tokio_handle(mut self, handle: tokio::runtime::Handle) -> Self {
        self.0.tokio = Some(handle);
        self
    }

    /// Starts the workers.
    ///
    /// # Errors
    /// `InvalidInput` for a setting that makes no sense, or the OS's error if it refuses a
    /// thread, a descriptor or a stack.
    pub fn build(self) -> io::Result<TaskProcessor> {
        let config = self.0;
        let require = |holds: bool, rule: &str| match holds {
            true => Ok(()),
            false => Err(io::Error::new(io::ErrorKind::InvalidInput, rule)),
        };
        let workers = 1..=Config::MAX_WORKERS;
        require(workers.contains(&config.workers), "a processor has from 1 to 4,096 workers")?;
        require(config.max_blocking_threads > 0, "the blocking pool needs at least one thread")?;
        require(config.max_queue_length != Some(0), "a queue length of 0 would shed every task")?;
        require(!config.name.contains('\0'), "a processor's name cannot contain a NUL")?;
        let shortest = Duration::from_millis(1);
        require(
            config.watchdog.is_none_or(|t| t >= shortest),
            "a watchdog's limit is at least 1 ms",
        )?;
        StackSpec::check_size(config.stack.size)?;
        Ok(TaskProcessor::owning(Handle(Processor::start(config)?)))
    }
}

impl fmt::Debug for ProcessorBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProcessorBuilder")
            .field("name", &self.0.name)
            .field("workers", &self.0.workers)
            .field("stack_size", &self.0.stack.size)
            .finish_non_exhaustive()
    }
}
