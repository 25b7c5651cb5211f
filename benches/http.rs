//! hyper's hello-world on fibrant and on tokio, under wrk: `cargo bench --features hyper --bench http`.

mod common;

use std::convert::Infallible;
use std::env;
use std::process::Command;

use common::{Round, Server, become_client, become_server, medians};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};

const ROUNDS: usize = 25;
const ANY_PORT: &str = "127.0.0.1:0";

fn main() {
    if let Some(kind) = env::args().find_map(|a| a.strip_prefix("serve=").map(String::from)) {
        become_server();
        return match &*kind {
            "fibrant" => serve_fibrant(),
            "tokio" => serve_tokio(tokio::runtime::Builder::new_multi_thread()),
            _ => serve_tokio(tokio::runtime::Builder::new_current_thread()),
        };
    }
    // `cargo test --all-targets` builds this without optimisation, and times would mean nothing.
    if !env::args().any(|argument| argument == "--bench") {
        return;
    }
    let servers = ["fibrant", "tokio", "tokio-local"].map(Server::start);
    become_client();
    println!("hyper's hello-world, workers: 1. Requests for each second of server CPU.\n");
    println!("| connections |   tokio | fibrant | ratio | target |");
    println!("| ----------: | ------: | ------: | ----: | -----: |");
    for connections in [10, 100] {
        let round = |server| {
            Box::new(move || Server::cost_of(server, || wrk(server, connections))) as Round<'_>
        };
        let rates: Vec<_> =
            medians(ROUNDS, &mut servers.each_ref().map(round)).iter().map(|ns| 1e9 / ns).collect();
        let (ours, tokio) = (rates[0], rates[1].max(rates[2]));
        println!("| {connections:11} | {tokio:7.0} | {ours:7.0} | {:5.2} |      1 |", ours / tokio);
    }
}

/// Loads the server for a second, and counts the requests.
fn wrk(server: &Server, connections: u32) -> usize {
    let arguments = [format!("-c{connections}"), format!("http://{}/", server.address)];
    let output =
        Command::new("wrk").args(["-t1", "-d1s"]).args(arguments).output().expect("needs wrk");
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(!report.contains("errors") && !report.contains("Non-2xx"), "{report}");
    report
        .split(" requests in")
        .next()
        .and_then(|text| text.rsplit(' ').next()?.parse().ok())
        .unwrap()
}

async fn hello(_: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    Ok(Response::new(Full::new(Bytes::from_static(b"Hello, World!"))))
}

fn serve_fibrant() {
    fibrant::TaskProcessor::builder().workers(1).build().unwrap().run(|| {
        let listener = fibrant::net::TcpListener::bind(ANY_PORT).unwrap();
        println!("{}", listener.local_addr().unwrap());
        for stream in listener.incoming() {
            let mut server = http1::Builder::new();
            server.timer(fibrant::compat::hyper::Timer);
            fibrant::spawn_async(server.serve_connection(stream.unwrap(), service_fn(hello)));
        }
    });
}

fn serve_tokio(mut flavour: tokio::runtime::Builder) {
    let runtime = flavour.worker_threads(1).enable_all().build().unwrap();
    let server = runtime.spawn(async {
        let listener = tokio::net::TcpListener::bind(ANY_PORT).await.unwrap();
        println!("{}", listener.local_addr().unwrap());
        while let Ok((stream, _)) = listener.accept().await {
            let mut server = http1::Builder::new();
            server.timer(TokioTimer::new());
            tokio::spawn(server.serve_connection(TokioIo::new(stream), service_fn(hello)));
        }
    });
    runtime.block_on(server).unwrap();
}
