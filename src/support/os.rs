//! The system calls that std has no safe form of.
//!
//! None that reads `errno` is inlined: a task that migrates must not keep its address.

use std::cell::OnceCell;
use std::io::{self, IoSliceMut, PipeReader, PipeWriter, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::ptr;
use std::sync::Once;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

fn checked<T: PartialOrd + Default>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Sets the mode of any kind of descriptor, and says whether it was non-blocking before.
#[inline(never)]
pub(crate) fn swap_nonblocking(fd: BorrowedFd<'_>, nonblocking: bool) -> io::Result<bool> {
    use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
    let mut flags = fcntl_getfl(fd)?;
    let was_nonblocking = flags.contains(OFlags::NONBLOCK);
    flags.set(OFlags::NONBLOCK, nonblocking);
    fcntl_setfl(fd, flags)?;
    Ok(was_nonblocking)
}

/// Runs `write` so that a reader who has gone is an error, whatever the program does with
/// `SIGPIPE`. Only sockets have a flag for that.
#[inline(never)]
pub(crate) fn without_sigpipe<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    struct Restore(MaybeUninit<libc::sigset_t>);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: this is the mask that the kernel reported.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, self.0.as_ptr(), ptr::null_mut()) };
        }
    }

    let (mut sigpipe, mut pending) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let mut restore = Restore(MaybeUninit::zeroed());
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigemptyset(sigpipe.as_mut_ptr());
        libc::sigaddset(sigpipe.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, sigpipe.as_ptr(), restore.0.as_mut_ptr());
    }
    write().inspect_err(|error| {
        // SAFETY: as above. The signal is taken only if it is pending, so this does not block.
        unsafe {
            if error.kind() == io::ErrorKind::BrokenPipe
                && libc::sigpending(pending.as_mut_ptr()) == 0
                && libc::sigismember(pending.as_ptr(), libc::SIGPIPE) == 1
            {
                libc::sigwait(sigpipe.as_ptr(), &mut 0);
            }
        }
    })
}

/// # Safety
/// The type is an `iovec` for memory that may be written.
pub(crate) unsafe trait Iovec {}

// SAFETY: std promises that on Unix.
unsafe impl Iovec for IoSliceMut<'_> {}
// SAFETY: socket2 promises that on Unix.
unsafe impl Iovec for socket2::MaybeUninitSlice<'_> {}

/// Reads from a stream socket, and says whether it dropped descriptors or credentials that came
/// with the data.
#[inline(never)]
pub(crate) fn receive(
    socket: BorrowedFd<'_>,
    bufs: &mut [impl Iovec],
) -> io::Result<(usize, bool)> {
    // SAFETY: all zeroes is a valid `msghdr`, and the slices are `iovec`s.
    unsafe {
        let mut message: libc::msghdr = std::mem::zeroed();
        message.msg_iov = bufs.as_mut_ptr().cast();
        message.msg_iovlen = bufs.len() as _;
        // Not glibc's wrapper, which spends two atomic operations on thread cancellation.
        #[cfg(target_os = "linux")]
        let count =
            checked(libc::syscall(libc::SYS_recvmsg, socket.as_raw_fd(), &raw mut message, 0))?;
        #[cfg(not(target_os = "linux"))]
        let count = checked(libc::recvmsg(socket.as_raw_fd(), &mut message, 0))?;
        Ok((count as usize, message.msg_flags & libc::MSG_CTRUNC != 0))
    }
}

/// Reads from a file's own position, if the data is in the page cache.
#[inline(never)]
pub(crate) fn read_cached(file: BorrowedFd<'_>, buf: &mut [u8]) -> Option<usize> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use rustix::io::{ReadWriteFlags, preadv2};
        let count = preadv2(file, &mut [IoSliceMut::new(buf)], u64::MAX, ReadWriteFlags::NOWAIT);
        // Linux 5.9 and 5.10 can return zero before the end of the file.
        count.ok().filter(|&count| count > 0)
    }
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    {
        let _ = (file, buf);
        None
    }
}

