//! What threads synchronise through. The models swap this module for loom's.
//!
//! Statics, and words that are only hints, use std's types directly.

pub(crate) use std::hint::spin_loop as spin_hint;
pub(crate) use std::sync::atomic::{
    AtomicBool, AtomicI64, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence,
};
use std::thread;
use std::time::Duration;

/// How often a spin looks for its answer between two readings of the clock.
pub(crate) const LOOKS_PER_CLOCK_READING: u32 = 16;

/// For waiting on a thread that needs only a few more instructions, unless it is pre-empted.
pub(crate) struct Backoff(u32);

impl Backoff {
    pub(crate) fn new() -> Self {
        Self(0)
    }

    pub(crate) fn pause(&mut self) {
        match self.0 {
            0..10 => (0..1 << self.0.min(7)).for_each(|_| spin_hint()),
            10..100 => thread::yield_now(),
            _ => thread::sleep(Duration::from_micros(50)),
        }
        self.0 = self.0.saturating_add(1);
    }
}
