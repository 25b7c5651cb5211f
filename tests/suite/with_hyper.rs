//! The `hyper` feature. axum, tonic and outside clients are in `tests/ecosystem`.

use std::io::{Read, Write};
use std::net::SocketAddr;

use fibrant::compat::hyper::{Executor, Timer};
use fibrant::net::TcpStream;
use fibrant::{block_on, spawn_async};
use hyper::{Request, Response, client, server, service::service_fn};

use crate::examples::Server;
use crate::support::*;

/// The status of each of `paths`, all asked at once over one HTTP/2 connection.
fn get_all(address: SocketAddr, paths: &[&str]) -> Vec<u16> {
    let stream = TcpStream::connect(address).unwrap();
    let (mut sender, connection) =
        block_on(client::conn::http2::handshake(Executor, stream)).unwrap();
    spawn_async(connection);
    let get = |path| {
        sender.send_request(Request::get(format!("http://test{path}")).body(String::new()).unwrap())
    };
    let responses = block_on(futures::future::try_join_all(paths.iter().map(get))).unwrap();
    responses.iter().map(|response| response.status().as_u16()).collect()
}

#[test]
fn the_example_has_a_deadline_and_stops_gracefully() {
    limited(|| {
        let mut server = Server::start("http_service", &[]);
        assert_eq!(
            get_all(server.address, &["/work/1", "/work/100000", "/nowhere"]),
            [200, 504, 404]
        );
        let visits = || {
            let mut stream = server.connect();
            stream.write_all(b"GET /visits HTTP/1.0\r\n\r\n").unwrap();
            std::io::read_to_string(stream).unwrap().lines().last().unwrap().parse::<u32>().unwrap()
        };
        let (mut busy, mut idle, mut last) = (server.connect(), server.connect(), visits());
        busy.write_all(b"GET /work/100000 HTTP/1.1\r\nhost: test\r\n\r\n").unwrap();
        // Each look is a visit too, so the request has begun when the count jumps.
        until(|| std::mem::replace(&mut last, visits()) + 2 == last);
        server.signal(libc::SIGTERM);
        assert_eq!(idle.read(&mut [0]).unwrap(), 0);
        assert!(std::io::read_to_string(busy).unwrap().starts_with("HTTP/1.1 504"));
        assert!(server.process.wait().unwrap().success());
    });
}

#[test]
fn hypers_timeouts_run_on_our_timers() {
    on(1, || {
        let (mut client, stream) = crate::tcp::pair();
        client.write_all(b"GET / HTTP/1.1\r\nhost: never fini").unwrap();
        let service = service_fn(async |_| std::io::Result::Ok(Response::new(String::new())));
        let mut server = server::conn::http1::Builder::new();
        server.timer(Timer).header_read_timeout(ms(5));
        assert!(block_on(server.serve_connection(stream, service)).unwrap_err().is_timeout());
    });
}

/// Serves one HTTP/1 request with a body of `len` bytes, and gives the response.
fn post<F: Future<Output = String> + Send + 'static>(
    len: usize,
    handler: impl Fn(Request<hyper::body::Incoming>) -> F + Copy + Send + Sync + 'static,
) -> String {
    let (mut client, stream) = crate::tcp::pair();
    let service = service_fn(move |request| async move {
        std::io::Result::Ok(Response::new(handler(request).await))
    });
    spawn_async(server::conn::http1::Builder::new().serve_connection(stream, service));
    let head = format!("POST / HTTP/1.1\r\nconnection: close\r\ncontent-length: {len}\r\n\r\n");
    client.write_all((head + &"x".repeat(len)).as_bytes()).unwrap();
    std::io::read_to_string(client).unwrap_or_default()
}

#[test]
fn a_handler_that_waits_in_the_connections_poll_panics_and_one_in_a_task_reads_any_body() {
    fn length(request: Request<hyper::body::Incoming>) -> String {
        let body = fibrant::wait(http_body_util::BodyExt::collect(request.into_body()));
        body.unwrap().unwrap().to_bytes().len().to_string()
    }
    on(1, || {
        assert_eq!(post(20_000, async |request| length(request)), "");
        let in_task =
            async |request| fibrant::spawn(|| length(request)).cancel_on_drop().await.unwrap();
        assert!(post(200_000, in_task).ends_with("200000"));
    });
}

#[test]
fn a_timeout_around_a_handlers_task_fires_and_cancels_it() {
    on(1, || {
        let response = post(0, async |_| {
            let handler = fibrant::spawn(|| fibrant::sleep(FOREVER)).cancel_on_drop();
            let token = handler.cancel_token();
            fibrant::timeout_async(ms(1), handler).await.unwrap_err();
            format!("{:?}", token.reason())
        });
        assert!(response.ends_with("Some(OwnerGone)"), "{response}");
    });
}
