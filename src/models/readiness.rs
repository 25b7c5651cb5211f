//! An edge against an attempt that is about to wait.

use std::io;
use std::sync::Arc;

use loom::future::block_on;
use loom::sync::Mutex;

use super::{check_on, thread};
use crate::io::Done;
use crate::io::readiness::{Operation, Readiness};
use crate::reactor::{Direction, Edge, Source};
use crate::wait::{Limit, block};

#[test]
fn no_edge_is_lost_after_would_block_or_a_short_read() {
    check_on(1, |processor| {
        // The socket's buffer, under the kernel's lock.
        let (readiness, buffer) = (Readiness::new(0), Arc::new(Mutex::new(0)));
        let (source, arrivals) = (Arc::clone(&readiness), Arc::clone(&buffer));
        let reader = processor.spawn(move || {
            let attempt = |_| match std::mem::take(&mut *buffer.lock().unwrap()) {
                0 => Err(io::ErrorKind::WouldBlock.into()),
                value => Ok(Done { value, drained: true }),
            };
            let (direction, mut total) = (Direction::Read, 0);
            while total < 2 {
                let read = Operation {
                    readiness: &readiness,
                    direction,
                    attempt,
                    last_attempt: true,
                    woken: false,
                };
                total += block(read, Limit::AMBIENT).unwrap().unwrap();
            }
        });
        loom::explore();
        let kernel = thread(move || {
            for _ in 0..2 {
                *arrivals.lock().unwrap() += 1;
                source.on_edge(Edge { ready: [true, false], irregular: false });
            }
        });
        kernel.join().unwrap();
        block_on(reader).unwrap();
    });
}
