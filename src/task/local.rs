//! Values that belong to a task, as thread-locals belong to a thread.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::{fmt, mem, ptr};

use crate::scheduler::{Ambient, Locals, OwnedTask, RunningTask};
use crate::support::contain_panic;
use crate::wait::{Caller, in_frame};

/// Declares values of which each task has its own. On a plain thread they belong to the thread.
///
/// - `static NAME: T = init;` is a [`LocalKey`](crate::task::LocalKey). It works like
///   `thread_local!`: each task makes its value on first use, and drops it as it ends.
/// - `inherit static NAME: T;` is an [`InheritedKey`](crate::task::InheritedKey). It starts
///   unset, and each task that is spawned begins with its spawner's value.
///
/// A task drops its values in the reverse of the order in which it made them, and inherited ones
/// last. A destructor may wait, and may use other task-locals.
///
/// ```
/// use std::cell::Cell;
///
/// fibrant::task_local! {
///     static RETRIES: Cell<u32> = Cell::new(0);
///     inherit static REQUEST_ID: u64;
/// }
///
/// fibrant::run(|| {
///     RETRIES.set(3);
///     REQUEST_ID.set(42);
///     let child = fibrant::spawn(|| (RETRIES.get(), REQUEST_ID.get()));
///     assert_eq!(child.join().unwrap(), (0, Some(42)));
/// });
/// ```
///
/// A task may change threads, so its values have to be `Send`:
///
/// ```compile_fail,E0277
/// fibrant::task_local!(static SHARED: std::rc::Rc<u32> = Default::default());
/// ```
#[macro_export]
macro_rules! task_local {
    () => {};
    ($(#[$attr:meta])* $vis:vis static $name:ident: $type:ty = $init:expr $(; $($rest:tt)*)?) => {
        $(#[$attr])*
        $vis static $name: $crate::task::LocalKey<$type> = $crate::task::LocalKey::new(|| $init);
        $crate::task_local!($($($rest)*)?);
    };
    ($(#[$attr:meta])* $vis:vis inherit static $name:ident: $type:ty $(; $($rest:tt)*)?) => {
        $(#[$attr])*
        $vis static $name: $crate::task::InheritedKey<$type> = $crate::task::InheritedKey::new();
        $crate::task_local!($($($rest)*)?);
    };
}

/// A key's place in each task's storage, which it is given on first use.
struct Index(OnceLock<usize>);

impl Index {
    #[inline]
    fn get(&self) -> usize {
        // Relaxed: only has to count.
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        *self.0.get_or_init(|| NEXT.fetch_add(1, Relaxed))
    }
}

thread_local! {
    /// It has no destructor, so that the values' own can still reach it.
    static OF_THREAD: ManuallyDrop<RefCell<Locals>> = Default::default();
    static AT_THREAD_EXIT: DestroyOnExit = const { DestroyOnExit };
}

struct DestroyOnExit;

impl Drop for DestroyOnExit {
    fn drop(&mut self) {
        OF_THREAD.with(|locals| destroy(locals, Caller::current().ambient()));
    }
}

/// Calls `f`, which must not run the user's code, with the caller's storage.
#[inline]
fn with_locals<R>(f: impl FnOnce(&mut Locals) -> R) -> R {
    // Not inlined: a task that migrates must not keep the thread-local's address.
    #[inline(never)]
    fn of_thread<R>(f: impl FnOnce(&mut Locals) -> R) -> R {
        // This fails from the moment that the values are being dropped.
        let _ = AT_THREAD_EXIT.try_with(|_| ());
        OF_THREAD.with(|locals| f(&mut locals.borrow_mut()))
    }
    match RunningTask::current() {
        Some(task) => f(&mut task.locals().borrow_mut()),
        None => of_thread(f),
    }
}

/// For the spawner of `child`.
#[inline]
pub(super) fn inherit(child: &OwnedTask) {
    #[inline(never)]
    fn pass_on(parent: Option<RunningTask>, child: &OwnedTask) {
        let values = |locals: &RefCell<Locals>| locals.borrow().inherited.clone();
        let inherited = match parent {
            Some(parent) => parent.locals_if_any().and_then(values),
            None => OF_THREAD.with(|locals| values(locals)),
        };
        if inherited.is_some() {
            child.locals().borrow_mut().inherited = inherited;
        }
    }
    let parent = RunningTask::current();
    if parent.is_none_or(|parent| parent.extras().is_some()) {
        pass_on(parent, child);
    }
}

/// Drops the values of a task or thread that is ending.
pub(super) fn destroy(locals: &RefCell<Locals>, ambient: &Ambient) {
    /// A destructor may make other values. Those that keep on making each other are leaked.
    const MOST_REMADE: usize = 1024;

    let count =
        |locals: &Locals| locals.order.len() + locals.inherited.as_ref().map_or(0, |v| v.len());
    let most = MOST_REMADE + count(&locals.borrow());
    for _ in 0..most {
        // A frame that is still open, in a generator or under `process::exit`, may borrow a value.
        if ambient.open_frames.get() != 0 {
            break;
        }
        let Some(value) = locals.borrow_mut().pop() else { return drop(locals.take()) };
        contain_panic(|| drop(value));
    }
    mem::forget(locals.take());
}

/// A value of which each task has its own. Declared with [`task_local!`](crate::task_local).
pub struct LocalKey<T: Send + 'static> {
    index: Index,
    init: fn() -> T,
}

impl<T: Send + 'static> LocalKey<T> {
    #[doc(hidden)]
    pub const fn new(init: fn() -> T) -> Self {
        Self { index: Index(OnceLock::new()), init }
    }

    /// Calls `f` with the calling task's value, which is made first if need be. `f` may wait.
    #[inline]
    pub fn with<R>(&'static self, f: impl FnOnce(&T) -> R) -> R {
        let index = self.index.get();
        let known = with_locals(|locals| locals.own.get(index)?.as_deref().map(ptr::from_ref));
        let value = known.unwrap_or_else(|| self.initialise(index));
        // SAFETY: only this key uses the index, and only with what `init` makes, so the value is a
        // `T`. It is boxed, and is never replaced, nor dropped while a frame is open.
        in_frame(|| f(unsafe { &*value.cast::<T>() }))
    }

    #[cold]
    fn initialise(&self, index: usize) -> *const (dyn Any + Send) {
        let mut new: Option<Box<dyn Any + Send>> = Some(Box::new((self.init)()));
        // If `init` has used the key, the value that it made stands.
        with_locals(|Locals { own, order, .. }| {
            own.resize_with(own.len().max(index + 1), || None);
            ptr::from_ref(&**own[index].get_or_insert_with(|| {
                order.push(index);
                new.take().expect("just made")
            }))
        })
    }
}

impl<T: Send + 'static> LocalKey<Cell<T>> {
    /// A copy of the calling task's value.
    #[inline]
    pub fn get(&'static self) -> T
    where
        T: Copy,
    {
        self.with(Cell::get)
    }

    /// Sets the calling task's value.
    #[inline]
    pub fn set(&'static self, value: T) {
        self.with(|cell| cell.set(value));
    }
}

impl<T: Send> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalKey").finish_non_exhaustive()
    }
}

