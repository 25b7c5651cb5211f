//! Awaiting two futures at once.

#![forbid(unsafe_code)]

use std::pin::pin;

/// Gives both outputs, or the first error.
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
