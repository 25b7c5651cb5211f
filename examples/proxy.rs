//! A TCP proxy:
//! `cargo run --release --example proxy LISTEN UPSTREAM [MAX_CONNECTIONS [IDLE_SECONDS]]`.
//!
//! It passes half-closes on, drops idle connections, and lets clients over its limit wait in the
//! listener's queue. On SIGTERM or Ctrl-C it stops accepting and lets the open connections finish;
//! a second signal cuts that short.

use std::error::Error;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use std::{env, io, iter};

use fibrant::net::{SocketAddr, TcpListener, TcpStream, lookup_host};
use fibrant::signal::{self, SIGINT, SIGTERM};
use fibrant::sync::Semaphore;
use fibrant::task::TaskTracker;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const DRAIN_TIME: Duration = Duration::from_secs(30);

fn main() -> ExitCode {
    match fibrant::run(serve) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("proxy: {error}");
            ExitCode::FAILURE
        }
    }
}

fn serve() -> Result<(), Box<dyn Error + Send + Sync>> {
    let argument = |index| env::args().nth(index);
    let (Some(listen), Some(upstream)) = (argument(1), argument(2)) else {
        return Err("usage: proxy LISTEN UPSTREAM [MAX_CONNECTIONS [IDLE_SECONDS]]".into());
    };
    let limit: usize = argument(3).map_or(Ok(1000), |text| text.parse())?;
    let idle = Duration::try_from_secs_f64(argument(4).map_or(Ok(60.0), |text| text.parse())?)?;
    let upstream: Arc<[SocketAddr]> = lookup_host(upstream)?.collect();
    let stop = signal::subscribe([SIGINT, SIGTERM])?;
    let listener = TcpListener::bind(listen)?;

    // A client is accepted only if there is a descriptor for its upstream connection too.
    let spare = iter::from_fn(|| listener.try_clone().ok()).take(limit.saturating_mul(2));
    let slots = match Vec::from_iter(spare).len() / 2 {
        0 => return Err("the limits leave room for no connection".into()),
        slots => Arc::new(Semaphore::new(slots)),
    };
    println!("listening on {}", listener.local_addr()?);

    let connections = TaskTracker::new();
    let accept = || -> io::Result<()> {
        let mut incoming = listener.incoming();
        loop {
            let slot = Arc::clone(&slots).acquire_owned()?;
            let Some(client) = incoming.next().transpose()? else { return Ok(()) };
            let upstream = Arc::clone(&upstream);
            connections.spawn(move || {
                let _slot = slot;
                relay(client, &upstream, idle)
            });
        }
    };
    fibrant::scope(|s| {
        let acceptor = s.spawn(accept);
        let failed = fibrant::select! { _ = stop.recv_async() => false, () = acceptor.wait_async() => true }?;
        s.cancel();
        if failed { acceptor.join()? } else { Ok(()) }
    })?;
    drop(listener);

    println!("draining {} connections", connections.len());
    fibrant::select! {
        () = connections.wait_async() => {}
        () = fibrant::sleep_async(DRAIN_TIME) => {}
        _ = stop.recv_async() => {}
    }?;
    // Dropping the tracker cancels the connections that are left.
    Ok(())
}

fn relay(client: TcpStream, upstream: &[SocketAddr], idle: Duration) -> io::Result<(u64, u64)> {
    let server = fibrant::with_timeout(CONNECT_TIMEOUT, || TcpStream::connect(upstream))
        .inspect_err(|error| eprintln!("proxy: cannot reach the upstream: {error}"))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    fibrant::io::copy_bidirectional(&client, &server, Some(idle))
}
