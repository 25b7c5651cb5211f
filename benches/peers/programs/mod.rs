//! Whole programs, each timed on its first run in a fresh process.

mod flavours;
mod shapes;

use std::env;
use std::process::Command;

use fibrant::TaskProcessor;
use futures::FutureExt;
use tokio::runtime::Builder;

use crate::common::Round;
use crate::harness::{Filter, Measured, ROUNDS, Row, print_table, timed, timed_async};

/// The multiple of tokio that each aims at, on one worker and on two.
const PROGRAMS: &[(&str, [f64; 2])] = &[
    ("ring", [2.2, 3.0]),
    ("pool", [1.0, 1.2]),
    ("request", [1.4, 2.0]),
    ("hotspots", [1.0, 1.0]),
    ("filters", [1.5, 1.5]),
    ("clients", [1.5, 1.5]),
    ("publisher", [1.5, 1.5]),
    ("accounts", [1.0, 1.0]),
    ("stages", [1.0, 1.0]),
    ("mesh", [1.5, 1.5]),
    ("divide", [1.0, 1.0]),
];

/// Their tasks hold a worker and no core, so two cores can stand for many.
const ON_MANY_WORKERS: &[(&str, usize, f64)] =
    &[("small_scopes", 32, 1.0), ("small_scopes", 64, 1.0), ("large_scope", 64, 0.97)];

pub fn run(filter: &Filter, workers: usize) -> Vec<Measured> {
    let rows = PROGRAMS.iter().filter(|_| workers <= 2);
    let mut rows: Vec<_> =
        rows.map(|&(name, targets)| row(name, workers, targets[workers - 1])).collect();
    // A closure cannot leave its worker when it turns out to share it with the other busy one.
    for row in rows.iter_mut().filter(|row| row.name == "hotspots" && workers == 2) {
        row.closure.1 = 0.7;
    }
    let many = ON_MANY_WORKERS.iter().filter(|&&(_, count, _)| count == workers);
    rows.extend(many.map(|&(name, _, target)| row(name, workers, target)));
    print_table("programs", ROUNDS, workers, filter, rows)
}

fn row(name: &'static str, workers: usize, target: f64) -> Row<'static> {
    let in_fresh_process = |flavour: &'static str| -> Round<'static> {
        Box::new(move || {
            let arguments = [
                format!("program={name}"),
                format!("flavour={flavour}"),
                format!("workers={workers}"),
            ];
            let output =
                Command::new(env::current_exe().unwrap()).args(arguments).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap().trim().parse().unwrap()
        })
    };
    let flavours = ["tokio"].into_iter().chain((workers == 1).then_some("tokio-current-thread"));
    Row {
        name,
        tokio: flavours.map(in_fresh_process).collect(),
        may: None,
        closure: (in_fresh_process("closure"), target),
        future: (in_fresh_process("async"), target),
    }
}

/// Runs one program once, and gives the nanoseconds for each of its operations.
pub fn run_here(name: &str, flavour: &str, workers: usize) -> f64 {
    let processor = || TaskProcessor::builder().workers(workers).build().unwrap();
    let on_tokio = |mut builder: Builder| {
        let tokio = builder.worker_threads(workers).enable_all().build().unwrap();
        tokio.block_on(tokio.spawn(timed_async(flavours::on_tokio::program(name)))).unwrap()
    };
    match flavour {
        "closure" => {
            processor().run(|| timed(|| flavours::closures::program(name).now_or_never().unwrap()))
        }
        "async" => {
            processor().spawn_async(timed_async(flavours::futures::program(name))).join().unwrap()
        }
        "tokio" => on_tokio(Builder::new_multi_thread()),
        "tokio-current-thread" => on_tokio(Builder::new_current_thread()),
        _ => panic!("there is no flavour '{flavour}'"),
    }
}
