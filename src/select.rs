//! Waiting for the first of several futures. The items here are only for the macros.

#![forbid(unsafe_code)]

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

/// Waits for the first of several futures, and runs its arm.
///
/// Each arm is `pattern = future => body`, or `pattern = future, if condition => body` to take
/// part only if the condition holds. The pattern has to match any value. The whole is a
/// `Result` of the body's value, and is a [`WaitError`](crate::WaitError) if the caller is
/// interrupted first.
///
/// - It is fair: each poll starts at a random arm.
/// - The other futures are dropped before the body runs, so the body can use what they borrowed,
///   and can wait, `break`, `return` or use `?`.
/// - A losing arm loses nothing if its future's docs say so, as they do for receiving, locking,
///   accepting, ticks, and single reads and writes. For a task use `&mut handle`, and to send use
///   [`reserve_async`](crate::sync::channel::Sender::reserve_async).
///
/// It [takes](crate#interruption), so an interrupted caller fails at once.
///
/// # Panics
/// If every arm's condition is false.
///
/// ```
/// use std::time::Duration;
/// use fibrant::sync::channel;
///
/// let (tx, rx) = channel::unbounded();
/// fibrant::spawn(move || tx.send(7));
/// let message = fibrant::select! {
///     message = rx.recv_async() => message.ok(),
///     () = fibrant::sleep_async(Duration::from_secs(60)) => None,
/// }?;
/// assert_eq!(message, Some(7));
/// # Ok::<(), fibrant::WaitError>(())
/// ```
#[macro_export]
macro_rules! select {
    ($($arms:tt)+) => { $crate::__select!(@parse blocking [] $($arms)+) };
}

/// The twin of [`select!`], for async code. It awaits, and is the body's value itself.
///
/// ```
/// # fibrant::block_on(async {
/// let winner = fibrant::select_async! {
///     () = std::future::pending() => "never",
///     () = fibrant::yield_now_async() => "soon",
/// };
/// assert_eq!(winner, "soon");
/// # });
/// ```
#[macro_export]
macro_rules! select_async {
    ($($arms:tt)+) => { $crate::__select!(@parse awaiting [] $($arms)+) };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __select {
    // As in `match`, a block needs no comma after it.
    (@parse $mode:ident [$($done:tt)*] $pattern:pat = $future:expr $(, if $enabled:expr)? => $body:block, $($rest:tt)*) => {
        $crate::__select!(@parse $mode [$($done)* ($pattern, $future, true $(&& $enabled)?, $body)] $($rest)*)
    };
    (@parse $mode:ident [$($done:tt)*] $pattern:pat = $future:expr $(, if $enabled:expr)? => $body:block $($rest:tt)*) => {
        $crate::__select!(@parse $mode [$($done)* ($pattern, $future, true $(&& $enabled)?, $body)] $($rest)*)
    };
    (@parse $mode:ident [$($done:tt)*] $pattern:pat = $future:expr $(, if $enabled:expr)? => $body:expr $(, $($rest:tt)*)?) => {
        $crate::__select!(@parse $mode [$($done)* ($pattern, $future, true $(&& $enabled)?, $body)] $($($rest)*)?)
    };

    (@parse blocking [$($arms:tt)*]) => {{
        let waited = $crate::wait($crate::select::First { arms: $crate::__select!(@futures $($arms)*) });
        match waited {
            #[allow(unreachable_code, clippy::diverging_sub_expression, clippy::unit_arg)]
            ::core::result::Result::Ok(winner) => {
                ::core::result::Result::<_, $crate::WaitError>::Ok($crate::__select!(@run winner $($arms)*))
            }
            ::core::result::Result::Err(error) => ::core::result::Result::Err(error),
        }
    }};
    (@parse awaiting [$($arms:tt)*]) => {{
        let winner = $crate::select::First { arms: $crate::__select!(@futures $($arms)*) }.await;
        $crate::__select!(@run winner $($arms)*)
    }};

    (@futures) => { () };
    (@futures ($pattern:pat, $future:expr, $enabled:expr, $body:expr) $($rest:tt)*) => {
        $crate::select::Arm::new($enabled, $future, $crate::__select!(@futures $($rest)*))
    };

    (@run $winner:ident) => { match $winner {} };
    (@run $winner:ident ($pattern:pat, $future:expr, $enabled:expr, $body:expr) $($rest:tt)*) => {
        match $winner {
            $crate::select::Winner::This(output) => {
                let $pattern = output;
                $body
            }
            $crate::select::Winner::Later(winner) => $crate::__select!(@run winner $($rest)*),
        }
    };
}

/// A list of futures, which `()` ends.
pub trait Arms {
    type Output;

    fn enabled(&self) -> u32;

    /// Polls the enabled arm numbered `index`.
    fn poll_arm(self: Pin<&mut Self>, index: u32, cx: &mut Context<'_>) -> Poll<Self::Output>;
}

pin_project_lite::pin_project! {
    #[derive(Debug)]
    pub struct Arm<F, Rest> {
        #[pin]
        future: Option<F>,
        #[pin]
        rest: Rest,
    }
}

#[derive(Debug)]
pub enum Winner<T, Rest> {
    This(T),
    Later(Rest),
}

impl<F, Rest> Arm<F, Rest> {
    #[inline]
    pub fn new(enabled: bool, future: impl IntoFuture<IntoFuture = F>, rest: Rest) -> Self {
        Self { future: enabled.then(|| future.into_future()), rest }
    }
}

impl Arms for () {
    type Output = Infallible;

    fn enabled(&self) -> u32 {
        0
    }

    fn poll_arm(self: Pin<&mut Self>, _: u32, _: &mut Context<'_>) -> Poll<Infallible> {
        Poll::Pending
    }
}

impl<F: Future, Rest: Arms> Arms for Arm<F, Rest> {
    type Output = Winner<F::Output, Rest::Output>;

    #[inline]
    fn enabled(&self) -> u32 {
        u32::from(self.future.is_some()) + self.rest.enabled()
    }

    #[inline]
    fn poll_arm(self: Pin<&mut Self>, index: u32, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        match this.future.as_pin_mut() {
            Some(future) if index == 0 => future.poll(cx).map(Winner::This),
            future => {
                this.rest.poll_arm(index - u32::from(future.is_some()), cx).map(Winner::Later)
            }
        }
    }
}

pin_project_lite::pin_project! {
    #[derive(Debug)]
    pub struct First<A> {
        #[pin]
        pub arms: A,
    }
}

impl<A: Arms> Future for First<A> {
    type Output = A::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<A::Output> {
        let mut arms = self.project().arms;
        let count = arms.enabled();
        assert!(count > 0, "every arm of a select is disabled");
        let start = random_below(count);
        for index in start..start + count {
            let poll = arms.as_mut().poll_arm(index.checked_sub(count).unwrap_or(index), cx);
            if poll.is_ready() {
                return poll;
            }
        }
        Poll::Pending
    }
}

// Not inlined: a task that migrates must not keep the address of the generator's thread-local.
#[inline(never)]
fn random_below(count: u32) -> u32 {
    fastrand::u32(..count)
}

/// Awaits two futures at once. Gives both outputs, or the first error.
pub(crate) async fn try_both<A, B, E>(
    a: impl Future<Output = Result<A, E>>,
    b: impl Future<Output = Result<B, E>>,
) -> Result<(A, B), E> {
    let (mut a, mut b) = (pin!(a), pin!(b));
    crate::select_async! {
        first = &mut a => Ok((first?, b.await?)),
        second = &mut b => {
            let second = second?;
            Ok((a.await?, second))
        }
    }
}
