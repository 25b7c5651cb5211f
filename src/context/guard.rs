//! The inaccessible pages under each stack.

use std::ptr::NonNull;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

/// How the pages under each stack are made inaccessible.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum StackGuard {
    /// Guard regions (`MADV_GUARD_INSTALL`, Linux 6.13 and later), which cost no memory mapping.
    /// Where they do not work, `Mprotect`.
    #[default]
    Auto,
    /// `mprotect`, at two mappings for each stack. With Linux's default `vm.max_map_count` a
    /// process can then have about 30,000 stacks.
    Mprotect,
}

/// One `mprotect` guard's share of the process's mappings.
pub(super) struct MappingClaim(());

// Relaxed throughout: a count that guards no data.
static CLAIMS: AtomicUsize = AtomicUsize::new(0);

/// A sixteenth of the mappings is left to the rest of the program, whose allocator would
/// otherwise abort it.
static CLAIM_LIMIT: LazyLock<usize> = LazyLock::new(|| {
    fs::read_to_string("/proc/sys/vm/max_map_count")
        .ok()
        .and_then(|text| text.trim().parse::<usize>().ok())
        .map_or(usize::MAX, |mappings| (mappings - mappings / 16) / 2)
});

impl MappingClaim {
    fn new() -> io::Result<Self> {
        CLAIMS
            .fetch_update(Relaxed, Relaxed, |n| (n < *CLAIM_LIMIT).then_some(n + 1))
            .map(|_| Self(()))
            .map_err(|n| out_of_mappings(format!("{n} stacks hold two memory mappings each")))
    }
}

impl Drop for MappingClaim {
    fn drop(&mut self) {
        CLAIMS.fetch_sub(1, Relaxed);
    }
}

fn out_of_mappings(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::OutOfMemory, format!("{cause}; raise vm.max_map_count"))
}

impl StackGuard {
    /// Makes `len` bytes at `start` inaccessible until they are unmapped.
    ///
    /// # Safety
    /// They are whole pages of an anonymous mapping, and not in use.
    pub(super) unsafe fn install(
        self,
        start: NonNull<u8>,
        len: usize,
    ) -> io::Result<Option<MappingClaim>> {
        // SAFETY: the caller's promise.
        if self == Self::Auto && unsafe { install_region(start, len) } {
            return Ok(None);
        }
        let claim = MappingClaim::new()?;
        // SAFETY: the caller's promise.
        if unsafe { libc::mprotect(start.as_ptr().cast(), len, libc::PROT_NONE) } != 0 {
            let cause = io::Error::last_os_error();
            return Err(out_of_mappings(format!("cannot protect a stack's guard: {cause}")));
        }
        Ok(Some(claim))
    }
}

/// # Safety
/// As for [`StackGuard::install`].
#[cfg(target_os = "linux")]
unsafe fn install_region(start: NonNull<u8>, len: usize) -> bool {
    const MADV_GUARD_INSTALL: libc::c_int = 102;
    static REALLY_GUARDS: std::sync::OnceLock<bool> = std::sync::OnceLock::new();

    // SAFETY: nobody uses the pages, and neither piece of advice touches any others.
    let advise = |advice| unsafe { libc::madvise(start.as_ptr().cast(), len, advice) } == 0;
    // An emulator may accept the advice and do nothing, so the kernel is asked to read the
    // first guard, and has to fail.
    let faults = || {
        !advise(libc::MADV_POPULATE_READ)
            && io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT)
    };
    advise(MADV_GUARD_INSTALL) && *REALLY_GUARDS.get_or_init(faults)
}

#[cfg(not(target_os = "linux"))]
unsafe fn install_region(_: NonNull<u8>, _: usize) -> bool {
    false
}
