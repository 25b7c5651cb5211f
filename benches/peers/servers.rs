//! The echo servers. With `+fan-out` after its kind, one has five children work on each request.

use std::hint::black_box;
use std::io::{ErrorKind, Read, Write};

use mio::{Events, Interest, Poll, Token};

use crate::common::become_server;

const BUFFER: usize = 4096;
const ANY_PORT: &str = "127.0.0.1:0";

pub fn serve(kind: &str) {
    become_server();
    let (kind, children) = kind.strip_suffix("+fan-out").map_or((kind, 0), |kind| (kind, 5));
    match kind {
        "tokio" => serve_tokio(tokio::runtime::Builder::new_multi_thread(), children),
        "tokio-local" => serve_tokio(tokio::runtime::Builder::new_current_thread(), children),
        "may" => serve_may(),
        "mio" => serve_mio(),
        "fibrant" => serve_fibrant(|stream| {
            fibrant::spawn(move || {
                echo(stream, || {
                    let tasks: Vec<_> = (0..children).map(|_| fibrant::spawn(child)).collect();
                    tasks.into_iter().for_each(|task| task.join().unwrap());
                });
            });
        }),
        "fibrant-async" => serve_fibrant(|stream| {
            fibrant::spawn_async(async move {
                let mut buffer = [0; BUFFER];
                while let Ok(count @ 1..) = stream.read_async(&mut buffer).await {
                    let start = |_| fibrant::spawn_async(async { child() });
                    for task in (0..children).map(start).collect::<Vec<_>>() {
                        task.await.unwrap();
                    }
                    stream.write_all_async(&buffer[..count]).await.unwrap();
                }
            });
        }),
        _ => panic!("no server is called {kind}"),
    }
}

/// Some hundreds of nanoseconds of work.
fn child() {
    (0..500).for_each(|step| _ = black_box(step));
}

fn echo(mut stream: impl Read + Write, on_request: impl Fn()) {
    let mut buffer = [0; BUFFER];
    while let Ok(count @ 1..) = stream.read(&mut buffer) {
        on_request();
        stream.write_all(&buffer[..count]).unwrap();
    }
}

fn serve_fibrant(handle: impl Fn(fibrant::net::TcpStream) + Send) {
    fibrant::TaskProcessor::builder().workers(1).build().unwrap().run(move || {
        let listener = fibrant::net::TcpListener::bind(ANY_PORT).unwrap();
        println!("{}", listener.local_addr().unwrap());
        for stream in listener.incoming().map(Result::unwrap) {
            stream.set_nodelay(true).unwrap();
            handle(stream);
        }
    });
}

fn serve_tokio(mut flavour: tokio::runtime::Builder, children: usize) {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let runtime = flavour.worker_threads(1).enable_all().build().unwrap();
    let server = runtime.spawn(async move {
        let listener = tokio::net::TcpListener::bind(ANY_PORT).await.unwrap();
        println!("{}", listener.local_addr().unwrap());
        while let Ok((mut stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            tokio::spawn(async move {
                let mut buffer = [0; BUFFER];
                while let Ok(count @ 1..) = stream.read(&mut buffer).await {
                    let start = |_| tokio::spawn(async { child() });
                    for task in (0..children).map(start).collect::<Vec<_>>() {
                        task.await.unwrap();
                    }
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
        for stream in listener.incoming().map(Result::unwrap) {
            stream.set_nodelay(true).unwrap();
            crate::may_tasks::spawn(|| echo(stream, || ()));
        }
    });
    server.join().unwrap();
}

/// The floor: one read and one write for each small request, and nothing else.
fn serve_mio() {
    const LISTENER: Token = Token(usize::MAX);
    let mut poll = Poll::new().unwrap();
    let mut listener = mio::net::TcpListener::bind(ANY_PORT.parse().unwrap()).unwrap();
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE).unwrap();
    println!("{}", listener.local_addr().unwrap());
    let (mut events, mut streams) = (Events::with_capacity(1024), slab::Slab::new());
    let mut buffer = [0; BUFFER];
    loop {
        poll.poll(&mut events, None).unwrap();
        for event in &events {
            if event.token() == LISTENER {
                while let Ok((mut stream, _)) = listener.accept() {
                    stream.set_nodelay(true).unwrap();
                    let token = Token(streams.vacant_key());
                    poll.registry().register(&mut stream, token, Interest::READABLE).unwrap();
                    streams.insert(stream);
                }
                continue;
            }
            let Some(stream): Option<&mut mio::net::TcpStream> = streams.get_mut(event.token().0)
            else {
                continue;
            };
            let is_open = loop {
                match stream.read(&mut buffer) {
                    // No request is larger than the socket's buffer, so this never has to wait.
                    Ok(count @ 1..) => {
                        stream.write_all(&buffer[..count]).unwrap();
                        if count < BUFFER {
                            break true;
                        }
                    }
                    ended => break ended.is_err_and(|error| error.kind() == ErrorKind::WouldBlock),
                }
            };
            if !is_open {
                streams.remove(event.token().0);
            }
        }
    }
}
