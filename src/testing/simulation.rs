//! Starting a simulated run, and judging how it ended.

use std::env;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use crate::context::StackSpec;
use crate::diagnostics::Dump;
use crate::reactor::Deadline;
use crate::scheduler::simulation::{self, Ending};
use crate::scheduler::{Processor, inspect};
use crate::support::lock;
use crate::sync::channel;
use crate::task::{Builder, JoinError, ProcessorBuilder, TaskProcessor};
use crate::wait::{Caller, shield};

const SEED_VARIABLE: &str = "FIBRANT_SEED";

/// The settings for [`run`](super::run) and [`explore`](super::explore).
///
/// ```
/// use fibrant::sync::Event;
/// use fibrant::testing::Simulation;
///
/// Simulation::new().switch_everywhere().explore(50, || {
///     let done = Event::new();
///     fibrant::scope(|s| {
///         s.spawn(|| done.set());
///         done.wait().unwrap();
///     });
/// });
/// ```
#[derive(Clone, Debug)]
#[must_use = "a simulation does nothing until it runs"]
pub struct Simulation {
    processor: ProcessorBuilder,
    max_steps: u64,
    switch_everywhere: bool,
}

impl Simulation {
    /// The default settings.
    pub fn new() -> Self {
        Self {
            processor: TaskProcessor::builder().name("simulation").workers(1),
            max_steps: 10_000_000,
            switch_everywhere: false,
        }
    }

    /// How often tasks may be resumed before the run counts as endless. Ten million by default.
    pub fn max_steps(self, max_steps: u64) -> Self {
        Self { max_steps, ..self }
    }

    /// See [`ProcessorBuilder::stack_size`].
    pub fn stack_size(self, bytes: usize) -> Self {
        Self { processor: self.processor.stack_size(bytes), ..self }
    }

    /// Also switches tasks before the calls on primitives that never wait, such as unlocking, `set`,
    /// `notify_one`, `try_recv` and `len`, where a task on another worker could have come between.
    ///
    /// It is not the default because correct code may rely on those never switching. If it holds a
    /// `std::sync::Mutex` or a `RefCell`'s borrow across one, it will hang or panic with this. As
    /// with any wait, none may be made inside a call that lends a pointer to a thread-local.
    pub fn switch_everywhere(self) -> Self {
        Self { switch_everywhere: true, ..self }
    }

    /// Like [`run`](super::run).
    #[track_caller]
    pub fn run<T: Send + 'static>(&self, seed: u64, f: impl FnOnce() -> T + Send + 'static) -> T {
        match self.try_run(seed, f) {
            Ok(output) => output,
            Err(Failure::Join(error)) => error.raise(),
            Err(Failure::Other(message)) => panic!("with seed {seed}, {message}"),
        }
    }

    /// Like [`explore`](super::explore).
    #[track_caller]
    pub fn explore(&self, seeds: u64, f: impl Fn() + Send + Sync + 'static) {
        assert!(seeds > 0, "explore needs at least one seed");
        let seeds = match env::var(SEED_VARIABLE).map(|text| text.parse()) {
            Ok(Ok(seed)) => seed..=seed,
            Ok(Err(error)) => panic!("{SEED_VARIABLE} is not a seed: {error}"),
            Err(_) => 0..=seeds - 1,
        };
        let f = Arc::new(f);
        for seed in seeds {
            let f = Arc::clone(&f);
            let message = match self.try_run(seed, move || f()) {
                Ok(()) => continue,
                Err(Failure::Join(error)) => error.to_string(),
                Err(Failure::Other(message)) => message,
            };
            panic!(
                "seed {seed} fails: {}\nto replay it, run this test with {SEED_VARIABLE}={seed}, \
                 or give the seed to testing::run",
                message.trim_end(),
            );
        }
    }

    #[track_caller]
    fn try_run<T: Send + 'static>(
        &self,
        seed: u64,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Failure> {
        Caller::current().assert_may_wait();
        let (report, stall) = channel::bounded(1);
        let max_steps = self.max_steps;
        let simulation = Arc::new(simulation::Simulation {
            seed,
            max_steps,
            switch_everywhere: self.switch_everywhere,
            on_end: Box::new(move |processor, ending| {
                let stall = describe_stall(&processor.to_arc(), ending, max_steps);
                inspect::unregister(processor);
                _ = report.try_send(stall);
            }),
            panics: Mutex::default(),
            now: AtomicU64::new(Deadline::real_now().as_nanos()),
        });
        let mut settings = self.processor.clone();
        settings.0.simulation = Some(Arc::clone(&simulation));
        let stack = settings.0.stack.size.max(StackSpec::MAIN_SIZE);
        let processor = match settings.build() {
            Ok(processor) => processor,
            Err(error) => panic!("cannot start a simulation: {error}"),
        };
        let root =
            Builder::new().name("test").stack_size(stack).spawn_on(&processor.handle(), || {
                let output = panic::catch_unwind(AssertUnwindSafe(f));
                // From inside, so that the seed decides the order of what follows too.
                Processor::current().close();
                output.unwrap_or_else(|payload| panic::resume_unwind(payload))
            });
        let stall = shield(|| stall.recv()).expect("the simulation holds the sender");
        if stall.is_some() {
            // Its drop would wait for the tasks.
            std::mem::forget(processor);
        }
        // A panic may be why the others were left waiting.
        let lost_panic = lock(&simulation.panics).first_lost.take();
        match (lost_panic, root.is_finished().then(|| root.join()), stall) {
            (Some(message), ..) => Err(Failure::Other(message)),
            (_, Some(Err(error)), _) => Err(Failure::Join(error)),
            (_, Some(Ok(output)), None) => Ok(output),
            (.., stall) => Err(Failure::Other(stall.unwrap_or_default())),
        }
    }
}

impl Default for Simulation {
    fn default() -> Self {
        Self::new()
    }
}

enum Failure {
    /// Of the closure itself.
    Join(JoinError),
    Other(String),
}

fn describe_stall(processor: &Arc<Processor>, ending: Ending, max_steps: u64) -> Option<String> {
    let cause = match ending {
        Ending::Finished => return None,
        Ending::Deadlock => "all tasks wait, and nothing can wake them".into(),
        Ending::OutOfSteps => format!("the tasks have not ended after {max_steps} steps"),
    };
    Some(format!("{cause}\n\n{}", Dump::here(std::slice::from_ref(processor))))
}
