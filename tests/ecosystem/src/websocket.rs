//! tungstenite, at both ends of fibrant's `TcpStream`.

use std::net::SocketAddr;
use std::sync::Arc;

use fibrant::WaitError;
use fibrant::net::TcpStream;
use fibrant::sync::Barrier;
use tungstenite::{Error, Message, WebSocket};

use crate::support::*;

/// Starts a server that sends a message back once `parties` connections have one.
fn start(parties: usize) -> SocketAddr {
    let barrier = Arc::new(Barrier::new(parties));
    serve(move |stream| {
        let barrier = Arc::clone(&barrier);
        fibrant::spawn(move || {
            let mut socket = tungstenite::accept(stream).unwrap();
            let message = socket.read().unwrap();
            barrier.wait().unwrap();
            socket.send(message).unwrap();
        })
    })
}

fn connect(server: SocketAddr) -> WebSocket<TcpStream> {
    tungstenite::client(format!("ws://{server}"), TcpStream::connect(server).unwrap()).unwrap().0
}

fn echoes(mut socket: WebSocket<TcpStream>, index: usize) -> bool {
    let message = Message::text(index.to_string().repeat(100_000));
    socket.send(message.clone()).unwrap();
    socket.read().unwrap() == message
}

#[test]
fn many_sockets_wait_at_once_on_both_sides() {
    on_one_worker(|| {
        let server = start(MANY);
        assert_eq!(at_once(|index| echoes(connect(server), index), || ()), [true; MANY]);
    });
}

#[test]
fn a_deadline_ends_a_read_and_the_socket_still_works() {
    on_one_worker(|| {
        let mut socket = connect(start(1));
        let Err(Error::Io(error)) = under_deadline(|| socket.read()) else {
            panic!("no I/O error")
        };
        assert_eq!(WaitError::from_io(&error), Some(WaitError::TimedOut));
        assert!(echoes(socket, 7));
    });
}
