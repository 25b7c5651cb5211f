//! The typed part of a task's record: its closure or future, and later its result.

use std::alloc::Layout;
use std::any::Any;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::panic::{self, AssertUnwindSafe, Location};
use std::pin::Pin;
use std::task::{Context, Poll};

use super::{JoinError, local};
use crate::scheduler::{
    Flag, Header, Kind, OwnedTask, RunningTask, Stage, Switch, TaskRef, TaskView, Vtable,
    WaitReason, allocate_record, waker,
};
use crate::support::contain_panic;
use crate::wait::check_no_frame_is_open;

pub(super) type Outcome<T> = Result<T, JoinError>;

/// A way to run a body of type `B`. The body and the result share one slot in the record, and
/// are handled through pointers, since either may be too large to pass around on a small stack.
pub(super) trait Run<B> {
    type Output;

    /// Advances the body. Unless this returns `Pending`, by a panic too, the body is gone. If it
    /// returns `Ready`, the result is in its place.
    ///
    /// # Safety
    /// `slot` holds the body of `task`, which the caller owns, and has room for the result.
    unsafe fn advance(slot: *mut B, task: RunningTask) -> Poll<()>;
}

/// Calls a closure.
pub(super) struct Call;

impl<F: FnOnce() -> T, T> Run<F> for Call {
    type Output = T;

    #[inline]
    unsafe fn advance(slot: *mut F, _: RunningTask) -> Poll<()> {
        // SAFETY: the caller's promise; the closure has left the slot before the result comes.
        unsafe { slot.cast::<Outcome<T>>().write(Ok(slot.read()())) };
        Poll::Ready(())
    }
}

/// Calls a closure that decides what its join gives.
pub(super) struct CallFallible;

impl<F: FnOnce() -> Outcome<T>, T> Run<F> for CallFallible {
    type Output = T;

    unsafe fn advance(slot: *mut F, _: RunningTask) -> Poll<()> {
        // SAFETY: as for `Call`.
        unsafe { slot.cast::<Outcome<T>>().write(slot.read()()) };
        Poll::Ready(())
    }
}

/// Polls a future.
pub(super) struct PollFuture;

impl<F: Future> Run<F> for PollFuture {
    type Output = F::Output;

    #[inline]
    unsafe fn advance(slot: *mut F, task: RunningTask) -> Poll<()> {
        /// Ends a future's last poll, and then drops it, which may wait.
        struct Finish<F>(*mut F, RunningTask);

        impl<F> Drop for Finish<F> {
            fn drop(&mut self) {
                self.1.ambient().replace(Flag::InPoll, false);
                // SAFETY: the future is dropped once, and is not polled again.
                unsafe { self.0.drop_in_place() }
            }
        }

        let finish = Finish(slot, task);
        task.wait_reason.set(WaitReason::FUTURE);
        task.ambient().replace(Flag::InPoll, true);
        // SAFETY: the task is running, and a record does not move.
        let (waker, pinned) =
            unsafe { (waker::borrowed(task, false), Pin::new_unchecked(&mut *slot)) };
        let Poll::Ready(output) = pinned.poll(&mut Context::from_waker(&waker)) else {
            mem::forget(finish);
            task.ambient().replace(Flag::InPoll, false);
            check_no_frame_is_open(task.ambient());
            return Poll::Pending;
        };
        drop(finish);
        // SAFETY: the caller's promise, and the future has left the slot.
        unsafe { slot.cast::<Outcome<F::Output>>().write(Ok(output)) };
        Poll::Ready(())
    }
}

#[repr(C)]
struct Record<R: Run<B>, B> {
    header: Header,
    slot: Slot<B, R::Output>,
    _run: PhantomData<R>,
}

/// `Header::stage` says which it holds, if either.
#[repr(C)]
union Slot<B, T> {
    body: ManuallyDrop<B>,
    result: ManuallyDrop<Outcome<T>>,
}

