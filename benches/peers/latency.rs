//! Latency at a fixed rate of requests. Each counts from when it was due, so a server that stalls
//! is charged for all that it holds up.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use crate::common::{Server, become_client};
use crate::echo::{connect, saturate};
use crate::harness::Filter;

const CONNECTIONS: usize = 100;
const REQUEST: [u8; 64] = [7; 64];
const ROUNDS: usize = 9;
const LOW_RATE: f64 = 5000.0;
const ROUND: Duration = Duration::from_millis(200);
const QUANTILES: [f64; 3] = [0.5, 0.99, 0.999];

pub fn run(filter: &Filter) {
    if !filter.admits("latency", "latency") {
        return;
    }
    println!("\nlatency, workers: 1. Microseconds: the median, 99th and 99.9th percentile.\n");
    println!("| | requests each second | tokio | fibrant | async | target |");
    println!("| --- | ---: | ---: | ---: | ---: | --- |");
    for (service, suffix) in [("echo", ""), ("fan-out", "+fan-out")] {
        let servers = ["tokio", "tokio-local", "fibrant", "fibrant-async"]
            .map(|kind| Server::start(&format!("{kind}{suffix}")))
            .map(|server| (connect(&server, CONNECTIONS), server));
        become_client();
        let capacity = |(clients, _): &(Vec<_>, _)| {
            let start = Instant::now();
            saturate(clients, REQUEST.len(), 300) as f64 / start.elapsed().as_secs_f64()
        };
        let most = capacity(&servers[0]).max(capacity(&servers[1]));
        for (load, rate) in [("low", LOW_RATE), ("80%", 0.8 * most)] {
            let mut rounds = [const { Vec::new() }; 4];
            for turn in (0..ROUNDS).flat_map(|round| round..round + 4).map(|turn| turn % 4) {
                rounds[turn].push(quantiles(&servers[turn].0, rate));
            }
            let [multi, local, closure, future] = rounds.map(|mut rounds| {
                [0, 1, 2].map(|quantile| {
                    rounds.sort_by(|a, b| a[quantile].total_cmp(&b[quantile]));
                    rounds[ROUNDS / 2][quantile]
                })
            });
            let tokio = [0, 1, 2].map(|quantile| multi[quantile].min(local[quantile]));
            let [tokio, closure, future] =
                [tokio, closure, future].map(|[a, b, c]| format!("{a:.0}, {b:.0}, {c:.0}"));
            println!(
                "| {service}, {load} | {rate:.0} | {tokio} | {closure} | {future} | tokio's |"
            );
        }
    }
}

/// In microseconds. The client spins, so that its own wake-ups are not in the figures.
fn quantiles(connections: &[TcpStream], rate: f64) -> [f64; 3] {
    let (mut poll, mut events) = (Poll::new().unwrap(), Events::with_capacity(CONNECTIONS));
    for (index, connection) in connections.iter().enumerate() {
        connection.set_nonblocking(true).unwrap();
        let source = &mut SourceFd(&connection.as_raw_fd());
        poll.registry().register(source, Token(index), Interest::READABLE).unwrap();
    }
    let total = (rate * ROUND.as_secs_f64()) as usize;
    // For each connection, when its open requests were due, and the bytes of a reply in part.
    let mut open = vec![(VecDeque::new(), 0); connections.len()];
    let (mut latencies, mut sent, mut buffer) = (Vec::with_capacity(total), 0, [0; 16 << 10]);
    let start = Instant::now();
    while latencies.len() < total {
        assert!(start.elapsed() < 100 * ROUND, "the server has stopped answering");
        let due = |request| start + Duration::from_secs_f64(request as f64 / rate);
        let now = Instant::now();
        for request in (sent..total).take(8).take_while(|&request| due(request) <= now) {
            let index = request % connections.len();
            (&connections[index]).write_all(&REQUEST).unwrap();
            open[index].0.push_back(due(request));
            sent += 1;
        }
        poll.poll(&mut events, Some(Duration::ZERO)).unwrap();
        for index in events.iter().map(|event| event.token().0) {
            let (due, bytes) = &mut open[index];
            match (&connections[index]).read(&mut buffer) {
                Ok(count) => *bytes += count,
                Err(error) => assert_eq!(error.kind(), ErrorKind::WouldBlock),
            }
            latencies.extend(due.drain(..*bytes / REQUEST.len()).map(|due| due.elapsed()));
            *bytes %= REQUEST.len();
        }
    }
    connections.iter().for_each(|connection| connection.set_nonblocking(false).unwrap());
    latencies.sort();
    QUANTILES.map(|quantile| latencies[(total as f64 * quantile) as usize].as_secs_f64() * 1e6)
}
