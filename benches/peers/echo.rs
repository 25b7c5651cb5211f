//! A server's CPU time for each request. Each server is a process of its own, on one core, and the
//! client is on another.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use crate::common::{Round, Server, become_client, medians};
use crate::harness::Filter;

const SERVERS: [&str; 6] = ["tokio", "tokio-local", "may", "mio", "fibrant", "fibrant-async"];

/// Sends requests, and says how many.
type Load = fn(&[TcpStream]) -> usize;

/// Each with its connections and rounds. Many short rounds, since the servers differ by less than
/// the machine drifts in a second.
const LOADS: [(&str, usize, usize, Load); 5] = [
    ("saturated", 100, 41, |clients| saturate(clients, 64, 100)),
    ("1,000 each second", 100, 41, trickle),
    ("1 connection", 1, 21, |clients| saturate(clients, 64, 1000)),
    ("9,000 connections", 9000, 5, |clients| saturate(clients, 64, 3)),
    ("64 KiB requests", 100, 21, |clients| saturate(clients, 64 << 10, 5)),
];

pub fn run(filter: &Filter) {
    let loads: Vec<_> = LOADS.into_iter().filter(|load| filter.admits("echo", load.0)).collect();
    if loads.is_empty() {
        return;
    }
    println!("\necho, workers: 1. Server CPU nanoseconds for each request.\n");
    println!(
        "|                   |  tokio |    may | bare mio | fibrant | ratio |  async | ratio | target |"
    );
    println!(
        "| ----------------- | -----: | -----: | -------: | ------: | ----: | -----: | ----: | -----: |"
    );
    raise_descriptor_limit();
    let servers = SERVERS.map(Server::start);
    become_client();
    for (name, connections, rounds, load) in loads {
        let mut contenders = servers.each_ref().map(|server| -> Round<'_> {
            // Six times the most would be more descriptors than a process may have.
            let kept = (connections <= 100).then(|| connect(server, connections));
            Box::new(move || match &kept {
                Some(clients) => server.cost_of(|| load(clients)),
                None => {
                    let clients = connect(server, connections);
                    server.cost_of(|| load(&clients))
                }
            })
        });
        let [multi, local, may, mio, closure, future] = medians(rounds, &mut contenders)[..] else {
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

fn raise_descriptor_limit() {
    let mut limits = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a pointer to a local.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limits);
        libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limits.rlim_max, ..limits });
    }
}

/// Each has had a request answered.
pub fn connect(server: &Server, count: usize) -> Vec<TcpStream> {
    let connect = |_| {
        let client = TcpStream::connect(server.address).unwrap();
        client.set_nodelay(true).unwrap();
        // Or the ports would run out.
        socket2::SockRef::from(&client).set_linger(Some(Duration::ZERO)).unwrap();
        saturate(std::slice::from_ref(&client), 64, 1);
        client
    };
    (0..count).map(connect).collect()
}

/// Keeps a request of `size` bytes in flight on every connection.
pub fn saturate(connections: &[TcpStream], size: usize, laps: usize) -> usize {
    let (request, mut reply) = (vec![7; size], vec![0; size]);
    connections.iter().for_each(|mut connection| connection.write_all(&request).unwrap());
    for lap in 1..=laps {
        for mut connection in connections {
            connection.read_exact(&mut reply).unwrap();
            assert_eq!(reply, request);
            if lap < laps {
                connection.write_all(&request).unwrap();
            }
        }
    }
    laps * connections.len()
}

fn trickle(connections: &[TcpStream]) -> usize {
    let start = Instant::now();
    for (sent, connection) in (0..).zip(connections.chunks(1)) {
        thread::sleep(Duration::from_millis(sent).saturating_sub(start.elapsed()));
        saturate(connection, 64, 1);
    }
    connections.len()
}
