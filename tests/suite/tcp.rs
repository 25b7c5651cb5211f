//! TCP, and through it the reactor.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use fibrant::net::{Shutdown, TcpListener, TcpStream};
use fibrant::{WaitError, block_on, scope, sleep, spawn, spawn_async, task, with_timeout};

use crate::support::*;

pub fn listener() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

pub fn pair() -> (TcpStream, TcpStream) {
    let listener = listener();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (client, listener.accept().unwrap().0)
}

pub fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

fn read_byte(mut stream: &TcpStream) -> u8 {
    let mut buffer = [0; 8];
    assert_eq!(stream.read(&mut buffer).unwrap(), 1);
    buffer[0]
}

#[test]
fn an_echo_server_returns_every_byte_to_many_clients() {
    on(2, || {
        let listener = listener();
        let address = listener.local_addr().unwrap();
        spawn(move || {
            for stream in listener.incoming().flatten() {
                spawn(move || io::copy(&mut &stream, &mut &stream));
            }
        });
        let client = |len: usize| {
            let (stream, sent, mut received) =
                (TcpStream::connect(address)?, noise(len), Vec::new());
            scope(|s| {
                s.spawn(|| {
                    (&stream).write_all(&sent).and_then(|()| stream.shutdown(Shutdown::Write))
                });
                (&stream).read_to_end(&mut received)
            })?;
            assert!(received == sent);
            io::Result::Ok(())
        };
        task::parallel_map((0..50).map(|n| n * n * 100).chain([16 << 20]), 51, client).unwrap();
    });
}

#[test]
fn data_and_fin_that_arrive_together_are_both_read() {
    on(1, || {
        for reader_is_waiting in [false, true] {
            let (mut client, mut server) = pair();
            let reader = spawn(move || [(); 2].map(|()| server.read(&mut [0; 100]).unwrap()));
            if reader_is_waiting {
                settle();
            }
            client.write_all(b"last").unwrap();
            client.shutdown(Shutdown::Write).unwrap();
            assert_eq!(reader.join().unwrap(), [4, 0]);
        }
    });
}

#[test]
fn data_behind_an_urgent_byte_is_read() {
    on(1, || {
        let (mut client, mut server) = pair();
        let reader = spawn(move || {
            let mut text = [0; 100];
            let first = server.read(&mut text).unwrap();
            server.read_exact(&mut text[first..4]).map(|()| text[..4].to_vec())
        });
        settle();
        client.set_nodelay(true).unwrap();
        client.write_all(b"ab").unwrap();
        socket2::SockRef::from(&client).send_out_of_band(b"!").unwrap();
        client.write_all(b"cd").unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), b"abcd");
    });
}

#[test]
fn one_processor_reads_a_socket_while_another_writes_it() {
    limited(|| {
        let ((client, server), sent) = (pair(), Arc::new(noise(16 << 20)));
        let (reading, writing, client) = (processor(1), processor(1), Arc::new(client));
        let (socket, data) = (Arc::clone(&client), Arc::clone(&sent));
        let writer = writing.spawn(move || (&*socket).write_all(&data));
        let mut received = vec![0; sent.len()];
        let reader = reading.spawn(move || (&*client).read_exact(&mut received).map(|()| received));
        io::copy(&mut (&server).take(sent.len() as u64), &mut &server).unwrap();
        writer.join().unwrap().unwrap();
        assert!(reader.join().unwrap().unwrap() == *sent);
    });
}

#[test]
fn several_callers_accept_on_one_listener() {
    on(3, || {
        let listener = listener();
        scope(|s| {
            let tasks = [(); 6].map(|()| s.spawn(|| listener.accept()));
            thread::scope(|threads| {
                let plain = threads.spawn(|| listener.accept());
                sleep(ms(5)).unwrap();
                let _clients =
                    [(); 7].map(|()| TcpStream::connect(listener.local_addr().unwrap()).unwrap());
                assert!(tasks.into_iter().all(|task| task.join().unwrap().is_ok()));
                plain.join().unwrap().unwrap();
            });
        });
    });
}

