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
    // SAFETY: a descriptor's function writes no memory of ours, and keeps all other registers. But
    // before 2.40, glibc's does not keep the vector registers of x86-64.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            target_asm!("slot_address.s"),
            anchor = sym ANCHOR,
            out("rax") address,
            out("xmm0") _, out("xmm1") _, out("xmm2") _, out("xmm3") _,
            out("xmm4") _, out("xmm5") _, out("xmm6") _, out("xmm7") _,
            out("xmm8") _, out("xmm9") _, out("xmm10") _, out("xmm11") _,
            out("xmm12") _, out("xmm13") _, out("xmm14") _, out("xmm15") _,
            out("zmm16") _, out("zmm17") _, out("zmm18") _, out("zmm19") _,
            out("zmm20") _, out("zmm21") _, out("zmm22") _, out("zmm23") _,
            out("zmm24") _, out("zmm25") _, out("zmm26") _, out("zmm27") _,
            out("zmm28") _, out("zmm29") _, out("zmm30") _, out("zmm31") _,
            out("k1") _, out("k2") _, out("k3") _, out("k4") _,
            out("k5") _, out("k6") _, out("k7") _,
            options(readonly),
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            target_asm!("slot_address.s"),
            anchor = sym ANCHOR,
            out("x0") address,
            out("x1") _,
            out("x30") _,
            options(readonly),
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
