//! A server's CPU time for each 64-byte request. Each server is a process of its own, on one core,
//! and the client is on another.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use mio::{Events, Interest, Poll, Token};

use crate::common::{Round, Server, become_client, become_server, medians};
use crate::harness::Filter;

const SERVERS: [&str; 6] = ["tokio", "tokio-local", "may", "mio", "fibrant", "fibrant-async"];
/// Many short ones, since the servers differ by less than the machine drifts in a second.
const ROUNDS: usize = 41;
const CONNECTIONS: usize = 100;
const REQUEST: [u8; 64] = [7; 64];
const BUFFER: usize = 4096;
const ANY_PORT: &str = "127.0.0.1:0";

/// Sends requests, and says how many.
type Load = fn(&[TcpStream]) -> usize;

pub fn run(filter: &Filter) {
    if !filter.admits("echo", "echo") {
        return;
    }
    let servers = SERVERS.map(Server::start).map(|server| {
        ([(); CONNECTIONS].map(|()| TcpStream::connect(server.address).unwrap()), server)
    });
    become_client();
    println!("\necho, workers: 1. Server CPU nanoseconds for each request.\n");
    println!(
        "|                   |  tokio |    may | bare mio | fibrant | ratio |  async | ratio | target |"
    );
    println!(
        "| ----------------- | -----: | -----: | -------: | ------: | ----: | -----: | ----: | -----: |"
    );
    let loads: [(_, Load); 2] = [("saturated", saturate), ("1,000 each second", trickle)];
    for (name, load) in loads {
        let mut rounds = servers.each_ref().map(|(clients, server)| {
            Box::new(move || server.cost_of(|| load(clients))) as Round<'_>
        });
        let [multi, local, may, mio, closure, future] = medians(ROUNDS, &mut rounds)[..] else {
            unreachable!()
        };
        let tokio = multi.min(local);
        print!(
            "| {name:17} | {tokio:6.0} | {may:6.0} | {mio:8.0} | {closure:7.0} | {:5.2} |",
            tokio / closure
        );
        println!(" {future:6.0} | {:5.2} |      1 |", tokio / future);
    }
}

/// Keeps a request in flight on every connection.
fn saturate(connections: &[TcpStream]) -> usize {
    const LAPS: usize = 100;
    connections.iter().for_each(send);
    for lap in 1..=LAPS {
        for connection in connections {
            receive(connection);
            if lap < LAPS {
                send(connection);
            }
        }
    }
    LAPS * connections.len()
}

fn trickle(connections: &[TcpStream]) -> usize {
    const REQUESTS: usize = 100;
    let start = Instant::now();
    for (sent, connection) in (0..).zip(connections.iter().cycle().take(REQUESTS)) {
        thread::sleep(Duration::from_millis(sent).saturating_sub(start.elapsed()));
        send(connection);
        receive(connection);
    }
    REQUESTS
}

fn send(mut connection: &TcpStream) {
    connection.write_all(&REQUEST).unwrap();
}

fn receive(mut connection: &TcpStream) {
    let mut reply = [0; REQUEST.len()];
    connection.read_exact(&mut reply).unwrap();
    assert_eq!(reply, REQUEST);
}

pub fn serve(kind: &str) {
    become_server();
    let fibrant = || fibrant::TaskProcessor::builder().workers(1).build().unwrap();
    match kind {
        "tokio" => serve_tokio(tokio::runtime::Builder::new_multi_thread()),
        "tokio-local" => serve_tokio(tokio::runtime::Builder::new_current_thread()),
        "may" => serve_may(),
        "mio" => serve_mio(),
        "fibrant" => {
            fibrant().run(|| serve_fibrant(|stream| drop(fibrant::spawn(|| echo(stream)))))
        }
        "fibrant-async" => {
            fibrant()
                .run(|| serve_fibrant(|stream| drop(fibrant::spawn_async(echo_async(stream)))));
        }
        _ => panic!("no server is called {kind}"),
    }
}

fn echo(mut stream: impl Read + Write) {
    let mut buffer = [0; BUFFER];
    while let Ok(count @ 1..) = stream.read(&mut buffer) {
        stream.write_all(&buffer[..count]).unwrap();
    }
}

async fn echo_async(stream: fibrant::net::TcpStream) {
    let mut buffer = [0; BUFFER];
    while let Ok(count @ 1..) = stream.read_async(&mut buffer).await {
        stream.write_all_async(&buffer[..count]).await.unwrap();
    }
}

fn serve_fibrant(handle: fn(fibrant::net::TcpStream)) {
    let listener = fibrant::net::TcpListener::bind(ANY_PORT).unwrap();
    println!("{}", listener.local_addr().unwrap());
    listener.incoming().map(Result::unwrap).for_each(handle);
}

fn serve_tokio(mut flavour: tokio::runtime::Builder) {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let runtime = flavour.worker_threads(1).enable_all().build().unwrap();
    let server = runtime.spawn(async {
        let listener = tokio::net::TcpListener::bind(ANY_PORT).await.unwrap();
        println!("{}", listener.local_addr().unwrap());
        while let Ok((mut stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut buffer = [0; BUFFER];
                while let Ok(count @ 1..) = stream.read(&mut buffer).await {
                    stream.write_all(&buffer[..count]).await.unwrap();
                }
            });
        }
    });
    runtime.block_on(server).unwrap();
}

fn serve_may() {
    may::config().set_workers(1);
    let server = crate::may_tasks::spawn(|| {
        let listener = may::net::TcpListener::bind(ANY_PORT).unwrap();
        println!("{}", listener.local_addr().unwrap());
        for stream in listener.incoming() {
            crate::may_tasks::spawn(|| echo(stream.unwrap()));
        }
    });
    server.join().unwrap();
}

/// The floor: one read and one write for each event, and nothing else.
fn serve_mio() {
    const LISTENER: Token = Token(usize::MAX);
    let mut poll = Poll::new().unwrap();
    let mut listener = mio::net::TcpListener::bind(ANY_PORT.parse().unwrap()).unwrap();
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE).unwrap();
    println!("{}", listener.local_addr().unwrap());
    let (mut events, mut streams) = (Events::with_capacity(1024), Vec::new());
    let mut buffer = [0; BUFFER];
    loop {
        poll.poll(&mut events, None).unwrap();
        for event in &events {
            if event.token() == LISTENER {
                while let Ok((mut stream, _)) = listener.accept() {
                    let token = Token(streams.len());
                    poll.registry().register(&mut stream, token, Interest::READABLE).unwrap();
                    streams.push(stream);
                }
                continue;
            }
            let stream: &mut mio::net::TcpStream = &mut streams[event.token().0];
            match stream.read(&mut buffer) {
                Ok(count) => stream.write_all(&buffer[..count]).unwrap(),
                Err(error) => assert_eq!(error.kind(), ErrorKind::WouldBlock),
            }
        }
    }
}
