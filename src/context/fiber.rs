//! A stack together with the coroutine that runs on it.

use std::cell::{Cell, UnsafeCell};
use std::io;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::{self, NonNull};

use corosensei::stack::StackPointer;
use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::stack::{Stack, StackSpec};

/// Stacks start at this many different cache lines within their top page. Otherwise the hottest
/// frames of all tasks would compete for the same few cache sets.
const COLOURS: usize = 17;

/// Lives at the top of the stack that it describes, so that a fiber is one pointer.
#[repr(C, align(64))]
struct Control<M> {
    coroutine: UnsafeCell<MaybeUninit<Coroutine<(), M, M, Bounds>>>,
    yielder: Cell<*const Yielder<(), M>>,
    bounds: Bounds,
    stack: Stack,
}

#[derive(Clone, Copy)]
struct Bounds {
    base: StackPointer,
    limit: StackPointer,
}

// SAFETY: made only from a `Stack`, which has a guard and outlives the coroutine.
unsafe impl corosensei::stack::Stack for Bounds {
    #[inline]
    fn base(&self) -> StackPointer {
        self.base
    }

    #[inline]
    fn limit(&self) -> StackPointer {
        self.limit
    }
}

/// Owns a stack on which nothing runs. Code on it hands back an `M` at each switch.
pub(crate) struct Fiber<M>(FiberPtr<M>);

// SAFETY: an idle fiber is only memory.
unsafe impl<M> Send for Fiber<M> {}

impl<M> Fiber<M> {
    pub(crate) fn new(spec: StackSpec) -> io::Result<Self> {
        let stack = Stack::new(spec)?;
        let colour = stack.top().addr().get() / stack.usable_len() % COLOURS;
        // SAFETY: the top page of the stack is ours, and aligned for `Control`.
        unsafe {
            let control = stack.top().sub(colour * 64).cast::<Control<M>>().sub(1);
            let limit = StackPointer::new_unchecked(stack.guard().start);
            control.write(Control {
                coroutine: UnsafeCell::new(MaybeUninit::uninit()),
                yielder: Cell::new(ptr::null()),
                bounds: Bounds { base: control.addr(), limit },
                stack,
            });
            Ok(Self(FiberPtr(control)))
        }
    }

    #[inline]
    pub(crate) fn spec(&self) -> StackSpec {
        // SAFETY: we own the fiber.
        unsafe { self.0.spec() }
    }

    /// Sets `body` up to run at the first [`FiberPtr::resume`]. It must not unwind.
    ///
    /// The result has no destructor: a stack with live frames is leaked rather than freed.
    #[inline]
    pub(crate) fn prepare(self, body: impl FnOnce() -> M + 'static) -> FiberPtr<M>
    where
        M: 'static,
    {
        let fiber = ManuallyDrop::new(self).0;
        // SAFETY: the control block stays until `finish`, which only follows the body's return.
        let control = unsafe { fiber.0.as_ref() };
        let coroutine = Coroutine::with_stack(control.bounds, move |yielder, ()| {
            control.yielder.set(yielder);
            body()
        });
        // SAFETY: nothing runs on an idle fiber, so nothing else refers to the cell.
        unsafe { (*control.coroutine.get()).write(coroutine) };
        fiber
    }
}

impl<M> Drop for Fiber<M> {
    fn drop(&mut self) {
        // SAFETY: we own the fiber. The `Stack` is moved out of its own memory before it frees it.
        drop(unsafe { ptr::read(&raw const (*self.0.0.as_ptr()).stack) });
    }
}

/// A fiber that has a body. Valid until [`finish`](Self::finish).
pub(crate) struct FiberPtr<M>(NonNull<Control<M>>);

impl<M> Clone for FiberPtr<M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M> Copy for FiberPtr<M> {}

impl<M> FiberPtr<M> {
    /// Runs the body until it suspends or returns.
    ///
    /// # Safety
    /// The body has neither returned nor is running, and its frames may be used on this thread.
    #[inline(always)]
    pub(crate) unsafe fn resume(self) -> M {
        // SAFETY: `prepare` wrote the coroutine, and only its resumer refers to it.
        let coroutine = unsafe { (*self.0.as_ref().coroutine.get()).assume_init_mut() };
        match coroutine.resume(()) {
            CoroutineResult::Yield(message) | CoroutineResult::Return(message) => message,
        }
    }

    /// Switches back to the resumer, which does not see a panic that is in flight here.
    ///
    /// Always inlined: each frame between a switch and the loop around it costs a mispredicted
    /// return.
    ///
    /// # Safety
    /// The caller runs on this fiber.
    #[inline(always)]
    pub(crate) unsafe fn suspend(self, message: M) {
        #[cfg(panic = "unwind")]
        if std::thread::panicking() {
            // SAFETY: the caller's promise.
            return super::panic_state::hide_during(move || unsafe { self.switch_out(message) });
        }
        // SAFETY: the caller's promise.
        unsafe { self.switch_out(message) }
    }

    /// [`suspend`](Self::suspend), but the thread's panic count stays as it is.
    ///
    /// # Safety
    /// The caller runs on this fiber.
    #[inline(always)]
    pub(super) unsafe fn switch_out(self, message: M) {
        // SAFETY: the body set the yielder, which lives on this stack, before anything else.
        unsafe { (*self.0.as_ref().yielder.get()).suspend(message) }
    }

    /// Takes the stack back.
    ///
    /// # Safety
    /// The body has returned, and no copy of `self` is used again.
    #[inline]
    pub(crate) unsafe fn finish(self) -> Fiber<M> {
        // SAFETY: `prepare` wrote the coroutine, and it is read once.
        unsafe { (*self.0.as_ref().coroutine.get()).assume_init_read() }.into_stack();
        Fiber(self)
    }

    /// # Safety
    /// The fiber is valid.
    #[inline]
    pub(crate) unsafe fn spec(self) -> StackSpec {
        // SAFETY: the caller's promise.
        unsafe { self.0.as_ref() }.stack.spec()
    }

    /// Whether `address` lies in this fiber's guard.
    ///
    /// # Safety
    /// The fiber is valid.
    pub(crate) unsafe fn guards(self, address: usize) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.0.as_ref() }.stack.guard().contains(&address)
    }
}