/// A descriptor that becomes readable when the process exits.
#[inline(never)]
pub(crate) fn open_process(id: u32) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Pid, PidfdFlags, pidfd_open};
        let process = Pid::from_raw(id.cast_signed()).ok_or(io::ErrorKind::InvalidInput)?;
        Ok(pidfd_open(process, PidfdFlags::empty())?)
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = id;
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[inline(never)]
pub(crate) fn send_signal(process: u32, signal: libc::c_int) -> io::Result<()> {
    // SAFETY: no preconditions.
    checked(unsafe { libc::kill(process as _, signal) }).map(drop)
}

/// Whether the system has a signal with this number that a program may use.
pub(crate) fn is_signal(number: libc::c_int) -> bool {
    // SAFETY: with two null pointers the call only checks the number.
    unsafe { libc::sigaction(number, ptr::null(), ptr::null_mut()) == 0 }
}

/// The clock that `Instant` reads.
#[inline]
pub(crate) fn monotonic_nanos() -> u64 {
    #[cfg(target_vendor = "apple")]
    return clock_nanos(libc::CLOCK_UPTIME_RAW);
    #[cfg(not(target_vendor = "apple"))]
    clock_nanos(libc::CLOCK_MONOTONIC)
}

/// A bound on [`monotonic_nanos`]. Linux has a cheaper clock that is a timer tick or two behind.
#[inline]
pub(crate) fn monotonic_nanos_at_most() -> u64 {
    #[cfg(target_os = "linux")]
    return clock_nanos(libc::CLOCK_MONOTONIC_COARSE) + 25_000_000;
    #[cfg(not(target_os = "linux"))]
    u64::MAX
}

/// Not through rustix, whose own search for the vDSO crashes under Valgrind.
#[inline]
fn clock_nanos(clock: libc::clockid_t) -> u64 {
    // SAFETY: all zeroes is a valid `timespec`, and the call only writes to it.
    unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(clock, &mut time);
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }
}

/// Has every thread of the process execute a full fence, and says whether the system could.
pub(crate) fn fence_all_threads() -> bool {
    #[cfg(target_os = "linux")]
    {
        use rustix::thread::{MembarrierCommand, membarrier};
        membarrier(MembarrierCommand::RegisterPrivateExpedited)
            .and_then(|()| membarrier(MembarrierCommand::PrivateExpedited))
            .is_ok()
    }
    #[cfg(not(target_os = "linux"))]
    false
}

/// Reads memory that may have been freed, as a debugger would: the kernel copies it into a pipe.
#[derive(Default)]
pub(crate) struct Peeker(OnceCell<Option<(PipeReader, PipeWriter)>>);

impl Peeker {
    /// `address` is aligned for a `u64`.
    #[inline(never)]
    pub(crate) fn peek(&self, address: usize) -> Option<u64> {
        let (reader, writer) = self.0.get_or_init(|| io::pipe().ok()).as_ref()?;
        let (fd, from, mut word) =
            (writer.as_raw_fd(), ptr::with_exposed_provenance::<u8>(address), [0; 8]);
        // SAFETY: the kernel checks the address. It is not libc's `write` on Linux, where
        // AddressSanitizer would check it too.
        unsafe {
            #[cfg(target_os = "linux")]
            checked(libc::syscall(libc::SYS_write, fd, from, word.len())).ok()?;
            #[cfg(not(target_os = "linux"))]
            checked(libc::write(fd, from.cast(), word.len())).ok()?;
        }
        (&*reader).read_exact(&mut word).ok().map(|()| u64::from_ne_bytes(word))
    }
}

/// How many forks lie between the first call and this process.
pub(crate) fn fork_depth() -> u32 {
    // Relaxed: it changes only while the process has one thread.
    static DEPTH: AtomicU32 = AtomicU32::new(0);
    static WATCHING: Once = Once::new();

    extern "C" fn in_child() {
        DEPTH.fetch_add(1, Relaxed);
    }
    // SAFETY: the handler is async-signal-safe.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    DEPTH.load(Relaxed)
}
