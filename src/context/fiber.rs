//! A stack together with the coroutine that runs on it.

use std::cell::{Cell, UnsafeCell};
use std::io;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Range;
use std::ptr::{self, NonNull};

use corosensei::stack::StackPointer;
use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::stack::{Stack, StackSpec};

/// Stacks start at this many different cache lines within their top page. Otherwise the hottest
/// frames of all tasks would compete for the same few cache sets.
const COLOURS: usize = 17;

/// With more stacks than this taking turns, the next one is unlikely to be in the cache.
pub(crate) const CACHED_STACKS: u32 = 256;

/// Lives at the top of the stack that it describes, so that a fiber is one pointer.
#[repr(C, align(64))]
struct Control<M> {
    coroutine: UnsafeCell<MaybeUninit<Coroutine<Visit, M, M, Bounds>>>,
    yielder: Cell<*const Yielder<Visit, M>>,
    bounds: Bounds,
    stack: Stack,
}

/// A fiber that is resumed with one calls it, and is then suspended as it was before.
type Visit = Option<NonNull<Visitor<'static>>>;

struct Visitor<'a>(&'a mut dyn FnMut());

impl Visitor<'_> {
    #[cold]
    #[inline(never)]
    fn call(&mut self) {
        (self.0)();
    }
}

/// More than a switch and the red zone take below the stack pointer.
const ROOM_FOR_A_SWITCH: usize = 512;

/// A visitor needs a few frames to get to its own stack, and a signal may come meanwhile.
const ROOM_FOR_A_VISIT: usize = 16 << 10;

#[derive(Clone, Copy)]
#[repr(C)]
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

impl<M: Copy> Fiber<M> {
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

    #[inline]
    pub(super) fn prefetch(&self) {
        self.0.prefetch();
    }

