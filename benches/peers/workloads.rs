//! The table of the core workloads, with their targets.

use crate::async_tasks::{on_fibrant, on_tokio};
use crate::harness::{Filter, Measured, ROUNDS, Row, Runtimes, print_table};
use crate::sizes::CHAIN;
use crate::{closure_tasks, may_tasks};

pub fn run(on: &Runtimes, filter: &Filter) -> Vec<Measured> {
    let alone = on.workers == 1;
    let pick = |one: f64, two: f64| if alone { one } else { two };
    macro_rules! row {
        ($name:literal, $f:ident $(<$timed:literal>)?, $may:expr, $target:expr, $async_target:expr) => {
            Row {
                name: $name,
                tokio: on.tokio(on_tokio::$f $(::<$timed>)?),
                may: Option::map($may, |workload| on.may(workload)),
                closure: (on.closure(closure_tasks::$f $(::<$timed>)?), $target),
                future: (on.future(on_fibrant::$f $(::<$timed>)?), $async_target),
            }
        };
    }
    let twice = pick(2.0, 1.5);
    let mut rows = vec![
        row!("spawn_join", spawn_join, Some(may_tasks::spawn_join), pick(3.0, 5.0), twice),
        // may takes tens of microseconds for each link on two workers, so it gets a shorter chain.
        row!(
            "spawn_chain",
            spawn_chain,
            Some(|| may_tasks::chain(CHAIN / 20)),
            pick(4.0, 7.0),
            twice
        ),
        row!("skynet", skynet, None, pick(6.0, 14.0), twice),
        row!("yield", yielding, Some(may_tasks::yielding), 5.0, twice),
        row!(
            "ping_pong",
            ping_pong<false>,
            Some(may_tasks::ping_pong::<false>),
            pick(2.5, 1.5),
            twice
        ),
        row!("timeout", ping_pong<true>, Some(may_tasks::ping_pong::<true>), pick(2.8, 2.0), twice),
        row!("mutex", mutex, Some(may_tasks::mutex), pick(8.0, 6.0), twice),
        row!("channel", channel, None, pick(4.0, 4.5), twice),
    ];
    if !alone {
        rows.push(row!("pipeline", pipeline, None, 1.0, 1.0));
        rows.push(row!("skew", skew, Some(may_tasks::skew), 0.9, 0.9));
    }
    // With more workers, the aim is only not to lose.
    for row in rows.iter_mut().filter(|_| on.workers > 2) {
        (row.may, row.closure.1, row.future.1) = (None, 1.0, 1.0);
    }
    print_table("workloads", ROUNDS, on.workers, filter, rows)
}
