//! Finding tasks that wait for each other's locks or ends, in any processors.

#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::processors;
use crate::reactor::Deadline;
use crate::scheduler::task::{Object, TaskRef, WaitReason};
use crate::support::os::Peeker;
use crate::support::{lock, warn_even_if_stuck};

/// A search visits every task, so the next one waits this many times as long as it took.
const PAUSE_FACTOR: u32 = 200;

/// A search that seems to have taken longer than this was interrupted.
const LONGEST_SEARCH: Duration = Duration::from_millis(100);

/// The watchdogs of all processors take turns with it.
static SEARCH: Mutex<Option<Search>> = Mutex::new(None);

struct Search {
    began: Instant,
    took: Duration,
    /// The ids of the tasks in the cycles that it found.
    cycles: BTreeSet<Vec<usize>>,
}

/// Reports each new cycle whose tasks have all waited for their watchdogs' limits, unless there has
/// been a search within `period`. Says when the latest search began.
pub(super) fn search_if_due(period: Duration) -> Instant {
    let mut last = lock(&SEARCH);
    let is_recent = |last: &&Search| last.began.elapsed() < period.max(PAUSE_FACTOR * last.took);
    if let Some(recent) = last.as_ref().filter(is_recent) {
        return recent.began;
    }
    let began = Instant::now();
    let edges = find_edges();
    let known = last.take().map(|last| last.cycles).unwrap_or_default();
    let cycles = find_cycles(&edges);
    let took = began.elapsed().min(LONGEST_SEARCH);
    let reports: Vec<_> = cycles.difference(&known).map(|ids| describe(ids, &edges)).collect();
    *last = Some(Search { began, took, cycles });
    drop(last);
    reports.iter().for_each(|report| warn_even_if_stuck(format_args!("{report}")));
    began
}

/// A task that cannot go on until another does.
struct Edge {
    task: TaskRef,
    reason: WaitReason,
    blocker: usize,
}

/// By the waiting task's id. There was a moment at which all of them held.
fn find_edges() -> BTreeMap<usize, Edge> {
    let now = Deadline::now();
    let mut waits = Vec::new();
    // A simulation has its own time, and finds its own deadlocks.
    for processor in processors().iter().filter(|p| p.config.simulation.is_none()) {
        let Some(limit) = processor.config.watchdog else { continue };
        for peer in &processor.peers {
            peer.live_tasks().for_each(|task| {
                let wait = task.wait(now).filter(|wait| wait.0.has_blocker() && wait.1 >= limit);
                waits.extend(wait.map(|wait| (task.to_ref(), wait)));
            });
        }
    }
    let peeker = Peeker::default();
    let mut edges: Vec<_> = (waits.into_iter())
        .filter_map(|(task, wait)| Some((wait.0.blocker(&peeker)?, task, wait)))
        .collect();
    // Those that have not run since they were first seen have released nothing meanwhile.
    edges.retain(|(_, task, wait)| task.wait(now) == Some(*wait));
    // The futures of one task may well take turns with a lock.
    edges.retain(|(blocker, task, wait)| *blocker != task.id() || !wait.0.is_polled());
    let keyed =
        |(blocker, task, (reason, _)): (_, TaskRef, _)| (task.id(), Edge { task, reason, blocker });
    edges.into_iter().map(keyed).collect()
}

/// Each cycle starts at its lowest id.
fn find_cycles(edges: &BTreeMap<usize, Edge>) -> BTreeSet<Vec<usize>> {
    let (mut cycles, mut visited) = (BTreeSet::new(), BTreeSet::new());
    for &start in edges.keys() {
        let (mut path, mut id) = (Vec::new(), start);
        while let Some(edge) = edges.get(&id).filter(|_| visited.insert(id)) {
            path.push(id);
            id = edge.blocker;
        }
        if let Some(entry) = path.iter().position(|&earlier| earlier == id) {
            let mut cycle = path.split_off(entry);
            let lowest = (0..cycle.len()).min_by_key(|&index| cycle[index]).unwrap_or(0);
            cycle.rotate_left(lowest);
            cycles.insert(cycle);
        }
    }
    cycles
}

fn describe(cycle: &[usize], edges: &BTreeMap<usize, Edge>) -> String {
    let mut text = String::from("deadlock: these tasks wait for each other");
    for Edge { task, reason, blocker } in cycle.iter().map(|id| &edges[id]) {
        let (task, blocker) = (task.label(), edges[blocker].task.label());
        let _ = match reason.object_kind() {
            Object::Task => write!(text, "\n  {task} waits for the end of {blocker}"),
            _ => write!(text, "\n  {task} waits for a {} held by {blocker}", reason.name()),
        };
    }
    text
}
