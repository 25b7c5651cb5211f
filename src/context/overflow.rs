//! Turns a fault in a stack's guard into a message and an abort.

use std::mem::{self, MaybeUninit};
use std::sync::OnceLock;
use std::{fmt, io, process, ptr};

use libc::{c_int, c_void, siginfo_t};

use super::stack::{Stack, StackSpec};
use crate::support::RawStderr;

/// Given the address of a fault, writes a message and returns `true` if it is an overflow.
/// Runs in a signal handler, so it may neither allocate nor lock.
pub(crate) type Explain = fn(address: usize, out: &mut dyn fmt::Write) -> bool;

const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];

/// Other handlers run on it too.
const SIGNAL_STACK_SIZE: usize = 256 << 10;

struct Installed {
    explain: Explain,
    previous: [libc::sigaction; 2],
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();

/// Installs the handler, once for the process.
pub(crate) fn install(explain: Explain) {
    INSTALLED.get_or_init(|| {
        // SAFETY: all zeroes is a valid `sigaction`, and `on_fault` has the type that
        // `SA_SIGINFO` asks for.
        let previous = SIGNALS.map(|signal| unsafe {
            let mut ours: libc::sigaction = mem::zeroed();
            ours.sa_sigaction = on_fault as *const () as usize;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            let mut previous = mem::zeroed();
            libc::sigaction(signal, &ours, &mut previous);
            previous
        });
        Installed { explain, previous }
    });
}

extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // If another thread is still in `install`, returning repeats the fault until it is done.
    let Some(installed) = INSTALLED.get() else { return };
    // SAFETY: the kernel passes a valid `siginfo_t`.
    let address = unsafe { (*info).si_addr() }.addr();
    if (installed.explain)(address, &mut RawStderr) {
        process::abort();
    }
    let previous = &installed.previous[usize::from(signal == SIGNALS[1])];
    // SAFETY: a handler is called with the signature that its own flags declare.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, previous, ptr::null_mut());
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
                mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

/// A stack for the handler to run on. std provides a small one, and none in a `cdylib`.
pub(crate) struct SignalStack(Stack);

// SAFETY: only memory, until `use_during` lends it to a thread.
unsafe impl Send for SignalStack {}

impl SignalStack {
    pub(crate) fn new(spec: StackSpec) -> io::Result<Self> {
        Stack::new(StackSpec { size: SIGNAL_STACK_SIZE, ..spec }).map(Self)
    }

    /// Makes this the thread's signal stack while `f` runs.
    pub(crate) fn use_during(self, f: impl FnOnce()) {
        struct Restore(MaybeUninit<libc::stack_t>);

        impl Drop for Restore {
            fn drop(&mut self) {
                // SAFETY: these are the thread's earlier settings, as the kernel reported them.
                unsafe { libc::sigaltstack(self.0.as_ptr(), ptr::null_mut()) };
            }
        }

        // Loom's threads are all one of the system's, and would restore each other's freed stacks.
        if cfg!(fibrant_loom) {
            return f();
        }
        let ours = libc::stack_t {
            ss_sp: self.0.bottom().as_ptr().cast(),
            ss_flags: 0,
            ss_size: self.0.usable_len(),
        };
        let mut restore = Restore(MaybeUninit::zeroed());
        // SAFETY: the stack outlives `restore`, which ends its use.
        let result = unsafe { libc::sigaltstack(&ours, restore.0.as_mut_ptr()) };
        assert!(result == 0, "a new thread is not on a signal stack, and this one is large enough");
        f();
    }
}
