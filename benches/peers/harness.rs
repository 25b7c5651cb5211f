//! The runtimes, and the tables.

use std::hint::{black_box, spin_loop};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;
use std::time::{Duration, Instant};

use fibrant::TaskProcessor;
use tokio::runtime::{Builder, Runtime};

use crate::common::{Round, medians};

pub const ROUNDS: usize = 9;

pub struct Filter(pub Vec<String>);

impl Filter {
    pub fn admits(&self, table: &str, row: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|word| table == word || row.contains(word))
    }
}

/// All with default settings but for the worker count.
pub struct Runtimes {
    pub workers: usize,
    pub fibrant: TaskProcessor,
    /// The multi-thread flavour, and at one worker the current-thread one too.
    pub tokio: Vec<Runtime>,
}

impl Runtimes {
    pub fn new(workers: usize) -> Self {
        may::config().set_workers(workers);
        Self::without_may(workers)
    }

    pub fn without_may(workers: usize) -> Self {
        let mut flavours = vec![Builder::new_multi_thread()];
        flavours.extend((workers == 1).then(Builder::new_current_thread));
        let build = |mut flavour: Builder| flavour.worker_threads(workers).enable_all().build();
        Self {
            workers,
            fibrant: TaskProcessor::builder().workers(workers).build().unwrap(),
            tokio: flavours.into_iter().map(build).map(Result::unwrap).collect(),
        }
    }

    // A workload returns how many operations it did, and is started and timed inside a task.

    pub fn closure(&self, workload: fn() -> u64) -> Round<'_> {
        Box::new(move || self.fibrant.run(|| timed(workload)))
    }

    pub fn future<F: Workload>(&self, workload: fn() -> F) -> Round<'_> {
        Box::new(move || self.fibrant.spawn_async(timed_async(workload())).join().unwrap())
    }

    pub fn tokio<F: Workload>(&self, workload: fn() -> F) -> Vec<Round<'_>> {
        let round = |tokio| -> Round<'_> {
            let tokio: &Runtime = tokio;
            Box::new(move || tokio.block_on(tokio.spawn(timed_async(workload()))).unwrap())
        };
        self.tokio.iter().map(round).collect()
    }

    /// For workloads that give their own figure.
    pub fn figures<T: Workload, F: Workload>(
        &self,
        name: &'static str,
        (on_tokio, closure, future): Flavours<T, F>,
        figure: fn(&dyn Fn() -> u64) -> f64,
    ) -> Row<'_> {
        let round = |tokio| -> Round<'_> {
            let tokio: &Runtime = tokio;
            Box::new(move || figure(&|| tokio.block_on(tokio.spawn(on_tokio())).unwrap()))
        };
        let run_future = move || self.fibrant.spawn_async(future()).join().unwrap();
        Row {
            name,
            tokio: self.tokio.iter().map(round).collect(),
            may: None,
            closure: (Box::new(move || figure(&|| self.fibrant.run(closure))), 1.0),
            future: (Box::new(move || figure(&run_future)), 1.0),
        }
    }

    pub fn may(&self, workload: fn() -> u64) -> Round<'_> {
        Box::new(move || crate::may_tasks::spawn(move || timed(workload)).join().unwrap())
    }
}

/// A workload for tokio, for closure tasks and for async tasks.
pub type Flavours<T, F> = (fn() -> T, fn() -> u64, fn() -> F);

pub trait Workload: Future<Output = u64> + Send + 'static {}

impl<F: Future<Output = u64> + Send + 'static> Workload for F {}

pub fn timed(workload: impl FnOnce() -> u64) -> f64 {
    let start = Instant::now();
    let operations = workload();
    start.elapsed().as_nanos() as f64 / operations as f64
}

pub async fn timed_async(workload: impl Workload) -> f64 {
    let start = Instant::now();
    let operations = workload.await;
    start.elapsed().as_nanos() as f64 / operations as f64
}

