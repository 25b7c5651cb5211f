//! fibrant beside tokio and may. `cargo bench` runs everything; `cargo bench -- WORD...` runs the
//! rows whose table or name contains one of the words, and `workers=N` picks the worker count.
//! `charts=FOLDER` also draws the programs and the workloads.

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
mod programs;
mod servers;
mod sizes;
mod workloads;

use std::env;
use std::process::Command;

use harness::{Filter, Measured, Runtimes};

fn main() {
    let arguments: Vec<String> = env::args().skip(1).filter(|a| !a.starts_with("--")).collect();
    let value = |key| arguments.iter().find_map(|a| a.strip_prefix(key));
    if let Some(server) = value("serve=") {
        return servers::serve(server);
    }
    let filter = Filter(arguments.iter().filter(|a| !a.contains('=')).cloned().collect());
    if let Some(workers) = value("workers=") {
        let workers = workers.parse().expect("workers=N takes a number");
        if let (Some(program), Some(flavour)) = (value("program="), value("flavour=")) {
            return println!("{}", programs::run_here(program, flavour, workers));
        }
        let draw = |table: &str, measured: Vec<Measured>| {
            if let Some(folder) = value("charts=").filter(|_| !measured.is_empty()) {
                let title =
                    format!("Speed as a multiple of tokio's (the dashed line), workers: {workers}");
                let chart = chart::draw(&title, &measured);
                std::fs::write(format!("{folder}/{table}-{workers}.svg"), chart).unwrap();
            }
        };
        draw("programs", programs::run(&filter, workers));
        let runtimes = Runtimes::new(workers);
        draw("workloads", workloads::run(&runtimes, &filter));
        primitives::run(&runtimes, &filter);
        return outside::run(&runtimes, &filter);
    }
    // `cargo test --all-targets` builds this without optimisation, and times would mean nothing.
    if !env::args().any(|argument| argument == "--bench") {
        return;
    }
    // may can be configured only once in a process, so each worker count gets its own.
    let run = |workers: &str, arguments: &[String]| {
        let status =
            Command::new(env::current_exe().unwrap()).arg(workers).args(arguments).status();
        assert!(status.unwrap().success());
    };
    run("workers=1", &arguments);
    run("workers=2", &arguments);
    // More workers than cores.
    if filter.admits("oversubscribed", "oversubscribed") {
        run("workers=8", &["workloads".into()]);
        run("workers=32", &["programs".into()]);
        run("workers=64", &["programs".into()]);
    }
    echo::run(&filter);
    latency::run(&filter);
}
