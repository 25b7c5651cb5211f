//! A guarded stack, and the process's store of slabs from which stacks come.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Mutex;

use corosensei::stack::valgrind::ValgrindStackRegistration;

use super::guard::StackGuard;
use super::slab::Slab;
use crate::support::lock;

/// Rust probes every page of a large frame, so one page would do for it. C code may not.
const GUARD_BYTES: usize = 16 << 10;

/// What kind of stack is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StackSpec {
    pub(crate) size: usize,
    pub(crate) guard: StackGuard,
}

impl StackSpec {
    /// What a thread of std's or tokio's has.
    pub(crate) const DEFAULT_SIZE: usize = 2 << 20;
    /// What `main` has on Linux and macOS.
    pub(crate) const MAIN_SIZE: usize = 8 << 20;
    /// Enough to print a panic with its backtrace in a debug build.
    pub(crate) const MIN_SIZE: usize = 64 << 10;
    pub(crate) const MAX_SIZE: usize = 1 << 30;

    pub(crate) fn check_size(size: usize) -> io::Result<()> {
        if (Self::MIN_SIZE..=Self::MAX_SIZE).contains(&size) {
            return Ok(());
        }
        let message = format!("a stack size of {size} bytes is not between 64 KiB and 1 GiB");
        Err(io::Error::new(io::ErrorKind::InvalidInput, message))
    }
}

/// Only a worker whose own cache is empty or is being trimmed comes here, and then the system
/// calls cost more than the lock.
static STORE: Mutex<Store> = Mutex::new(Store { slabs: BTreeMap::new(), open: BTreeSet::new() });

struct Store {
    /// By address.
    slabs: BTreeMap<usize, Slab>,
    /// The slabs with a free slot.
    open: BTreeSet<(StackSpec, usize)>,
}

impl Store {
    fn take(&mut self, spec: StackSpec, guard_len: usize, len: usize) -> io::Result<NonNull<u8>> {
        let mut open = self.open.range((spec, 0)..=(spec, usize::MAX));
        let address = match open.next() {
            Some(&(_, address)) => address,
            None => {
                let slab = Slab::map(len)?;
                let address = slab.address();
                self.slabs.insert(address, slab);
                address
            }
        };
        self.change(spec, address, |slab| slab.take(spec.guard, guard_len))
    }

    /// Changes the slab that contains `address`, and files or unmaps it as it then deserves.
    fn change<R>(&mut self, spec: StackSpec, address: usize, f: impl FnOnce(&mut Slab) -> R) -> R {
        let mut below = self.slabs.range_mut(..=address);
        let (&address, slab) = below.next_back().expect("a stack lies in a slab");
        let result = f(slab);
        if slab.is_full() || slab.is_unused() {
            self.open.remove(&(spec, address));
        } else {
            self.open.insert((spec, address));
        }
        if slab.is_unused() {
            self.slabs.remove(&address);
        }
        result
    }
}

fn page_size() -> usize {
    // SAFETY: no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// A slot of a slab: the guard, and above it the stack. Dropping it frees its pages.
pub(super) struct Stack {
    slot: NonNull<u8>,
    guard_len: usize,
    len: usize,
    spec: StackSpec,
    _valgrind: ValgrindStackRegistration,
}

impl Stack {
    pub(super) fn new(spec: StackSpec) -> io::Result<Self> {
        let page = page_size();
        let guard_len = GUARD_BYTES.next_multiple_of(page);
        let len = guard_len + spec.size.next_multiple_of(page);
        let slot = lock(&STORE).take(spec, guard_len, len)?;
        let _valgrind = ValgrindStackRegistration::new(slot.as_ptr(), len);
        Ok(Self { slot, guard_len, len, spec, _valgrind })
    }

    pub(super) fn spec(&self) -> StackSpec {
        self.spec
    }

    pub(super) fn guard(&self) -> Range<usize> {
        self.slot.addr().get()..self.slot.addr().get() + self.guard_len
    }

    /// The lowest usable address.
    pub(super) fn bottom(&self) -> NonNull<u8> {
        // SAFETY: within the slot.
        unsafe { self.slot.add(self.guard_len) }
    }

    /// One past the highest usable address.
    pub(super) fn top(&self) -> NonNull<u8> {
        // SAFETY: the end of the slot.
        unsafe { self.slot.add(self.len) }
    }

    pub(super) fn usable_len(&self) -> usize {
        self.len - self.guard_len
    }

    /// How far down its pages are resident, and so have been touched.
    pub(super) fn depth(&self) -> usize {
        let mut pages = vec![0u8; self.usable_len() / page_size()];
        // SAFETY: the range is mapped, and there is a byte for each of its pages.
        unsafe {
            libc::mincore(
                self.bottom().as_ptr().cast(),
                self.usable_len(),
                pages.as_mut_ptr().cast(),
            )
        };
        pages.iter().skip_while(|&page| page & 1 == 0).count() * page_size()
    }

    /// Gives the whole pages among the lowest `len` bytes back to the OS.
    ///
    /// # Safety
    /// Their contents are no longer needed.
    pub(super) unsafe fn clear_bottom(&self, len: usize) {
        let len = len - len % page_size();
        // SAFETY: the pages are ours, and the caller no longer needs their contents.
        unsafe { libc::madvise(self.bottom().as_ptr().cast(), len, libc::MADV_DONTNEED) };
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: nothing is left on the stack.
        unsafe { self.clear_bottom(self.usable_len()) };
        lock(&STORE).change(self.spec, self.slot.addr().get(), |slab| slab.give_back(self.slot));
    }
}
