//! A limit on how many may do something at once.

#![forbid(unsafe_code)]

use std::error::Error;
use std::sync::Arc;
use std::task::Poll;
use std::{fmt, io, mem};

use super::raw_semaphore::{Capacity, Granted, Hold, RawSemaphore, Refusal};
use crate::wait::{Limit, Object, WaitError, WaitKind, pend_then, switch_point};

static WAIT: WaitKind = WaitKind::new("Semaphore", Object::Address);

/// A number of permits, which are granted in the order in which they are asked for.
///
/// A request for more permits than the capacity is refused, and does not wait for it to grow. The
/// exception is a capacity of zero, which only pauses requests for a single permit.
///
/// ```
/// use fibrant::sync::{AcquireError, Semaphore};
///
/// let connections = Semaphore::new(3);
/// let two = connections.acquire_many(2)?;
/// assert_eq!(connections.available_permits(), 1);
/// assert_eq!(connections.acquire_many(4).unwrap_err(), AcquireError::TooMany);
/// drop(two);
/// # Ok::<(), AcquireError>(())
/// ```
pub struct Semaphore(RawSemaphore);

impl Semaphore {
    /// The largest capacity.
    pub const MAX_PERMITS: usize = i32::MAX as usize;

    /// # Panics
    /// If `permits` is over [`MAX_PERMITS`](Self::MAX_PERMITS). So do the calls that change the
    /// capacity.
    #[track_caller]
    pub const fn new(permits: usize) -> Self {
        Self(RawSemaphore::new(&WAIT, checked_capacity(permits)))
    }

    /// Waits for a permit.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    ///
    /// # Errors
    /// If the semaphore is closed, or the caller is interrupted first. No permit is lost.
    #[inline]
    pub fn acquire(&self) -> Result<SemaphorePermit<'_>, AcquireError> {
        self.acquire_many(1)
    }

    /// Waits for `permits` permits, and takes them all at once. Later requests wait behind it.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    ///
    /// # Errors
    /// As for [`acquire`](Self::acquire), and if they are more than the capacity.
    #[inline]
    pub fn acquire_many(&self, permits: usize) -> Result<SemaphorePermit<'_>, AcquireError> {
        into_permit(self.0.acquire(request(permits), Limit::AMBIENT)?)
    }

    /// The twin of [`acquire`](Self::acquire). Dropping it loses nothing but its turn.
    #[inline]
    pub fn acquire_async(&self) -> impl Future<Output = Result<SemaphorePermit<'_>, AcquireError>> {
        self.acquire_many_async(1)
    }

    /// The twin of [`acquire_many`](Self::acquire_many). Dropping it loses nothing but its turn.
    #[inline]
    pub fn acquire_many_async(
        &self,
        permits: usize,
    ) -> impl Future<Output = Result<SemaphorePermit<'_>, AcquireError>> {
        pend_then(self.0.strategy(request(permits)), |_, granted| into_permit(granted))
    }

    /// Takes a permit if one is free and nobody is waiting.
    #[inline]
    pub fn try_acquire(&self) -> Result<SemaphorePermit<'_>, TryAcquireError> {
        self.try_acquire_many(1)
    }

    /// Takes `permits` permits if they are free and nobody is waiting.
    #[inline]
    pub fn try_acquire_many(&self, permits: usize) -> Result<SemaphorePermit<'_>, TryAcquireError> {
        match self.0.try_acquire(request(permits)) {
            Poll::Ready(Ok(hold)) => Ok(SemaphorePermit(hold)),
            Poll::Ready(Err(Refusal::Closed)) => Err(TryAcquireError::Closed),
            Poll::Ready(Err(Refusal::TooMany)) | Poll::Pending => Err(TryAcquireError::NoPermits),
        }
    }

    /// Like [`acquire`](Self::acquire), with a permit that borrows nothing.
    pub fn acquire_owned(self: Arc<Self>) -> Result<OwnedSemaphorePermit, AcquireError> {
        self.acquire_many_owned(1)
    }

    /// Like [`acquire_many`](Self::acquire_many), with a permit that borrows nothing.
    pub fn acquire_many_owned(
        self: Arc<Self>,
        permits: usize,
    ) -> Result<OwnedSemaphorePermit, AcquireError> {
        let permits = self.acquire_many(permits)?.0.into_permits();
        Ok(OwnedSemaphorePermit { semaphore: self, permits })
    }

    /// The twin of [`acquire_owned`](Self::acquire_owned). Dropping it loses nothing but its turn.
    pub fn acquire_owned_async(
        self: Arc<Self>,
    ) -> impl Future<Output = Result<OwnedSemaphorePermit, AcquireError>> {
        self.acquire_many_owned_async(1)
    }

    /// The twin of [`acquire_many_owned`](Self::acquire_many_owned). Dropping it loses nothing but
    /// its turn.
    pub async fn acquire_many_owned_async(
        self: Arc<Self>,
        permits: usize,
    ) -> Result<OwnedSemaphorePermit, AcquireError> {
        let permits = self.acquire_many_async(permits).await?.0.into_permits();
        Ok(OwnedSemaphorePermit { semaphore: self, permits })
    }

    /// Like [`try_acquire`](Self::try_acquire), with a permit that borrows nothing.
    pub fn try_acquire_owned(self: Arc<Self>) -> Result<OwnedSemaphorePermit, TryAcquireError> {
        self.try_acquire_many_owned(1)
    }

    /// Like [`try_acquire_many`](Self::try_acquire_many), with a permit that borrows nothing.
    pub fn try_acquire_many_owned(
        self: Arc<Self>,
        permits: usize,
    ) -> Result<OwnedSemaphorePermit, TryAcquireError> {
        let permits = self.try_acquire_many(permits)?.0.into_permits();
        Ok(OwnedSemaphorePermit { semaphore: self, permits })
    }

    /// How many permits are free.
    pub fn available_permits(&self) -> usize {
        self.0.available() as usize
    }

    /// How many permits exist, free or held.
    pub fn capacity(&self) -> usize {
        self.0.capacity() as usize
    }

    /// Changes how many permits exist. Those that are held stay so, and if they are more than the
    /// new capacity, the surplus disappears as they are released. A waiter that wants more than
    /// the new capacity is refused.
    #[track_caller]
    pub fn set_capacity(&self, permits: usize) {
        let new = Capacity::new(checked_capacity(permits));
        self.0
            .resize(|capacity| i64::from(new.total) - i64::from(mem::replace(capacity, new).total));
    }

    /// Raises the capacity by `permits`.
    #[track_caller]
    pub fn add_permits(&self, permits: usize) {
        self.0.resize(|capacity| {
            capacity.total = checked_capacity(permits.saturating_add(capacity.total as usize));
            capacity.largest_request = capacity.largest_request.max(capacity.total);
            permits as i64
        });
    }

    /// Refuses all waiters and all later requests. Permits that are held stay valid.
    pub fn close(&self) {
        self.0.close();
    }

    /// Whether the semaphore is closed.
    pub fn is_closed(&self) -> bool {
        switch_point();
        self.0.is_closed()
    }
}

