//! Stacks, and switching between them. Knows nothing of tasks.

mod cache;
mod fiber;
mod guard;
#[cfg(fibrant_lsan)]
mod leak_check;
pub(crate) mod overflow;
#[cfg(panic = "unwind")]
mod panic_state;
mod slab;
mod stack;
#[cfg_attr(fibrant_loom, path = "../models/stand_ins/thread_slot.rs")]
pub(crate) mod thread_slot;

pub(crate) use cache::FiberCache;
pub(crate) use fiber::{CACHED_STACKS, Fiber, FiberPtr};
pub use guard::StackGuard;
pub(crate) use stack::StackSpec;
