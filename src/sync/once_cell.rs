//! A value that is made once, by code that may wait.

#![forbid(unsafe_code)]

use std::convert::Infallible;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, ptr};

use super::{Mutex, MutexGuard};
use crate::wait::{Caller, WaitError, switch_point};

/// Like [`std::sync::OnceLock`], but the initialiser may wait. If it fails, panics or is dropped,
/// the next caller runs its own.
///
/// Waiting for another caller's initialiser is taking a lock, and so is not interrupted, except in
/// [`get_or_try_init_interruptible`](Self::get_or_try_init_interruptible).
///
/// ```
/// use fibrant::sync::OnceCell;
///
/// static PORT: OnceCell<u16> = OnceCell::new();
/// assert!(PORT.get_or_try_init(|| "eighty".parse()).is_err());
/// assert_eq!(PORT.get_or_try_init(|| "80".parse()), Ok(&80));
/// assert_eq!(PORT.get_or_init(|| 443), &80);
/// ```
pub struct OnceCell<T> {
    value: OnceLock<T>,
    turn: Mutex<()>,
    /// Identifies the caller whose blocking-looking initialiser is running. Relaxed: it is only
    /// compared with the reader's own identity, which nobody else writes.
    initialiser: AtomicUsize,
}

impl<T> OnceCell<T> {
    /// An empty cell.
    pub const fn new() -> Self {
        Self { value: OnceLock::new(), turn: Mutex::new(()), initialiser: AtomicUsize::new(0) }
    }

    /// The value, if there is one.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        switch_point();
        self.value.get()
    }

    /// The value, when nobody else can reach it.
    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.value.get_mut()
    }

    /// Fills the cell without waiting, or gives `value` back if it is full. An initialiser that is
    /// running then has its result dropped.
    pub fn set(&self, value: T) -> Result<(), T> {
        switch_point();
        self.value.set(value)
    }

    /// Empties the cell.
    pub fn take(&mut self) -> Option<T> {
        self.value.take()
    }

    /// The value, without the cell.
    pub fn into_inner(self) -> Option<T> {
        self.value.into_inner()
    }

    /// The value, which `init` makes if there is none.
    ///
    /// It is [never interrupted](crate#interruption).
    ///
    /// # Panics
    /// If `init` uses this cell to initialise it again, which could never finish.
    #[inline]
    pub fn get_or_init(&self, init: impl FnOnce() -> T) -> &T {
        let Ok(value) = self.get_or_try_init(|| Ok::<_, Infallible>(init()));
        value
    }

    /// Like [`get_or_init`](Self::get_or_init). If `init` fails, the cell stays empty.
    #[inline]
    pub fn get_or_try_init<E>(&self, init: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        Caller::current().assert_may_wait();
        self.get().map_or_else(|| self.initialise(|turn| Ok(turn.lock()), init), Ok)
    }

    /// Like [`get_or_try_init`](Self::get_or_try_init), and also fails if the caller is interrupted
    /// while another's initialiser is running.
    ///
    /// It [collects](crate#interruption) a value that is there, and otherwise takes: an interrupted
    /// caller begins no initialiser.
    #[inline]
    pub fn get_or_try_init_interruptible<E: From<WaitError>>(
        &self,
        init: impl FnOnce() -> Result<T, E>,
    ) -> Result<&T, E> {
        Caller::current().assert_may_wait();
        self.get().map_or_else(|| self.initialise(|turn| Ok(turn.lock_interruptible()?), init), Ok)
    }

    /// The twin of [`get_or_init`](Self::get_or_init). Dropping it leaves the work to the next
    /// caller.
    pub async fn get_or_init_async<F: Future<Output = T>>(&self, init: impl FnOnce() -> F) -> &T {
        let init = || async { Ok::<_, Infallible>(init().await) };
        let Ok(value) = self.get_or_try_init_async(init).await;
        value
    }

    /// The twin of [`get_or_try_init`](Self::get_or_try_init). Dropping it leaves the work to the
    /// next caller.
    pub async fn get_or_try_init_async<E, F: Future<Output = Result<T, E>>>(
        &self,
        init: impl FnOnce() -> F,
    ) -> Result<&T, E> {
        if let Some(value) = self.get() {
            return Ok(value);
        }
        let _turn = self.turn.lock_async().await;
        match self.get() {
            Some(value) => Ok(value),
            None => Ok(self.fill(init().await?)),
        }
    }

    #[cold]
    fn initialise<'a, E>(
        &'a self,
        take_turn: impl FnOnce(&'a Mutex<()>) -> Result<MutexGuard<'a, ()>, E>,
        init: impl FnOnce() -> Result<T, E>,
    ) -> Result<&'a T, E> {
        struct Running<'a>(&'a AtomicUsize);

        impl Drop for Running<'_> {
            fn drop(&mut self) {
                self.0.store(0, Relaxed);
            }
        }

        let me = ptr::from_ref(Caller::current().ambient()).addr();
        assert!(self.initialiser.load(Relaxed) != me, "a OnceCell's initialiser used its own cell");
        let _turn = take_turn(&self.turn)?;
        self.initialiser.store(me, Relaxed);
        let _running = Running(&self.initialiser);
        self.get().map_or_else(|| Ok(self.fill(init()?)), Ok)
    }

    fn fill(&self, value: T) -> &T {
        self.value.get_or_init(|| value)
    }
}

impl<T> Default for OnceCell<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> From<T> for OnceCell<T> {
    fn from(value: T) -> Self {
        Self { value: value.into(), ..Self::new() }
    }
}

impl<T: fmt::Debug> fmt::Debug for OnceCell<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OnceCell").field(&self.get()).finish()
    }
}