#[test]
fn a_socket_moves_between_processors_and_threads_and_outlives_them() {
    limited(|| {
        let first = processor(1);
        let (client, server) = first.run(pair);
        let send_soon = |byte| {
            let mut client = client.try_clone().unwrap();
            thread::spawn(move || (thread::sleep(ms(5)), client.write_all(&[byte])));
        };
        send_soon(1);
        assert_eq!(first.run(|| read_byte(&server)), 1);
        // Its first worker is now blocked, and must not be needed.
        let (release, held) = std::sync::mpsc::channel::<()>();
        first.spawn(move || held.recv());
        send_soon(2);
        assert_eq!(processor(1).run(|| read_byte(&server)), 2);
        send_soon(3);
        assert_eq!(read_byte(&server), 3);
        drop(release);

        let (wakes, mut buffer) = (Count::default(), [0; 8]);
        let mut read = Box::pin(server.read_async(&mut buffer));
        assert!(first.run(|| wakes.poll(read.as_mut())).is_pending());
        drop(first);
        assert_eq!(wakes.get(), 1);
        send_soon(4);
        assert_eq!(block_on(read).unwrap(), 1);
    });
}

#[test]
fn a_reused_descriptor_number_gets_none_of_the_old_sockets_events() {
    alone(|| {
        on(1, || {
            for _ in 0..50 {
                let (listener, (old_peer, old)) = (listener(), pair());
                let mut new_peer = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
                let quiet = |mut stream: &TcpStream| {
                    with_timeout(ms(1), || stream.read(&mut [0])).unwrap_err().kind()
                };
                assert_eq!(quiet(&old), ErrorKind::TimedOut);
                // The duplicate would keep a registration alive that was not removed.
                let (number, _duplicate) = (old.as_raw_fd(), old.try_clone().unwrap());
                old_peer.shutdown(Shutdown::Both).unwrap();
                drop(old);
                let (new, _) = listener.accept().unwrap();
                assert_eq!((new.as_raw_fd(), quiet(&new)), (number, ErrorKind::TimedOut));
                new_peer.write_all(&[9]).unwrap();
                assert_eq!(read_byte(&new), 9);
            }
        });
    });
}

#[test]
fn readiness_that_races_the_wait_is_never_lost() {
    limited(|| {
        let ((client, server), (one, other)) = (pair(), (processor(1), processor(1)));
        let server = Arc::new(server);
        // Its idle worker delivers edges at once, while the reader is between its steps.
        let mut bystander = Box::pin(server.readable_async());
        assert!(other.run(|| Count::default().poll(bystander.as_mut())).is_pending());
        let shared = Arc::clone(&server);
        one.spawn(move || io::copy(&mut &*shared, &mut &*shared));
        let mut client = client.into_std().unwrap();
        for round in 0..10_000u32 {
            client.write_all(&round.to_le_bytes()).unwrap();
            let mut reply = [0; 4];
            client.read_exact(&mut reply).unwrap();
            assert_eq!(u32::from_le_bytes(reply), round);
        }
    });
}

#[test]
fn a_port_can_be_bound_again_at_once() {
    // Alone, since another test's child process would hold the listener between fork and exec.
    alone(|| {
        on(1, || {
            let first = listener();
            let address = first.local_addr().unwrap();
            assert_eq!(TcpListener::bind(address).unwrap_err().kind(), ErrorKind::AddrInUse);
            with_timeout(ms(1), || first.accept()).unwrap_err();
            let client = TcpStream::connect(address).unwrap();
            drop((first.accept(), client, first));
            TcpListener::bind(address).unwrap();
        });
    });
}

#[test]
fn calls_that_retry_end_at_once_when_they_are_cancelled() {
    on(1, || {
        let calls: [fn(&TcpStream) -> io::Result<()>; 4] = [
            |mut stream| stream.read_exact(&mut [0; 10]),
            |mut stream| stream.write_all(&vec![0; 64 << 20]),
            |mut stream| io::copy(&mut stream, &mut io::sink()).map(drop),
            |_| listener().incoming().try_for_each(|stream| stream.map(drop)),
        ];
        for call in calls {
            let (_client, server) = pair();
            let task = spawn(move || call(&server));
            sleep(ms(5)).unwrap();
            task.cancel();
            let error = task.join().unwrap().unwrap_err();
            assert_eq!(
                (error.kind(), WaitError::from_io(&error)),
                (ErrorKind::Other, Some(WaitError::Cancelled))
            );
        }
    });
}