/// A value that each new task takes over from its spawner, such as a request's id. Declared with
/// [`task_local!`](crate::task_local).
///
/// A change affects only the task that makes it, and those that it spawns afterwards. The value
/// is shared rather than cloned, and is dropped in the last task that has it.
pub struct InheritedKey<T: Send + Sync + 'static> {
    index: Index,
    _value: PhantomData<T>,
}

impl<T: Send + Sync + 'static> InheritedKey<T> {
    #[doc(hidden)]
    pub const fn new() -> Self {
        Self { index: Index(OnceLock::new()), _value: PhantomData }
    }

    /// Calls `f` with the calling task's value, if it has one.
    pub fn with<R>(&'static self, f: impl FnOnce(Option<&T>) -> R) -> R {
        let index = self.index.get();
        let value = with_locals(|locals| {
            let (_, value) = locals.inherited.as_ref()?.iter().find(|(key, _)| *key == index)?;
            Some(Arc::clone(value))
        });
        f(value.as_deref().and_then(|value| value.downcast_ref()))
    }

    /// A clone of the calling task's value, if it has one.
    pub fn get(&'static self) -> Option<T>
    where
        T: Clone,
    {
        self.with(|value| value.cloned())
    }

    /// Sets the calling task's value.
    pub fn set(&'static self, value: T) {
        self.replace(Some(Arc::new(value)));
    }

    /// Leaves the calling task without a value.
    pub fn clear(&'static self) {
        self.replace(None);
    }

    fn replace(&self, value: Option<Arc<dyn Any + Send + Sync>>) {
        let index = self.index.get();
        let old = with_locals(|locals| {
            let values = Arc::make_mut(locals.inherited.get_or_insert_default());
            let old = values.iter().position(|(key, _)| *key == index).map(|at| values.remove(at));
            values.extend(value.map(|value| (index, value)));
            old
        });
        drop(old);
    }
}

impl<T: Send + Sync> fmt::Debug for InheritedKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InheritedKey").finish_non_exhaustive()
    }
}
