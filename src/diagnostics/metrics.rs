//! Figures about processors and their workers.

#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::panic::Location;

use crate::scheduler::Processor;
use crate::scheduler::inspect::{self, WorkerMetrics};
use crate::task::Handle;

/// The figures of every processor, the oldest first. It takes a time in proportion to the number
/// of workers, and does not disturb them.
///
/// ```
/// fibrant::run(|| {
///     for processor in fibrant::diagnostics::metrics() {
///         println!("{}: {} tasks", processor.name, processor.tasks_alive);
///     }
/// });
/// ```
pub fn metrics() -> Vec<Metrics> {
    inspect::processors().iter().map(|processor| Metrics::read(processor)).collect()
}

/// A snapshot of one processor.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metrics {
    /// The processor's name.
    pub name: String,
    /// Tasks and blocking jobs that have been spawned and have not ended.
    pub tasks_alive: u64,
    /// The sum over its workers, but with the longest of their queueing delays.
    pub total: WorkerMetrics,
    /// By index.
    pub workers: Vec<WorkerMetrics>,
    /// The threads of its blocking pool.
    pub blocking_threads: usize,
    /// The jobs that they are running.
    pub blocking_jobs_running: usize,
    /// The jobs that wait for a thread.
    pub blocking_jobs_queued: usize,
}

impl Metrics {
    /// Like [`metrics`], for one processor.
    pub fn of(processor: &Handle) -> Self {
        Self::read(&processor.0)
    }

    fn read(processor: &Processor) -> Self {
        let (total, workers) = processor.worker_metrics();
        let [blocking_threads, blocking_jobs_running, blocking_jobs_queued] =
            processor.blocking_figures();
        Self {
            name: processor.config.name.clone(),
            tasks_alive: processor.unfinished(),
            total,
            workers,
            blocking_threads,
            blocking_jobs_running,
            blocking_jobs_queued,
        }
    }
}

/// How much stack the tasks from one place have needed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StackUse {
    /// Where they were spawned.
    pub spawn_site: &'static Location<'static>,
    /// The most that one of them has touched, in bytes, rounded up to whole pages.
    pub deepest: usize,
    /// The size of that one's stack.
    pub stack_size: usize,
}

/// The deepest stack use of each spawn site, the deepest first, among the tasks that have ended and
/// those that are waiting. It is empty unless the processor was built to
/// [measure stacks](crate::ProcessorBuilder::measure_stacks).
///
/// Leave a margin: a panic, or a path that has not run yet, goes deeper.
///
/// ```
/// let processor = fibrant::TaskProcessor::builder().measure_stacks().build()?;
/// processor.run(|| std::hint::black_box(&[1u8; 40_000]).len());
/// for site in fibrant::diagnostics::stack_use(&processor.handle()) {
///     println!("{}: {} KiB", site.spawn_site, site.deepest / 1024);
/// }
/// # std::io::Result::Ok(())
/// ```
pub fn stack_use(processor: &Handle) -> Vec<StackUse> {
    let site = |(spawn_site, (deepest, stack_size))| StackUse { spawn_site, deepest, stack_size };
    let mut sites: Vec<_> = processor.0.stack_use().into_iter().map(site).collect();
    sites.sort_by_key(|site| (Reverse(site.deepest), site.spawn_site));
    sites
}