#[test]
fn a_waiting_read_gets_what_came_in_time_although_the_reactor_has_not_run() {
    on(1, || {
        let (mut client, server) = pair();
        let reader = spawn(move || (&server).read(&mut [0]).unwrap());
        settle();
        client.write_all(&[1]).unwrap();
        reader.cancel();
        assert_eq!(reader.join().unwrap(), 1);
    });
}

#[test]
fn an_async_task_holds_no_stack_between_frames() {
    on(1, || {
        let ((mut client, mut server), handling) = (pair(), Count::default());
        let entered = handling.clone();
        let task = spawn_async(async move {
            loop {
                server.readable_async().await.unwrap();
                entered.bump();
                let (mut length, mut frame) = ([0], [0; 255]);
                fibrant::allow_waits(|| {
                    server.read_exact(&mut length).unwrap();
                    server.read_exact(&mut frame[..length[0].into()]).unwrap();
                    server.write_all(&length).unwrap();
                });
            }
        });
        for frames in 1..=5 {
            client.write_all(b"\x03abc").unwrap();
            assert_eq!(read_byte(&client), 3);
            settle();
            assert_eq!(handling.get(), frames);
        }
        // In a blocking-looking read it would have panicked instead of being dropped.
        task.cancel();
        assert!(task.join().map(|_: ()| ()).unwrap_err().is_cancelled());
    });
}

#[test]
fn incoming_backs_off_when_descriptors_run_out_and_then_serves_the_queue() {
    let stderr = alone(|| {
        on(1, || {
            let listener = listener();
            let clients =
                [(); 5].map(|()| TcpStream::connect(listener.local_addr().unwrap()).unwrap());
            limit_resource(libc::RLIMIT_NOFILE as _, 64);
            let hoard: Vec<_> = std::iter::from_fn(|| clients[0].try_clone().ok()).collect();
            assert_eq!(listener.accept().unwrap_err().raw_os_error(), Some(libc::EMFILE));
            let server = spawn(move || listener.incoming().take(5).collect::<io::Result<Vec<_>>>());
            sleep(ms(20)).unwrap();
            assert!(!server.is_finished());
            drop(hoard);
            assert_eq!(server.join().unwrap().unwrap().len(), 5);
        });
    });
    assert_eq!(stderr.matches("has to pause accepting").count(), 1, "{stderr}");
}

#[test]
fn a_reset_is_an_error_and_never_a_sigpipe() {
    alone(|| {
        // SAFETY: restores the default, by which the signal would end this process.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        on(1, || {
            let (client, mut server) = pair();
            client.set_linger(Some(Duration::ZERO)).unwrap();
            spawn(move || drop(client));
            assert_eq!(server.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
            assert_eq!(server.write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);
            assert_eq!(
                server.write_vectored(&[IoSlice::new(b"x")]).unwrap_err().kind(),
                ErrorKind::BrokenPipe
            );

            let (client, mut server) = pair();
            spawn(move || drop(client));
            server.write_all(&vec![0; 64 << 20]).unwrap_err();
        });
    });
}

#[test]
fn the_next_address_is_tried_when_one_refuses() {
    on(1, || {
        let open = listener();
        // Bound and not listening, so that it refuses and no other test can take its port.
        let closed =
            socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
        closed.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
        let addresses =
            [closed.local_addr().unwrap().as_socket().unwrap(), open.local_addr().unwrap()];
        assert_eq!(
            TcpStream::connect(addresses[0]).unwrap_err().kind(),
            ErrorKind::ConnectionRefused
        );
        assert_eq!(TcpStream::connect(&addresses[..]).unwrap().peer_addr().unwrap(), addresses[1]);
        assert_eq!(
            TcpStream::connect(&addresses[..0]).unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
        TcpStream::connect(("localhost", addresses[1].port())).unwrap();
    });
}

#[test]
fn the_twins_work_under_a_foreign_executor() {
    limited(|| {
        futures::executor::block_on(async {
            let listener = TcpListener::bind_async("localhost:0").await.unwrap();
            let connecting = TcpStream::connect_async(listener.local_addr().unwrap());
            let (client, (server, _)) =
                futures::try_join!(connecting, listener.accept_async()).unwrap();
            let (sent, mut received) = (noise(8 << 20), vec![0; 8 << 20]);
            futures::try_join!(
                client.write_all_async(&sent),
                server.read_exact_async(&mut received)
            )
            .unwrap();
            assert!(sent == received);
        });
    });
}
