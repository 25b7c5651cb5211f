//! Atomics that loom sees, with `const` constructors.
//!
//! Loom's own cannot be made in a `const fn`, nor by whichever thread uses one first, which it
//! would take for a race. So each execution begins by making a pool of them that hold zero, and
//! each of these takes one on first use, and keeps its difference from its first value there.
//!
//! Loom treats `SeqCst` accesses as `AcqRel`, so a `SeqCst` write is followed by a fence here.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};

pub(crate) use loom::sync::atomic::fence;
pub(crate) use loom::thread::yield_now as spin_hint;

pub(crate) const LOOKS_PER_CLOCK_READING: u32 = 1;

const POOL_SIZE: usize = 96;

// All of loom's threads are one of the system's.
thread_local! {
    static POOL: RefCell<Rc<[loom::sync::atomic::AtomicU64]>> = RefCell::default();
    static WRITES: Cell<usize> = const { Cell::new(0) };
    static PAUSED: RefCell<Vec<loom::thread::Thread>> = const { RefCell::new(Vec::new()) };
    static JUST_PAUSED: Cell<bool> = const { Cell::new(false) };
    static TAKEN: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn begin_execution() {
    POOL.set((0..POOL_SIZE).map(|_| Default::default()).collect());
    TAKEN.set(0);
}

pub(crate) trait Word: Copy {
    fn bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;
}

macro_rules! words {
    ($($name:ident $type:ty,)*) => {$(
        pub(crate) type $name = Atomic<$type>;

        impl Word for $type {
            fn bits(self) -> u64 {
                self as u64
            }

            fn from_bits(bits: u64) -> Self {
                bits as Self
            }
        }
    )*};
}

words!(AtomicU8 u8, AtomicU16 u16, AtomicU32 u32, AtomicU64 u64, AtomicI64 i64,);

pub(crate) type AtomicBool = Atomic<bool>;
pub(crate) type AtomicPtr<T> = Atomic<*mut T>;

impl Word for bool {
    fn bits(self) -> u64 {
        self.into()
    }

    fn from_bits(bits: u64) -> Self {
        bits != 0
    }
}

impl<T> Word for *mut T {
    fn bits(self) -> u64 {
        self.expose_provenance() as u64
    }

    fn from_bits(bits: u64) -> Self {
        ptr::with_exposed_provenance_mut(bits as usize)
    }
}

pub(crate) struct Atomic<T> {
    first: T,
    slot: Cell<Option<usize>>,
    _invariant: PhantomData<Cell<T>>,
}

// SAFETY: all of loom's threads are one of the system's.
unsafe impl<T> Send for Atomic<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Atomic<T> {}

impl<T> std::panic::RefUnwindSafe for Atomic<T> {}

impl<T: Word> Default for Atomic<T> {
    fn default() -> Self {
        Self::new(T::from_bits(0))
    }
}

impl<T> Atomic<T> {
    pub(crate) const fn new(first: T) -> Self {
        Self { first, slot: Cell::new(None), _invariant: PhantomData }
    }
}

impl<T: Word> Atomic<T> {
    fn with<R>(&self, f: impl FnOnce(&loom::sync::atomic::AtomicU64) -> R) -> R {
        let slot = self.slot.get().unwrap_or_else(|| TAKEN.replace(TAKEN.get() + 1));
        self.slot.set(Some(slot));
        f(&POOL.with_borrow(Rc::clone)[slot])
    }

    fn write<R>(&self, order: Ordering, f: impl FnOnce(&loom::sync::atomic::AtomicU64) -> R) -> R {
        let result = self.with(f);
        if order == SeqCst {
            fence(SeqCst);
        }
        WRITES.set(WRITES.get() + 1);
        PAUSED.take().iter().for_each(loom::thread::Thread::unpark);
        result
    }

    fn encode(&self, value: T) -> u64 {
        value.bits().wrapping_sub(self.first.bits())
    }

    fn decode(&self, difference: u64) -> T {
        T::from_bits(difference.wrapping_add(self.first.bits()))
    }

    pub(crate) fn load(&self, order: Ordering) -> T {
        match JUST_PAUSED.take() {
            true => self.decode(self.with(|word| word.fetch_add(0, order))),
            false => self.decode(self.with(|word| word.load(order))),
        }
    }

    pub(crate) fn store(&self, value: T, order: Ordering) {
        // Loom lets a swap that raced with a store read its own value for ever after.
        self.swap(value, order);
    }

    pub(crate) fn swap(&self, value: T, order: Ordering) -> T {
        self.decode(self.write(order, |word| word.swap(self.encode(value), order)))
    }

    pub(crate) fn compare_exchange(
        &self,
        old: T,
        new: T,
        ok: Ordering,
        err: Ordering,
    ) -> Result<T, T> {
        let (old, new) = (self.encode(old), self.encode(new));
        let result = self.write(ok, |word| word.compare_exchange(old, new, ok, err));
        result.map(|old| self.decode(old)).map_err(|old| self.decode(old))
    }

    pub(crate) fn compare_exchange_weak(
        &self,
        old: T,
        new: T,
        ok: Ordering,
        err: Ordering,
    ) -> Result<T, T> {
        self.compare_exchange(old, new, ok, err)
    }

    pub(crate) fn fetch_update(
        &self,
        ok: Ordering,
        err: Ordering,
        mut change: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        let mut old = self.load(err);
        loop {
            match self.compare_exchange(old, change(old).ok_or(old)?, ok, err) {
                Err(newer) => old = newer,
                done => return done,
            }
        }
    }

    pub(crate) fn fetch_add(&self, value: T, order: Ordering) -> T {
        self.decode(self.write(order, |word| word.fetch_add(value.bits(), order)))
    }

    pub(crate) fn fetch_sub(&self, value: T, order: Ordering) -> T {
        self.decode(self.write(order, |word| word.fetch_sub(value.bits(), order)))
    }

    pub(crate) fn fetch_or(&self, value: T, order: Ordering) -> T {
        self.change_bits(order, |old| old | value.bits())
    }

    pub(crate) fn fetch_and(&self, value: T, order: Ordering) -> T {
        self.change_bits(order, |old| old & value.bits())
    }

    fn change_bits(&self, order: Ordering, change: impl Fn(u64) -> u64) -> T {
        let change = |old: T| Some(T::from_bits(change(old.bits())));
        let (Ok(old) | Err(old)) = self.fetch_update(order, Relaxed, change);
        old
    }
}

/// Two threads that took turns to spin would give loom no end of executions. So one that has seen
/// no write since its last pause sleeps until the next. For that, the load that follows a pause
/// must not be stale.
pub(crate) struct Backoff(Option<usize>);

impl Backoff {
    pub(crate) fn new() -> Self {
        Self(None)
    }

    pub(crate) fn pause(&mut self) {
        if self.0.replace(WRITES.get()) == Some(WRITES.get()) {
            PAUSED.with_borrow_mut(|paused| paused.push(loom::thread::current()));
            loom::thread::park();
        } else {
            loom::thread::yield_now();
        }
        JUST_PAUSED.set(true);
    }
}
