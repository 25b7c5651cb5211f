//! A worker's free task records, by size. `malloc` and `free` would be a quarter of a short
//! task's cost, and far more where they run on different threads.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;

use super::{Header, Worker};

const ALIGN: usize = align_of::<Header>();
const LARGEST: usize = 1024;

/// What each size may keep. Nothing under AddressSanitizer, which has to see each `free`.
const BYTES_PER_SIZE: usize = if cfg!(fibrant_asan) { 0 } else { 256 << 10 };

pub(super) struct RecordCache([Bin; LARGEST / ALIGN + 1]);

/// A list through the first word of each free record.
struct Bin {
    head: Cell<Option<NonNull<u8>>>,
    bytes: Cell<usize>,
}

impl RecordCache {
    pub(super) fn new() -> Self {
        Self([const { Bin { head: Cell::new(None), bytes: Cell::new(0) } }; _])
    }

    /// A size is a multiple of its alignment, so all records in a bin have one layout.
    #[inline]
    fn bin<'a>(layout: Layout) -> Option<&'a Bin> {
        Worker::current()?.records.0.get(layout.size() / ALIGN).filter(|_| layout.align() == ALIGN)
    }
}

impl Bin {
    #[inline]
    fn pop(&self, size: usize) -> Option<NonNull<u8>> {
        let record = self.head.get()?;
        // SAFETY: `free_record` wrote the link there.
        self.head.set(unsafe { record.cast().read() });
        self.bytes.set(self.bytes.get() - size);
        Some(record)
    }
}

impl Drop for RecordCache {
    fn drop(&mut self) {
        self.clear();
    }
}

impl RecordCache {
    pub(super) fn clear(&self) {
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

/// Memory for a record of type `R`, which starts with a header.
#[inline]
pub(crate) fn allocate_record<R>() -> NonNull<R> {
    let layout = Layout::new::<R>();
    let cached = RecordCache::bin(layout).and_then(|bin| bin.pop(layout.size()));
    cached.map_or_else(|| NonNull::from(Box::leak(Box::<R>::new_uninit())).cast(), NonNull::cast)
}

/// # Safety
/// `record` came from [`allocate_record`] for a type with this layout, and is not used again.
#[inline]
pub(super) unsafe fn free_record(record: NonNull<u8>, layout: Layout) {
    match RecordCache::bin(layout).filter(|bin| bin.bytes.get() + layout.size() <= BYTES_PER_SIZE) {
        Some(bin) => {
            // SAFETY: the memory is ours, and large and aligned enough for a header.
            unsafe { record.cast().write(bin.head.replace(Some(record))) };
            bin.bytes.set(bin.bytes.get() + layout.size());
        }
        // SAFETY: the caller's promise.
        None => unsafe { alloc::dealloc(record.as_ptr(), layout) },
    }
}
