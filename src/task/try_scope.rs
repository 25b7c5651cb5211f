//! A scope that fails fast.

use std::sync::Mutex;
use std::{fmt, mem};

use super::spawn::Spawn;
use super::{JoinError, Scope, ScopedJoinHandle};
use crate::scheduler::Kind;
use crate::support::lock;

/// A [`scope`](crate::scope) in which the first `Err`, of `f` or of a child, cancels the children
/// and is the result. A panic cancels them too.
///
/// ```
/// use std::io;
/// use std::time::Duration;
///
/// let result: io::Result<(u32, u32)> = fibrant::try_scope(|s| {
///     let slow = s.spawn(|| Ok(fibrant::sleep(Duration::from_secs(60)).map(|()| 1)?));
///     let broken = s.spawn(|| Err(io::Error::other("no route")));
///     Ok((slow.join()?, broken.join()?))
/// });
/// assert_eq!(result.unwrap_err().to_string(), "no route");
/// ```
#[track_caller]
pub fn try_scope<'env, F, T, E>(f: F) -> Result<T, E>
where
    F: for<'scope> FnOnce(&'scope TryScope<'scope, 'env, E>) -> Result<T, E>,
    E: Send + 'env,
{
    let scope = TryScope { scope: Scope::new(), first_error: Mutex::new(None) };
    // SAFETY: the scope is only lent to `f`.
    let output = unsafe { scope.scope.enclose(|| scope.attempt(|| f(&scope))) };
    let first_error = lock(&scope.first_error).take();
    first_error.map_or_else(|| Ok(output.expect("a body without output left an error")), Err)
}

/// Spawns the children of a [`try_scope`].
// Without `E: 'env`, the compiler takes a boxed error's `'static` for what children must outlive.
pub struct TryScope<'scope, 'env: 'scope, E: 'env> {
    scope: Scope<'scope, 'env>,
    first_error: Mutex<Option<E>>,
}

impl<'scope, E: Send> TryScope<'scope, '_, E> {
    /// Starts a child. If it returns an error, that goes to the scope, and its join gives a
    /// [`JoinError`] that says so.
    #[track_caller]
    pub fn spawn<F, T>(&'scope self, f: F) -> ScopedJoinHandle<'scope, T>
    where
        F: FnOnce() -> Result<T, E> + Send + 'scope,
        T: Send + 'scope,
    {
        let child = move || self.attempt(f).ok_or_else(JoinError::failed);
        self.scope.launch(Spawn::of(Kind::Closure), child)
    }

    /// Cancels the children, and any that are spawned later.
    pub fn cancel(&self) {
        self.scope.cancel();
    }

    /// Runs `f`, and cancels the children unless it succeeds.
    fn attempt<T>(&self, f: impl FnOnce() -> Result<T, E>) -> Option<T> {
        struct CancelAll<'a, 'scope, 'env>(&'a Scope<'scope, 'env>);

        impl Drop for CancelAll<'_, '_, '_> {
            fn drop(&mut self) {
                self.0.cancel();
            }
        }

        let cancel = CancelAll(&self.scope);
        match f() {
            Ok(output) => {
                mem::forget(cancel);
                Some(output)
            }
            Err(error) => {
                let mut first = lock(&self.first_error);
                let later = if first.is_none() { first.replace(error) } else { Some(error) };
                // The error's destructor may wait, so not under the lock.
                drop(first);
                drop(later);
                None
            }
        }
    }
}

impl<E> fmt::Debug for TryScope<'_, '_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TryScope").field(&self.scope).finish()
    }
}
