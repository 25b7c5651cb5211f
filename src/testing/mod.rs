//! Tests that take no real time, and that replay a race from a number.
//!
//! [`run`] gives a closure a processor with one worker, whose clock is virtual and whose order of
//! tasks comes from a seed. Everything else is the real thing: tasks, timers, primitives and
//! sockets. [`explore`] tries many seeds.
//!
//! ```
//! use std::time::Duration;
//! use fibrant::{sleep, testing, time};
//!
//! let hour = Duration::from_secs(3600);
//! let slept = testing::run(0, move || {
//!     let start = time::now();
//!     sleep(hour).map(|()| time::now() - start)
//! });
//! assert_eq!(slept, Ok(hour));
//! ```
//!
//! # Time
//!
//! Read it with [`time::now`](crate::time::now). It stands still while any task can run, and then
//! jumps to the next timer. So that a task which polls cannot stop it, each step after 10,000
//! without such a pause takes 10 µs.
//!
//! # What is not simulated
//!
//! Blocking jobs, file calls and name lookups run as tasks on the same worker, and so replay too.
//! Other threads, processes and processors, and other crates' timers, go their own way: time does
//! not wait for them, and if no timer is armed they have one real second to wake a task before the
//! run counts as deadlocked.

#![forbid(unsafe_code)]

mod simulation;

pub use simulation::Simulation;

/// Runs `f` as a task under the schedule of `seed`. When it returns, cancels the other tasks and
/// waits for them. The same seed gives the same run, with the same version of this crate.
///
/// # Panics
/// - If `f` does, or a task whose result nobody takes does while `f` is running.
/// - With a [dump](crate::diagnostics::dump), if all tasks wait and nothing can wake them, or they
///   go on for more than [a limit](Simulation::max_steps). They and their thread are then leaked.
#[track_caller]
pub fn run<T: Send + 'static>(seed: u64, f: impl FnOnce() -> T + Send + 'static) -> T {
    Simulation::new().run(seed, f)
}

/// [Runs](run) `f` with each seed below `seeds`, or only with the one in the environment variable
/// `FIBRANT_SEED`.
///
/// Tasks are switched at each call that could wait. [`Simulation::switch_everywhere`] adds the rest.
///
/// # Panics
/// At the first seed that fails. The message says how to replay it.
///
/// ```should_panic
/// use fibrant::{scope, sync::Mutex, testing};
///
/// testing::explore(100, || {
///     let seats = Mutex::new(1);
///     let book = || {
///         if *seats.lock() > 0 {
///             // Somebody else may have come between the two locks.
///             *seats.lock() -= 1;
///         }
///     };
///     scope(|s| drop([s.spawn(book), s.spawn(book)]));
///     assert_eq!(*seats.lock(), 0);
/// });
/// ```
#[track_caller]
pub fn explore(seeds: u64, f: impl Fn() + Send + Sync + 'static) {
    Simulation::new().explore(seeds, f);
}