/// A workload on every runtime that can run it.
pub struct Row<'a> {
    pub name: &'static str,
    pub tokio: Vec<Round<'a>>,
    pub may: Option<Round<'a>>,
    /// With the multiple of tokio that each aims at.
    pub closure: (Round<'a>, f64),
    pub future: (Round<'a>, f64),
}

/// A row's nanoseconds.
pub struct Measured {
    pub name: &'static str,
    pub tokio: f64,
    pub may: Option<f64>,
    pub closure: f64,
    pub future: f64,
}

pub fn print_table(
    table: &str,
    rounds: usize,
    workers: usize,
    filter: &Filter,
    mut rows: Vec<Row<'_>>,
) -> Vec<Measured> {
    let mut measured = Vec::new();
    rows.retain(|row| filter.admits(table, row.name));
    if rows.is_empty() {
        return measured;
    }
    println!("\n{table}, workers: {workers}. Nanoseconds, and multiples of tokio.\n");
    let (cores, rule) = if workers > 1 { (" cores |", " ----: |") } else { ("", "") };
    println!(
        "|                      |   tokio |     may | fibrant | ratio | target |   async | ratio | target |{cores}"
    );
    println!(
        "| -------------------- | ------: | ------: | ------: | ----: | -----: | ------: | ----: | -----: |{rule}"
    );
    for row in rows {
        let (has_may, flavours) = (row.may.is_some(), row.tokio.len());
        let mut contenders = vec![row.closure.0, row.future.0];
        contenders.extend(row.tokio.into_iter().chain(row.may));
        contenders.extend((workers > 1).then(|| Box::new(core_round_trip) as Round<'_>));
        let times = medians(rounds, &mut contenders);
        let tokio = times[2..][..flavours].iter().copied().fold(f64::MAX, f64::min);
        let mut rest = times[2 + flavours..].iter().copied();
        let may = if has_may { rest.next() } else { None };
        measured.push(Measured { name: row.name, tokio, may, closure: times[0], future: times[1] });
        print!(
            "| {:20} | {:>7} | {:>7} |",
            row.name,
            nanos(tokio),
            may.map(nanos).unwrap_or_default()
        );
        for (time, target) in [(times[0], row.closure.1), (times[1], row.future.1)] {
            print!(" {:>7} | {:5.2} | {target:6} |", nanos(time), tokio / time);
        }
        println!("{}", rest.next().map_or(String::new(), |trip| format!(" {trip:5.0} |")));
    }
    measured
}

fn nanos(time: f64) -> String {
    format!("{time:.*}", usize::from(time < 100.0))
}

/// A cache line's trip to another core and back. Between virtual cores it can change tenfold from
/// one second to the next, and it bounds what two workers can do together.
fn core_round_trip() -> f64 {
    const TRIPS: u32 = 500;
    const BATCHES: u32 = 40;
    let turn = AtomicU32::new(0);
    let play = |first: u32| {
        for mine in (first..).step_by(2).take(TRIPS as usize) {
            for spins in 1u32.. {
                match turn.load(Acquire) {
                    current if current == mine => break,
                    _ if spins.is_multiple_of(1024) => thread::yield_now(),
                    _ => spin_loop(),
                }
            }
            turn.store(mine + 1, Release);
        }
        TRIPS.into()
    };
    let starts = (0..BATCHES).map(|batch| 2 * TRIPS * batch);
    thread::scope(|s| {
        s.spawn(|| starts.clone().map(|start| play(start + 1)).sum::<u64>());
        // The best batch, since the two threads may share a core at first.
        starts.clone().map(|start| timed(|| play(start))).fold(f64::MAX, f64::min)
    })
}

/// Computes for about `time`. It counts steps and does not watch the clock, so that a task gains
/// nothing from being descheduled.
pub fn work(time: Duration) {
    static STEP_NANOS: LazyLock<f64> = LazyLock::new(|| {
        medians(ROUNDS, &mut [Box::new(|| timed(|| steps(black_box(200_000))))])[0]
    });
    steps((time.as_nanos() as f64 / *STEP_NANOS) as u64);
}

/// Computes for about 0.7 ns for each unit, and for the same number of steps in every process.
pub fn units(count: u64) {
    steps(count / 2);
}

#[inline(never)]
fn steps(count: u64) -> u64 {
    black_box((0..count).fold(black_box(1u64), |x, i| (x ^ i).wrapping_mul(0x9e37_79b9) >> 1));
    count
}
