//! What `gdb/fibrant.py` starts from. With it the script needs no debug information, and assumes
//! little about layouts: that a `&str` is an address and a length, and a list or link two pointers.

use std::mem::offset_of;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::context::FiberPtr;
use crate::scheduler::{Extras, Header, Processor, Switch, Topic};

/// A row of words, whose names the script has in the same order.
#[repr(C)]
struct Guide {
    // Relaxed: a debugger reads them with every thread stopped.
    workers: AtomicUsize,
    worker_count: AtomicUsize,
    topics: &'static [&'static str],
    offsets: [usize; 11],
}

// With the version in its name, so that two versions can be linked into one program.
#[used]
#[unsafe(export_name = concat!(
    "fibrant_guide_", env!("CARGO_PKG_VERSION_MAJOR"), "_", env!("CARGO_PKG_VERSION_MINOR")
))]
static GUIDE: Guide = Guide {
    workers: AtomicUsize::new(0),
    worker_count: AtomicUsize::new(0),
    topics: Topic::NAMES,
    offsets: [
        offset_of!(Header, state),
        offset_of!(Header, queue_link),
        offset_of!(Header, roster_link),
        offset_of!(Header, fiber),
        offset_of!(Header, parked_on),
        offset_of!(Header, subject),
        offset_of!(Header, site),
        offset_of!(Header, extras),
        offset_of!(Extras, name),
        FiberPtr::<Switch>::BOUNDS_OFFSET,
        FiberPtr::<Switch>::COROUTINE_SIZE,
    ],
};

/// The addresses of a processor's name with its length, and for one worker its index, and the
/// addresses of its roster, its unstarted tasks and its pulse's slot.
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
                let (roster, unstarted) =
                    (peer.load.roster.list_address(), peer.queue.unstarted_address());
                let pulse = ptr::from_ref(&peer.pulse.pulse).addr();
                [name.as_ptr().addr(), name.len(), index, roster, unstarted, pulse]
            }));
        }
        GUIDE.worker_count.store(0, Relaxed);
        GUIDE.workers.store(rows.as_ptr().expose_provenance(), Relaxed);
        GUIDE.worker_count.store(rows.len(), Relaxed);
        self.0 = rows;
    }
}
