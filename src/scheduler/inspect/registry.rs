//! The processors that are running.

#![forbid(unsafe_code)]

use std::ptr;
use std::sync::{Arc, Mutex};

use super::debugger::WorkerTable;
use crate::scheduler::processor::Processor;
use crate::support::lock;

static RUNNING: Mutex<Running> =
    Mutex::new(Running { processors: Vec::new(), for_debuggers: WorkerTable::new() });

struct Running {
    processors: Vec<Arc<Processor>>,
    for_debuggers: WorkerTable,
}

pub(in crate::scheduler) fn register(processor: &Arc<Processor>) {
    let Running { processors, for_debuggers } = &mut *lock(&RUNNING);
    processors.push(Arc::clone(processor));
    for_debuggers.publish(processors);
}

pub(crate) fn unregister(processor: &Processor) {
    let Running { processors, for_debuggers } = &mut *lock(&RUNNING);
    processors.retain(|running| !ptr::eq(&**running, processor));
    for_debuggers.publish(processors);
}

/// The oldest first.
pub(crate) fn processors() -> Vec<Arc<Processor>> {
    lock(&RUNNING)
        .processors
        .iter()
        .filter(|processor| !processor.is_inherited())
        .cloned()
        .collect()
}
