//! The `tokio` feature.

use std::io::{BufRead, ErrorKind, Read, Write};
use std::sync::Arc;

use fibrant::WaitError::{Cancelled, TimedOut};
use fibrant::compat::tokio::Blocking;
use fibrant::net::UnixStream;
use fibrant::{TaskProcessor, block_on, spawn, spawn_async, task, wait, with_timeout, yield_now};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;
use crate::tcp::{noise, pair};

fn build_poll_and_drop() {
    for _ in 0..20 {
        let (short, mut long) = (tokio::time::sleep(ms(1)), Box::pin(tokio::time::sleep(LIMIT)));
        yield_now();
        assert!(Count::default().poll(long.as_mut()).is_pending());
        assert_eq!(wait(short), Ok(()));
        assert_eq!(wait(tokio::spawn(async { 5 })).unwrap().unwrap(), 5);
    }
}

#[test]
fn tasks_of_every_kind_interleave_building_polling_and_dropping_tokios_futures() {
    on(1, || {
        let tasks = [
            spawn(build_poll_and_drop),
            spawn(build_poll_and_drop),
            spawn_async(async { fibrant::allow_waits(build_poll_and_drop) }),
            fibrant::spawn_blocking(build_poll_and_drop),
        ];
        task::join_all(tasks).into_iter().for_each(Result::unwrap);
    });
}

#[test]
fn a_plain_thread_can_wait_for_one() {
    limited(|| {
        block_on(async { tokio::time::sleep(ms(1)).await });
        assert!(tokio::runtime::Handle::try_current().is_err());
    });
}

#[test]
fn they_obey_deadlines_and_cancellation() {
    on(1, || {
        let listener = wait(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap().unwrap();
        assert_eq!(with_timeout(ms(2), || wait(listener.accept())).err(), Some(TimedOut));
        let task = spawn(move || wait(listener.accept()).err());
        settle();
        task.cancel();
        assert_eq!(task.join().unwrap(), Some(Cancelled));
    });
}

#[test]
fn the_users_own_runtime_is_used() {
    limited(|| {
        let own = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("mine")
            .build()
            .unwrap();
        let processor =
            TaskProcessor::builder().workers(1).tokio_handle(own.handle().clone()).build().unwrap();
        let runs_on =
            || block_on(tokio::spawn(async { std::thread::current().name().map(String::from) }));
        for task in [processor.spawn(runs_on), processor.spawn_blocking(runs_on)] {
            assert_eq!(task.join().unwrap().unwrap().unwrap(), "mine");
        }
    });
}

#[test]
fn a_tokio_program_shares_a_lock_with_tasks_and_awaits_them() {
    limited(|| {
        let count = Arc::new(fibrant::sync::Mutex::new(0));
        let shared = Arc::clone(&count);
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let task = spawn(move || (0..1000).for_each(|_| *shared.lock() += 1));
            for _ in 0..1000 {
                *count.lock_async().await += 1;
            }
            task.await.unwrap();
        });
        assert_eq!(*count.lock(), 2000);
    });
}

#[test]
fn streams_and_pipes_have_tokios_traits() {
    async fn carry(mut from: impl AsyncReadExt + Unpin, mut to: impl AsyncWriteExt + Unpin) {
        let (sent, mut received) = (noise(6 << 20), Vec::new());
        let write = async {
            to.write_all(&sent).await?;
            to.shutdown().await.map(|()| drop(to))
        };
        tokio::try_join!(write, from.read_to_end(&mut received)).unwrap();
        assert!(received == sent);
    }
    on(1, || {
        let (tcp, unix, pipe) = (pair(), UnixStream::pair().unwrap(), fibrant::io::pipe().unwrap());
        block_on(carry(tcp.0, tcp.1));
        spawn_async(carry(unix.0, unix.1)).join().unwrap();
        block_on(tokio::spawn(carry(pipe.0, pipe.1))).unwrap();
    });
}

#[test]
fn an_async_reader_and_writer_get_stds_traits() {
    on(1, || {
        let (near, far) = tokio::io::duplex(8);
        let (mut reader, mut writer) = (Blocking(tokio::io::BufReader::new(near)), Blocking(far));
        assert_eq!(
            with_timeout(ms(1), || reader.read(&mut [0])).unwrap_err().kind(),
            ErrorKind::TimedOut
        );
        spawn(move || {
            writer.write_all(b"a first line\nand a second").and_then(|()| writer.close())
        });
        assert_eq!(
            reader.lines().map(Result::unwrap).collect::<Vec<_>>(),
            ["a first line", "and a second"]
        );
    });
}

#[test]
fn a_task_that_would_switch_inside_tokios_block_on_panics_and_its_neighbours_do_not() {
    on(1, || {
        let flavours = [
            tokio::runtime::Builder::new_current_thread,
            tokio::runtime::Builder::new_multi_thread,
        ];
        let waits: [fn(); 4] = [
            yield_now,
            || _ = fibrant::sleep(ms(1)),
            || _ = spawn(|| ()).join(),
            || fibrant::scope(|s| drop(s.spawn(yield_now))),
        ];
        for runtime in flavours.map(|flavour| flavour().build().unwrap()) {
            for wait in waits {
                let message = panic_message(|| runtime.block_on(async { wait() }));
                assert!(message.contains("tokio's `block_on`"), "{message}");
                wait();
            }
            assert_eq!(runtime.block_on(async { 7 }), 7);
        }
    });
}
