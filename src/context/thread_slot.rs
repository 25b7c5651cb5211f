//! One thread-local pointer whose address is never cached across a switch.
//!
//! The optimiser assumes that a function stays on one thread, so it may compute the address of
//! a `thread_local!` once and use it after the stack has moved to another. It may neither merge
//! nor move assembly that is not marked `pure`.

#[cfg(fibrant_asm)]
macro_rules! target_asm {
    ($file:literal) => {
        include_str!(concat!("../../", env!("FIBRANT_ASM"), "/", $file))
    };
}

/// Lends its mangled name to the slot.
#[cfg(fibrant_asm)]
static ANCHOR: u8 = 0;

#[cfg(fibrant_asm)]
std::arch::global_asm!(include_str!("../../asm/slot.s"), anchor = sym ANCHOR);

#[cfg(fibrant_asm)]
#[inline(always)]
fn address() -> *mut *const () {
    let address;
    // SAFETY: computes an address from the thread pointer and the GOT, and writes no memory.
    unsafe {
        std::arch::asm!(
            target_asm!("slot_address.s"),
            anchor = sym ANCHOR,
            address = out(reg) address,
            scratch = out(reg) _,
            options(nostack, readonly),
        );
    }
    address
}

#[cfg(not(fibrant_asm))]
#[inline(never)]
fn address() -> *mut *const () {
    thread_local!(static SLOT: std::cell::Cell<*const ()> = const {
        std::cell::Cell::new(std::ptr::null())
    });
    // Without a side effect the optimiser would find the function pure, and merge its calls.
    // SAFETY: the assembly is empty.
    unsafe { std::arch::asm!("", options(nostack, preserves_flags)) };
    SLOT.with(std::cell::Cell::as_ptr)
}

#[inline(always)]
pub(crate) fn get() -> *const () {
    // SAFETY: the slot belongs to this thread, and lives as long as it does.
    unsafe { *address() }
}

pub(crate) fn set(value: *const ()) {
    // SAFETY: as in `get`.
    unsafe { *address() = value }
}

#[cfg(all(test, fibrant_asm))]
mod tests {
    #[unsafe(naked)]
    extern "C" fn probe(seed: usize, call: extern "C" fn()) -> usize {
        std::arch::naked_asm!(target_asm!("probe.s"))
    }

    #[test]
    fn callee_saved_registers_survive_a_switch() {
        extern "C" fn switch() {
            crate::yield_now();
        }
        let processor = crate::TaskProcessor::builder().workers(1).build().unwrap();
        let damage = processor.run(|| {
            let probes = [1, 2, 3].map(|task| {
                crate::spawn(move || (0..100).fold(0, |sum, i| sum | probe(task << 40 | i, switch)))
            });
            probes.map(|task| task.join().unwrap())
        });
        assert_eq!(damage, [0; 3]);
    }
}