    /// The [depth](FiberPtr::depth), which starts again from the top page.
    #[cold]
    pub(crate) fn take_depth(&self) -> usize {
        // SAFETY: we own the fiber. It is idle, and its control block is in the top page.
        unsafe {
            let depth = self.0.depth();
            let stack = &self.0.0.as_ref().stack;
            stack.clear_bottom(stack.usable_len() - 1);
            depth
        }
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
        #[cfg(fibrant_lsan)]
        super::leak_check::show(&control.stack);
        let coroutine = Coroutine::with_stack(control.bounds, move |yielder, _| {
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

impl<M: Copy> FiberPtr<M> {
    // For debuggers, which find the stack pointer among the words of the coroutine.
    pub(crate) const BOUNDS_OFFSET: usize = std::mem::offset_of!(Control<M>, bounds);
    pub(crate) const COROUTINE_SIZE: usize = size_of::<Coroutine<Visit, M, M, Bounds>>();

    /// Starts to bring the top of the stack into the cache. That takes a walk of the page tables,
    /// which can then overlap with the task before.
    #[inline]
    pub(crate) fn prefetch(self) {
        #[cfg(target_arch = "x86_64")]
        for line in 1..=16 {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            let top = self.0.as_ptr().wrapping_add(1).cast::<i8>();
            // SAFETY: all of x86-64 has SSE, and a prefetch of any address is harmless.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(top.wrapping_sub(64 * line)) }
        }
    }

    /// Runs the body until it suspends or returns.
    ///
    /// # Safety
    /// The body has neither returned nor is running, and its frames may be used on this thread.
    #[inline(always)]
    pub(crate) unsafe fn resume(self) -> M {
        // SAFETY: the caller's promise.
        unsafe { self.resume_with(None) }
    }

    #[inline(always)]
    unsafe fn resume_with(self, visit: Visit) -> M {
        #[cfg(fibrant_lsan)]
        super::leak_check::show_this_threads_stack();
        // SAFETY: `prepare` wrote the coroutine, and only its resumer refers to it.
        let coroutine = unsafe { (*self.0.as_ref().coroutine.get()).assume_init_mut() };
        match coroutine.resume(visit) {
            CoroutineResult::Yield(message) | CoroutineResult::Return(message) => message,
        }
    }

    /// Calls `f` on `spare`, as if from where this fiber is suspended, so that it can walk its
    /// frames. `f` is given the addresses of this stack, and must not unwind. None of the body's
    /// code runs, so any thread may do this.
    ///
    /// # Safety
    /// The body is [suspended](Self::suspend) for visits, and nobody else resumes it meanwhile.
    pub(crate) unsafe fn visit(self, spare: &mut Fiber<()>, mut f: impl FnMut(Range<usize>)) {
        // SAFETY: both fibers are valid.
        let (stack, spare) = unsafe { (&self.0.as_ref().stack, spare.0.0.as_ref().bounds) };
        let addresses = stack.bottom().addr().get()..stack.top().addr().get();
        let mut on_this_stack = || {
            if room_below(&addresses) < ROOM_FOR_A_VISIT {
                return;
            }
            // With its sanitizer support, corosensei does not link one stack's frames to another's.
            if cfg!(fibrant_asan) {
                f(addresses.clone());
            } else {
                corosensei::on_stack(spare, || f(addresses.clone()));
            }
        };
        let mut visitor = Visitor(&mut on_this_stack);
        // SAFETY: the caller's promise. The visitor is not used after the fiber has switched back.
        unsafe { self.resume_with(Some(NonNull::from(&mut visitor).cast())) };
    }

    /// Gives the pages below the body's frames back to the OS.
    ///
    /// # Safety
    /// As for [`visit`](Self::visit).
    pub(crate) unsafe fn trim(self) {
        // SAFETY: the fiber is valid.
        let stack = unsafe { &self.0.as_ref().stack };
        let addresses = stack.bottom().addr().get()..stack.top().addr().get();
        let mut unused = 0;
        let mut measure = || unused = room_below(&addresses);
        // SAFETY: as in `visit`.
        unsafe { self.resume_with(Some(NonNull::from(&mut Visitor(&mut measure)).cast())) };
        // Otherwise the body was suspended on another stack, such as a generator's, and nothing is
        // known of its frames on this one.
        if unused < addresses.len() {
            // SAFETY: the visitor's frame was below all of the body's.
            unsafe { stack.clear_bottom(unused.saturating_sub(ROOM_FOR_A_SWITCH)) };
        }
    }

    /// Switches back to the resumer, which does not see a panic that is in flight here.
    ///
    /// If it is not `for_visits`, the check for a visitor is saved.
    ///
    /// Always inlined: each frame between a switch and the loop around it costs a mispredicted
    /// return.
    ///
    /// # Safety
    /// The caller runs on this fiber.
    #[inline(always)]
    pub(crate) unsafe fn suspend(self, message: M, for_visits: bool) {
        #[cfg(panic = "unwind")]
        if std::thread::panicking() {
            // SAFETY: the caller's promise.
            let switch = move || unsafe { self.switch_out(message, for_visits) };
            return super::panic_state::hide_during(switch);
        }
        // SAFETY: the caller's promise.
        unsafe { self.switch_out(message, for_visits) }
    }

    /// [`suspend`](Self::suspend), but the thread's panic count stays as it is.
    ///
    /// # Safety
    /// The caller runs on this fiber.
    #[inline(always)]
    pub(super) unsafe fn switch_out(self, message: M, for_visits: bool) {
        // SAFETY: the body set the yielder, which lives on this stack, before anything else.
        let yielder = unsafe { &*self.0.as_ref().yielder.get() };
        while let Some(mut visitor) = yielder.suspend(message)
            && for_visits
        {
            // SAFETY: `visit` lends it until the next switch.
            unsafe { visitor.as_mut() }.call();
        }
    }

    /// Takes the stack back.
    ///
    /// # Safety
    /// The body has returned, and no copy of `self` is used again.
    #[inline]
    pub(crate) unsafe fn finish(self) -> Fiber<M> {
        // SAFETY: the fiber is valid until this returns.
        let control = unsafe { self.0.as_ref() };
        #[cfg(fibrant_lsan)]
        super::leak_check::hide(&control.stack);
        // SAFETY: `prepare` wrote the coroutine, and it is read once.
        unsafe { (*control.coroutine.get()).assume_init_read() }.into_stack();
        Fiber(self)
    }

    /// # Safety
    /// The fiber is valid.
    #[inline]
    pub(crate) unsafe fn spec(self) -> StackSpec {
        // SAFETY: the caller's promise.
        unsafe { self.0.as_ref() }.stack.spec()
    }

    /// How many bytes of the stack have been touched, in whole pages.
    ///
    /// # Safety
    /// The fiber is valid.
    pub(crate) unsafe fn depth(self) -> usize {
        // SAFETY: the caller's promise.
        unsafe { self.0.as_ref() }.stack.depth()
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

/// How much of `stack`, on which the caller runs, is left.
#[inline(never)]
fn room_below(stack: &Range<usize>) -> usize {
    let local = 0u8;
    // A sanitizer may keep locals elsewhere, and then there is no telling.
    std::hint::black_box(&raw const local).addr().wrapping_sub(stack.start)
}
