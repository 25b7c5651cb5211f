//! fibrant beside tokio and may. `cargo bench` runs everything; `cargo bench -- WORD...` runs the
//! rows whose table or name contains one of the words, and `workers=N` picks the worker count.
//! `charts=FOLDER` also draws the workloads.

mod async_tasks;
mod chart;
mod closure_tasks;
#[path = "../common/mod.rs"]
mod common;
mod echo;
mod harness;
mod latency;
mod may_tasks;
mod outside;
mod primitives;
mod servers;
mod sizes;
mod workloads;

use std::env;
use std::process::Command;

use harness::{Filter, Runtimes};

fn main() {
    let arguments: Vec<String> = env::args().skip(1).filter(|a| !a.starts_with("--")).collect();
    let value = |key| arguments.iter().find_map(|a| a.strip_prefix(key));
    if let Some(server) = value("serve=") {
        return servers::serve(server);
    }
    let filter = Filter(arguments.iter().filter(|a| !a.contains('=')).cloned().collect());
    if let Some(workers) = value("workers=") {
        let runtimes = Runtimes::new(workers.parse().expect("workers=N takes a number"));
        workloads::run(&runtimes, &filter, value("charts="));
        primitives::run(&runtimes, &filter);
        return outside::run(&runtimes, &filter);
    }
    // `cargo test --all-targets` builds this without optimisation, and times would mean nothing.
    if !env::args().any(|argument| argument == "--bench") {
        return;
    }
    // may can be configured only once in a process, so each worker count gets its own.
    for workers in ["workers=1", "workers=2"] {
        let status =
            Command::new(env::current_exe().unwrap()).arg(workers).args(&arguments).status();
        assert!(status.unwrap().success());
    }
    // More workers than cores.
    if filter.admits("oversubscribed", "oversubscribed") {
        let status =
            Command::new(env::current_exe().unwrap()).args(["workers=8", "workloads"]).status();
        assert!(status.unwrap().success());
    }
    echo::run(&filter);
    latency::run(&filter);
}
