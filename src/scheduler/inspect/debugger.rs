//! What `gdb/fibrant.py` starts from. With it the script needs no debug information, and assumes
//! little about layouts: that a `&str` is an address and a length, and a list or link two pointers.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::context::FiberPtr;
use crate::scheduler::processor::Processor;
use crate::scheduler::task::{Header, KINDS, Switch, WaitKind};

/// A row of words, whose names the script has in the same order.
#[repr(C)]
struct Guide {
    // Relaxed: a debugger reads them with every thread stopped.
    workers: AtomicUsize,
    worker_count: AtomicUsize,
    wait_kinds: &'static [AtomicPtr<WaitKind>; 64],
    header: [usize; 9],
    fiber: [usize; 2],
}

// With the version in its name, so that two versions can be linked into one program.
#[used]
#[unsafe(export_name = concat!(
    "fibrant_guide_", env!("CARGO_PKG_VERSION_MAJOR"), "_", env!("CARGO_PKG_VERSION_MINOR")
))]
static GUIDE: Guide = Guide {
    workers: AtomicUsize::new(0),
    worker_count: AtomicUsize::new(0),
    wait_kinds: &KINDS,
    header: Header::OFFSETS,
    fiber: [FiberPtr::<Switch>::BOUNDS_OFFSET, FiberPtr::<Switch>::COROUTINE_SIZE],
};

/// The addresses of a processor's name with its length, and for one worker its index, and the
/// addresses of its live tasks, its unstarted tasks and its heartbeat's slot.
type Row = [usize; 6];

pub(super) struct WorkerTable(Vec<Row>);

impl WorkerTable {
    pub(super) const fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn publish(&mut self, processors: &[Arc<Processor>]) {
        let mut rows = Vec::new();
        for processor in processors {
            let name = &processor.config.name;
            rows.extend(processor.peers.iter().enumerate().map(|(index, peer)| -> Row {
                let (live, unstarted) =
                    (peer.live_tasks().list_address(), peer.queue.unstarted_address());
                let heartbeat = ptr::from_ref(&peer.heartbeat).addr();
                [name.as_ptr().addr(), name.len(), index, live, unstarted, heartbeat]
            }));
        }
        GUIDE.worker_count.store(0, Relaxed);
        GUIDE.workers.store(rows.as_ptr().expose_provenance(), Relaxed);
        GUIDE.worker_count.store(rows.len(), Relaxed);
        self.0 = rows;
    }
}
