//! The tables of the primitives, the task lifecycle, other shapes and I/O. The target is never to lose to tokio.

mod flavours;
mod io_rows;
mod rows;
mod shape_rows;

use futures::FutureExt;

use self::flavours::{blocking, on_fibrant, on_tokio};
use crate::common::cpu_time;
use crate::harness::{Filter, ROUNDS, Row, Runtimes, print_table};

pub fn run(on: &Runtimes, filter: &Filter) {
    macro_rules! rows {
        ($($name:literal => $f:ident($($tasks:expr)?),)*) => {
            vec![$(Row {
                name: $name,
                tokio: on.tokio(|| on_tokio::$f($($tasks)?)),
                may: None,
                closure: (on.closure(|| blocking::$f($($tasks)?).now_or_never().unwrap()), 1.0),
                future: (on.future(|| on_fibrant::$f($($tasks)?)), 1.0),
            }),*]
        };
    }
    let primitives = rows! {
        "Mutex" => mutex(1),
        "Mutex, 16 tasks" => mutex(16),
        "RwLock" => rwlock(1),
        "RwLock, 16 tasks" => rwlock(16),
        "Semaphore" => semaphore(1),
        "Semaphore, 16 tasks" => semaphore(16),
        "KeyedMutex" => keyed_mutex(1),
        "KeyedMutex, 16 tasks" => keyed_mutex(16),
        "Rcu" => rcu(1),
        "Rcu, 16 tasks" => rcu(16),
        "OnceCell" => once_cell(1),
        "OnceCell, 16 tasks" => once_cell(16),
        "Event" => event(1),
        "Event, 16 tasks" => event(16),
        "Condvar" => condvar(1),
        "Condvar, 16 tasks" => condvar(16),
        "Barrier" => barrier(1),
        "Barrier, 16 tasks" => barrier(16),
        "oneshot" => oneshot_alone(),
        "oneshot, 16 tasks" => oneshot_replies(16),
        "bounded" => bounded_alone(),
        "bounded, 16 tasks" => bounded_fan_in(16),
        "unbounded" => unbounded(0),
        "unbounded, 16 tasks" => unbounded(16),
        "rendezvous, 16 tasks" => rendezvous(16),
        "watch" => watch(0),
        "watch, 16 tasks" => watch(16),
        "broadcast" => broadcast(0),
        "broadcast, 16 tasks" => broadcast(16),
        "interval" => interval(1),
        "interval, 16 tasks" => interval(16),
        "select" => select(0),
        "select, 16 tasks" => select(16),
    };
    print_table("primitives", ROUNDS, on.workers, filter, primitives);
    let lifecycle = rows! {
        "cancel" => cancel(),
        "scope" => scope(),
        "TaskSet" => task_set(),
        "task-local" => task_local(),
        "spawn_blocking" => blocking_jobs(1),
        "spawn_blocking, 100" => blocking_jobs(100),
    };
    print_table("lifecycle", ROUNDS, on.workers, filter, lifecycle);
    let shapes = rows! {
        "spawn 10" => batches(10),
        "spawn 100,000" => batches(100_000),
        "100,000 wait" => many_waiting(),
        "4 KiB tasks" => large_tasks(),
        "1 KiB messages" => large_messages(),
        "foreign futures" => foreign_futures(),
    };
    print_table("shapes", ROUNDS, on.workers, filter, shapes);
    let timers = || {
        let closure: fn() -> u64 = || blocking::timers_that_fire().now_or_never().unwrap();
        (
            on_tokio::timers_that_fire as fn() -> _,
            closure,
            on_fibrant::timers_that_fire as fn() -> _,
        )
    };
    let cpu = |run: &dyn Fn() -> u64| {
        let before = cpu_time(std::process::id());
        run();
        (cpu_time(std::process::id()) - before).as_nanos() as f64 / *shape_rows::MANY as f64
    };
    let timers = vec![
        on.figures("100,000 timers, CPU", timers(), cpu),
        on.figures("99% are late by", timers(), |run| run() as f64),
    ];
    print_table("timers", 3, on.workers, filter, timers);
    let io = rows! {
        "accept and close" => accept_and_close(),
        "UDP round trip" => udp(),
        "Unix round trip" => unix(),
        "TCP, 64 KiB" => bulk_tcp(),
        "read a 1 KiB file" => whole_file(1 << 10),
        "read a 16 MiB file" => whole_file(16 << 20),
        "File::read, 4 KiB" => file_in_pieces(4 << 10),
        "File::read, 1 MiB" => file_in_pieces(1 << 20),
    };
    // The kernel takes most of the time here, so the differences are small beside the noise.
    print_table("io", 3 * ROUNDS, on.workers, filter, io);
}
