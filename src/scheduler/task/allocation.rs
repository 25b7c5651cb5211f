//! Allocating and freeing records, through a worker's cache. `malloc` and `free` would be a quarter
//! of a short task's cost, and far more where they run on different threads.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;

use super::{Header, TaskView};
use crate::scheduler::worker::Worker;
use crate::support::contain_panic;

const ALIGN: usize = align_of::<Header>();
const LARGEST: usize = 1024;

/// What each size may keep. Nothing under AddressSanitizer, which has to see each `free`.
const BYTES_PER_SIZE: usize = if cfg!(fibrant_asan) { 0 } else { 256 << 10 };

/// Free records by size. A size is a multiple of its alignment, so each bin has one layout.
pub(crate) struct RecordCache([Bin; LARGEST / ALIGN + 1]);

/// A list through the first word of each free record.
struct Bin {
    head: Cell<Option<NonNull<u8>>>,
    bytes: Cell<usize>,
}

impl Bin {
    /// Calls `f` with the bin for `layout`, if this thread has one.
    #[inline]
    fn with<R>(layout: Layout, f: impl FnOnce(&Self) -> Option<R>) -> Option<R> {
        let index = (layout.align() == ALIGN).then_some(layout.size() / ALIGN)?;
        Worker::with(|worker| f(worker.records().0.get(index)?))?
    }

    #[inline]
    fn pop(&self, size: usize) -> Option<NonNull<u8>> {
        let record = self.head.get()?;
        // SAFETY: `free` wrote the link there.
        self.head.set(unsafe { record.cast().read() });
        self.bytes.set(self.bytes.get() - size);
        Some(record)
    }
}

impl RecordCache {
    pub(crate) fn new() -> Self {
        Self([const { Bin { head: Cell::new(None), bytes: Cell::new(0) } }; _])
    }

    pub(crate) fn clear(&self) {
        for (size, bin) in (0..).step_by(ALIGN).zip(&self.0) {
            while let Some(record) = bin.pop(size) {
                // SAFETY: it was allocated with its bin's layout.
                unsafe {
                    alloc::dealloc(record.as_ptr(), Layout::from_size_align_unchecked(size, ALIGN));
                }
            }
        }
    }
}

impl Drop for RecordCache {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Memory for a record of type `R`, which starts with a header.
#[inline]
pub(crate) fn allocate_record<R>() -> NonNull<R> {
    let cached = Bin::with(Layout::new::<R>(), |bin| bin.pop(size_of::<R>()));
    cached.map_or_else(|| NonNull::from(Box::leak(Box::<R>::new_uninit())).cast(), NonNull::cast)
}

impl TaskView {
    /// Frees the record. Its body and result are gone by then, or were forgotten with its handle.
    ///
    /// # Safety
    /// No reference is left, and the view is not used again.
    #[inline]
    pub(super) unsafe fn free(&self) {
        /// The header may hold a foreign waker.
        #[inline(never)]
        fn drop_header(drop: impl FnOnce()) {
            contain_panic(drop);
        }
        let (header, layout) = (self.as_raw(), self.vtable.layout);
        // SAFETY: nobody else can reach the record, which `allocate_record` made with this layout.
        unsafe {
            if (*header).needs_drop() {
                drop_header(move || header.drop_in_place());
            }
            let cached = Bin::with(layout, |bin| {
                let bytes =
                    Some(bin.bytes.get() + layout.size()).filter(|&b| b <= BYTES_PER_SIZE)?;
                header
                    .cast::<Option<NonNull<u8>>>()
                    .write(bin.head.replace(NonNull::new(header.cast())));
                bin.bytes.set(bytes);
                Some(())
            });
            if cached.is_none() {
                alloc::dealloc(header.cast(), layout);
            }
        }
    }
}
