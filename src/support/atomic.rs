//! What threads synchronise through. The models swap this module for loom's.
//!
//! Statics, and words that are only hints, use std's types directly.

pub(crate) use std::sync::atomic::{
    AtomicBool, AtomicI64, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence,
};
use std::time::Duration;
use std::{hint, thread};

/// For waiting on a thread that needs only a few more instructions, unless it is pre-empted.
pub(crate) struct Backoff(u32);

impl Backoff {
    pub(crate) fn new() -> Self {
        Self(0)
    }

    pub(crate) fn pause(&mut self) {
        match self.0 {
            0..10 => (0..1 << self.0.min(7)).for_each(|_| hint::spin_loop()),
            10..100 => thread::yield_now(),
            _ => thread::sleep(Duration::from_micros(50)),
        }
        self.0 = self.0.saturating_add(1);
    }
}