#[track_caller]
const fn checked_capacity(permits: usize) -> u32 {
    assert!(permits <= Semaphore::MAX_PERMITS, "a semaphore's capacity is over MAX_PERMITS");
    permits as u32
}

/// One that does not fit is refused like any other that is too large.
#[inline]
fn request(permits: usize) -> u32 {
    permits.try_into().unwrap_or(u32::MAX)
}

#[inline]
fn into_permit(granted: Granted<'_>) -> Result<SemaphorePermit<'_>, AcquireError> {
    granted.map(SemaphorePermit).map_err(|refusal| match refusal {
        Refusal::Closed => AcquireError::Closed,
        Refusal::TooMany => AcquireError::TooMany,
    })
}

/// Permits that are gone still count towards the largest request, since they are usually put back.
fn destroy(semaphore: &RawSemaphore, permits: u32) {
    semaphore.resize(|capacity| {
        let counted = permits.min(capacity.total);
        capacity.total -= counted;
        // The rest were surplus since the capacity was lowered, and were owed.
        (permits - counted).into()
    });
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Semaphore")
            .field("available", &self.available_permits())
            .field("capacity", &self.capacity())
            .finish()
    }
}

/// Permits of a [`Semaphore`], which are released when this is dropped.
#[must_use = "the permits are released when this is dropped"]
pub struct SemaphorePermit<'a>(Hold<'a>);

impl SemaphorePermit<'_> {
    /// How many permits it holds.
    pub fn num_permits(&self) -> usize {
        self.0.permits as usize
    }

    /// Destroys the permits, which lowers the capacity until [`Semaphore::add_permits`] raises it
    /// again. Requests that were not too large before go on waiting for that.
    pub fn forget(self) {
        destroy(self.0.semaphore, self.0.into_permits());
    }
}

impl fmt::Debug for SemaphorePermit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SemaphorePermit").field(&self.0.permits).finish()
    }
}

/// A [`SemaphorePermit`] that keeps its semaphore alive.
#[derive(Debug)]
#[must_use = "the permits are released when this is dropped"]
pub struct OwnedSemaphorePermit {
    semaphore: Arc<Semaphore>,
    permits: u32,
}

impl OwnedSemaphorePermit {
    /// How many permits it holds.
    pub fn num_permits(&self) -> usize {
        self.permits as usize
    }

    /// See [`SemaphorePermit::forget`].
    pub fn forget(mut self) {
        destroy(&self.semaphore.0, mem::take(&mut self.permits));
    }
}

impl Drop for OwnedSemaphorePermit {
    fn drop(&mut self) {
        self.semaphore.0.release(self.permits.into());
    }
}

const CLOSED: &str = "the semaphore is closed";

/// Why permits were not acquired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AcquireError {
    /// The semaphore is closed.
    Closed,
    /// More were asked for than exist.
    TooMany,
    /// The wait was interrupted.
    Interrupted(WaitError),
}

impl AcquireError {
    /// What interrupted the wait, if something did.
    pub fn interruption(&self) -> Option<WaitError> {
        if let Self::Interrupted(error) = self { Some(*error) } else { None }
    }
}

impl From<WaitError> for AcquireError {
    fn from(error: WaitError) -> Self {
        Self::Interrupted(error)
    }
}

impl fmt::Display for AcquireError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed => f.write_str(CLOSED),
            Self::TooMany => {
                f.write_str("more permits were asked for than the semaphore's capacity")
            }
            Self::Interrupted(error) => fmt::Display::fmt(error, f),
        }
    }
}

impl Error for AcquireError {}

impl From<AcquireError> for io::Error {
    fn from(error: AcquireError) -> Self {
        error.interruption().map_or_else(|| Self::other(error), Self::from)
    }
}

/// Why permits could not be acquired at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TryAcquireError {
    /// The semaphore is closed.
    Closed,
    /// Too few are free, or others are waiting for them.
    NoPermits,
}

impl fmt::Display for TryAcquireError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Closed { CLOSED } else { "too few permits are free" })
    }
}

impl Error for TryAcquireError {}
