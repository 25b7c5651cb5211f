//! One memory mapping, cut into slots that each hold a guard and a stack.

use std::io;
use std::ptr::{self, NonNull};

use super::guard::{MappingClaim, StackGuard};

/// Slabs are about this large, unless one slot is larger.
const SLAB_BYTES: usize = 64 << 20;

pub(super) struct Slab {
    start: NonNull<u8>,
    slot_len: usize,
    slots: u32,
    /// A bit for each slot that is in use.
    taken: u64,
    /// Slots are first used in order, so the first `guarded` of them have their guard.
    guarded: u32,
    claims: Vec<MappingClaim>,
}

// SAFETY: a slab owns its mapping, which belongs to no thread.
unsafe impl Send for Slab {}

impl Slab {
    pub(super) fn map(slot_len: usize) -> io::Result<Self> {
        let slots = (SLAB_BYTES / slot_len).clamp(1, u64::BITS as usize);
        let len = slots * slot_len;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
        #[cfg(target_os = "linux")]
        let flags = flags | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: a new mapping at an address of the kernel's choice.
        let start = unsafe {
            libc::mmap(ptr::null_mut(), len, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
        };
        let Some(start) = NonNull::new(start).filter(|p| p.as_ptr() != libc::MAP_FAILED) else {
            let cause = io::Error::last_os_error();
            let message = format!(
                "cannot map {len} bytes of stacks: {cause}; \
                 raise vm.max_map_count or the address space limit (ulimit -v)"
            );
            return Err(io::Error::new(cause.kind(), message));
        };
        // A huge page would make a stack resident in whole. The call fails only where the
        // kernel has none.
        // SAFETY: the advice does not change the mapping's contents.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(start.as_ptr(), len, libc::MADV_NOHUGEPAGE);
        }
        Ok(Self {
            start: start.cast(),
            slot_len,
            slots: slots as u32,
            taken: 0,
            guarded: 0,
            claims: Vec::new(),
        })
    }

    pub(super) fn address(&self) -> usize {
        self.start.addr().get()
    }

    pub(super) fn is_full(&self) -> bool {
        self.taken.count_ones() == self.slots
    }

    pub(super) fn is_unused(&self) -> bool {
        self.taken == 0
    }

    /// Takes the lowest free slot. Its first `guard_len` bytes are inaccessible.
    pub(super) fn take(&mut self, guard: StackGuard, guard_len: usize) -> io::Result<NonNull<u8>> {
        let index = self.taken.trailing_ones();
        assert!(index < self.slots, "the slab is full");
        // SAFETY: the slot is within the mapping.
        let slot = unsafe { self.start.add(index as usize * self.slot_len) };
        if index == self.guarded {
            // SAFETY: the slot is free.
            self.claims.extend(unsafe { guard.install(slot, guard_len) }?);
            self.guarded += 1;
        }
        self.taken |= 1 << index;
        Ok(slot)
    }

    pub(super) fn give_back(&mut self, slot: NonNull<u8>) {
        self.taken &= !(1 << ((slot.addr().get() - self.address()) / self.slot_len));
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        debug_assert!(self.is_unused());
        // SAFETY: the mapping is ours, and no slot of it is in use.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.slots as usize * self.slot_len) };
    }
}
