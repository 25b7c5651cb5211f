//! The current worker of each of loom's threads.

use std::cell::Cell;

loom::thread_local!(static SLOT: Cell<*const ()> = Cell::new(std::ptr::null()));

pub(crate) fn get() -> *const () {
    SLOT.with(Cell::get)
}

pub(crate) fn set(value: *const ()) {
    SLOT.with(|slot| slot.set(value));
}
