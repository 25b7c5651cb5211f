//! Waiting for any descriptor: pipes, terminals, standard input, or a C library's socket.
//!
//! As in [`net`](crate::net), reads [take](crate#interruption) and writes deliver.

mod copy;
mod fd;
mod pollable;
pub(crate) mod readiness;
mod retry;
mod stdin;

pub use copy::{Duplex, copy_bidirectional, copy_bidirectional_async};
pub use fd::{Fd, pipe};
pub use stdin::{Stdin, StdinLock, stdin};

pub(crate) use pollable::Pollable;
pub(crate) use readiness::Done;
pub(crate) use retry::{Pauses, retry};

/// Implements `Read` for a type whose shared reference has it.
macro_rules! forward_read {
    ($type:ty) => {
        impl std::io::Read for $type {
            #[inline]
            fn read(&mut self, buf: &mut [u8]) -> std::io::Result<usize> {
                (&*self).read(buf)
            }

            fn read_vectored(
                &mut self,
                bufs: &mut [std::io::IoSliceMut<'_>],
            ) -> std::io::Result<usize> {
                (&*self).read_vectored(bufs)
            }
        }
    };
}
pub(crate) use forward_read;

/// Implements `Write` for a type whose shared reference has it.
macro_rules! forward_write {
    ($type:ty) => {
        impl std::io::Write for $type {
            #[inline]
            fn write(&mut self, buf: &[u8]) -> std::io::Result<usize> {
                (&*self).write(buf)
            }

            fn write_vectored(&mut self, bufs: &[std::io::IoSlice<'_>]) -> std::io::Result<usize> {
                (&*self).write_vectored(bufs)
            }

            fn flush(&mut self) -> std::io::Result<()> {
                (&*self).flush()
            }
        }
    };
}
pub(crate) use forward_write;
