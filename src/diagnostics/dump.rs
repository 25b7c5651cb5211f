//! Taking a dump.

#![forbid(unsafe_code)]

use std::sync::Arc;
use std::{fmt, io, thread};

use super::{TaskReport, backtrace};
use crate::scheduler::{Processor, inspect};
use crate::signal::{self, Signal};
use crate::support::os::Peeker;
use crate::support::warn_even_if_stuck;
use crate::task::{Handle, background};
use crate::wait::{Caller, allow_waits, shield};

/// Lists the tasks of every processor. Print it, or look through its [tasks](Dump::tasks).
///
/// It needs no help from the workers, so it answers when they are stuck, and it does not stop them.
/// It is therefore not of one instant. A waiting task costs it a few microseconds, and the
/// first dump also has to read the program's symbols. A task that calls it waits, uninterruptibly,
/// while a thread does the work. Under a ban on waits it holds its worker meanwhile.
///
/// ```
/// use fibrant::{diagnostics, sync::Event, task};
///
/// static NEVER: Event = Event::new();
/// task::Builder::new().name("listener").spawn(|| NEVER.wait());
///
/// let dump = diagnostics::dump();
/// assert!(dump.tasks().iter().any(|task| task.name.as_deref() == Some("listener")));
/// println!("{dump}");
/// ```
pub fn dump() -> Dump {
    Dump::take(inspect::processors())
}

/// From now on, logs a [`dump`] each time that the process gets `signal`, as the
/// [watchdog](super#the-watchdog) logs its reports. A thread of its own does that.
///
/// # Errors
/// As for [`signal::subscribe`].
///
/// ```
/// fibrant::diagnostics::dump_on_signal(fibrant::signal::SIGUSR1)?;
/// # std::io::Result::Ok(())
/// ```
pub fn dump_on_signal(signal: Signal) -> io::Result<()> {
    let subscription = signal::subscribe([signal])?;
    background::spawn_async(async move {
        while subscription.recv_async().await.is_ok() {
            let dump = allow_waits(dump);
            warn_even_if_stuck(format_args!("on {signal}:\n{dump}"));
        }
    })
}

/// The tasks of some processors. It prints those that differ only in their names, and in which
/// socket or the like they wait for, as one group.
#[derive(Clone)]
pub struct Dump {
    pub(super) tasks: Vec<TaskReport>,
    pub(super) processors: Vec<Section>,
}

/// One processor's part of a dump.
#[derive(Clone)]
pub(super) struct Section {
    pub(super) name: Arc<str>,
    pub(super) tasks: std::ops::Range<usize>,
    /// Tasks that were counted and not found.
    pub(super) unseen: u64,
}

impl Dump {
    /// Like [`dump`], for one processor.
    pub fn of(processor: &Handle) -> Self {
        Self::take(vec![Arc::clone(&processor.0)])
    }

    /// Every task but a few that have never waited: those of `spawn_local` that have not started,
    /// and those that are running a child that they have joined.
    pub fn tasks(&self) -> &[TaskReport] {
        &self.tasks
    }

    fn take(processors: Vec<Arc<Processor>>) -> Self {
        // Reading symbols takes long, and more stack than a task may have.
        let caller = Caller::current();
        if !caller.is_task() {
            return Self::here(&processors);
        }
        let dump = {
            let processors = processors.clone();
            move || Self::here(&processors)
        };
        let elsewhere = match caller.may_wait() {
            true => shield(|| background::spawn_blocking(dump).ok()?.join().ok()),
            false => thread::Builder::new().spawn(dump).ok().and_then(|thread| thread.join().ok()),
        };
        elsewhere.unwrap_or_else(|| Self::here(&processors))
    }

    pub(crate) fn here(processors: &[Arc<Processor>]) -> Self {
        let mut dump = Self { tasks: Vec::new(), processors: Vec::new() };
        let peeker = Peeker::default();
        for processor in processors {
            let name = Arc::from(&*processor.config.name);
            let (entries, unseen) = processor.thorough_census();
            let first = dump.tasks.len();
            dump.tasks.extend(entries.iter().map(|entry| TaskReport::new(entry, &name, &peeker)));

            let (reports, waiting): (Vec<_>, Vec<_>) =
                (dump.tasks[first..].iter_mut().zip(&entries))
                    .filter(|(report, _)| report.wait().is_some())
                    .filter_map(|(report, entry)| Some((report, entry.task.as_ref()?)))
                    .unzip();
            for (report, backtrace) in reports.into_iter().zip(backtrace::capture(&waiting)) {
                report.backtrace = backtrace;
            }
            dump.processors.push(Section { name, tasks: first..dump.tasks.len(), unseen });
        }
        dump
    }
}

impl fmt::Debug for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
