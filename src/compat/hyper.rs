//! hyper 1 on fibrant's workers and reactor. [`TcpStream`] and [`UnixStream`] have its I/O traits.
//!
//! Run each connection as an async task, which holds no stack while it is idle. A poll does not
//! wait, so give a blocking-looking handler a task of its own, as below. The connection is then
//! driven while the handler runs: it can read the request's body with `wait`, timeouts around it
//! fire, and it is cancelled if the client goes away. `examples/http_service.rs` is a whole server.
//!
//! ```no_run
//! use std::time::Duration;
//! use hyper::server::conn::http1;
//! use hyper::{Response, service::service_fn};
//!
//! fibrant::run(|| {
//!     for stream in fibrant::net::TcpListener::bind("127.0.0.1:8080")?.incoming() {
//!         let handler = service_fn(async |_request| {
//!             let page = || fibrant::sleep(Duration::from_millis(10)).map(|()| String::from("hi"));
//!             std::io::Result::Ok(Response::new(fibrant::spawn(page).cancel_on_drop().await??))
//!         });
//!         let timer = fibrant::compat::hyper::Timer;
//!         fibrant::spawn_async(http1::Builder::new().timer(timer).serve_connection(stream?, handler));
//!     }
//!     std::io::Result::Ok(())
//! })?;
//! # std::io::Result::Ok(())
//! ```

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hyper::rt::{self, ReadBufCursor};

use super::shared::write_for_streams;
use crate::net::stream::Drain;
use crate::net::{TcpStream, UnixStream};
use crate::reactor::Direction;
use crate::task::spawn_async;
use crate::time::{Sleep, sleep_async};

/// Runs hyper's background work as async tasks, on the processor that polls the connection.
#[derive(Clone, Copy, Debug, Default)]
pub struct Executor;

impl<F: Future<Output: Send + 'static> + Send + 'static> rt::Executor<F> for Executor {
    fn execute(&self, future: F) {
        spawn_async(future);
    }
}

/// Gives hyper's timeouts and keep-alive pings fibrant's timers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timer;

impl rt::Timer for Timer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn rt::Sleep>> {
        Box::pin(sleep_async(duration))
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn rt::Sleep>> {
        // hyper has just read the clock, and for each request, so this does not read it again.
        Box::pin(Sleep::until(deadline.into()))
    }

    fn reset(&self, sleep: &mut Pin<Box<dyn rt::Sleep>>, deadline: Instant) {
        match sleep.as_mut().downcast_mut_pin::<Sleep>() {
            Some(mut ours) => ours.set(Sleep::until(deadline.into())),
            None => *sleep = self.sleep_until(deadline),
        }
    }
}

impl rt::Sleep for Sleep {}

macro_rules! read_for_streams {
    ($($stream:ty),*) => {$(
        impl rt::Read for $stream {
            #[inline]
            fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, mut buf: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
                // SAFETY: the kernel only writes to the buffer, and without `MSG_TRUNC` says how much.
                unsafe {
                    let poll = self.0.poll_call(cx, Direction::Read, |s| s.read_into_uninit(buf.as_mut()));
                    poll.map_ok(|count| buf.advance(count))
                }
            }
        }
    )*};
}

read_for_streams!(TcpStream, UnixStream);
write_for_streams!(
    rt::Write,
    poll_shutdown,
    fn is_write_vectored(&self) -> bool {
        true
    }
);