/// Makes a task with a copy of the body, and the reference for its handle.
///
/// # Safety
/// The caller forgets the original.
#[inline]
pub(super) unsafe fn create<R: Run<B>, B>(
    body: &B,
    kind: Kind,
    site: &'static Location<'static>,
) -> (OwnedTask, TaskRef) {
    let record = allocate_record::<Record<R, B>>().as_ptr();
    // SAFETY: the memory is ours, and fits a record.
    unsafe {
        (&raw mut (*record).header).write(Header::new(&Record::<R, B>::VTABLE, kind, site));
        (&raw mut (*record).slot).cast::<B>().copy_from_nonoverlapping(body, 1);
        let task = TaskView::from_raw(record.cast());
        (task.assume_owned(), task.assume_ref())
    }
}

/// Where the result of `task` is, if it has one of type `T`.
#[inline]
pub(super) fn result_slot<T>(task: &TaskView) -> *mut Outcome<T> {
    task.as_raw().wrapping_byte_add(task.vtable.slot_offset).cast()
}

impl<R: Run<B>, B> Record<R, B> {
    const VTABLE: Vtable = Vtable {
        run: Self::run,
        layout: Layout::new::<Self>(),
        slot_offset: mem::offset_of!(Self, slot),
    };

    /// All of the user's destructors run in here, on the task's stack, where they may wait.
    ///
    /// # Safety
    /// The caller owns `task`, whose record is a `Self`.
    unsafe fn run(task: RunningTask) -> Switch {
        let result = task.as_raw().wrapping_byte_add(Self::VTABLE.slot_offset);
        let (body, result) = (result.cast::<B>(), result.cast::<Outcome<R::Output>>());
        if matches!(task.stage().get(), Stage::Unstarted | Stage::Started) {
            // SAFETY: the stage says that the slot holds the body, which each path consumes.
            let advanced = panic::catch_unwind(AssertUnwindSafe(|| unsafe {
                if let Some(refusal) = task.refusal() {
                    body.drop_in_place();
                    write_error(result, refusal.into());
                    return Poll::Ready(());
                }
                task.stage().set(Stage::Started);
                R::advance(body, task)
            }));
            match advanced {
                Ok(Poll::Pending) if !task.is_cancelled() => return Switch::Pending,
                // SAFETY: as for this call. Being cancelled, the future is refused this time.
                Ok(Poll::Pending) => return unsafe { Self::run(task) },
                Ok(Poll::Ready(())) => {}
                // SAFETY: the body is gone, and no result was written.
                Err(payload) => unsafe { write_panic(task, result, payload) },
            }
            task.stage().set(Stage::Result);
        }
        if !task.has_handle() {
            task.stage().set(Stage::Empty);
            // SAFETY: there was a result, and no handle to claim it.
            contain_panic(|| unsafe { discard_result::<R::Output>(&task) });
        }
        if let Some(locals) = task.locals_if_any() {
            local::destroy(locals, task.ambient());
        }
        check_no_frame_is_open(task.ambient());
        Switch::Ended
    }
}

/// Apart from `run`, so that its frame has no room for a large result.
///
/// # Safety
/// `slot` is empty, and the caller's.
#[cold]
#[inline(never)]
unsafe fn write_error<T>(slot: *mut Outcome<T>, error: JoinError) {
    // SAFETY: the caller passes an empty slot.
    unsafe { slot.write(Err(error)) }
}

/// # Safety
/// As for `write_error`.
#[cold]
unsafe fn write_panic<T>(task: RunningTask, slot: *mut Outcome<T>, payload: Box<dyn Any + Send>) {
    task.processor().note_panic(task.id());
    // SAFETY: the caller's promise.
    unsafe { write_error(slot, JoinError::panic(payload)) }
}

/// Drops a result that nobody has asked for, and reports it if the task was lost.
///
/// # Safety
/// The task holds a result of type `T`, which belongs to the caller.
#[inline]
pub(super) unsafe fn discard_result<T>(task: &TaskView) {
    let result = result_slot::<T>(task);
    // SAFETY: the caller's promise.
    unsafe {
        if let Err(error) = &*result {
            error.report_if_lost(task);
        }
        result.drop_in_place();
    }
}

// The figure in docs/architecture.md. With it, a waiting async task fits in 256 bytes.
#[cfg(all(target_pointer_width = "64", not(fibrant_loom)))]
const _: () = assert!(size_of::<Header>() == 160);
