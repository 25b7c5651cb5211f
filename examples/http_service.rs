//! An HTTP/1 and HTTP/2 service with blocking-looking handlers, a deadline for each request and a
//! graceful stop: `cargo run --release --features hyper --example http_service [ADDRESS]`.
//!
//! Try `curl localhost:8080/visits`, `/work/100` and `/work/5000`, and Ctrl-C during one.

use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, io};

use fibrant::compat::hyper::{Executor, Timer};
use fibrant::net::{TcpListener, TcpStream};
use fibrant::signal::{self, SIGINT, SIGTERM};
use fibrant::sync::{Event, Mutex};
use fibrant::task::TaskTracker;
use fibrant::{JoinError, WaitError, select_async, with_timeout};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::server::conn::auto;

const REQUEST_DEADLINE: Duration = Duration::from_secs(1);
const GRACE: Duration = Duration::from_secs(5);

static VISITS: Mutex<u64> = Mutex::new(0);
static STOPPING: Event = Event::new();

/// Plain sequential code. Each wait in it obeys the request's deadline.
fn handle(path: &str) -> Result<(StatusCode, String), WaitError> {
    let mut visits = VISITS.lock_interruptible()?;
    *visits += 1;
    if path == "/visits" {
        return Ok((StatusCode::OK, format!("{visits}\n")));
    }
    drop(visits);
    let Some(Ok(millis)) = path.strip_prefix("/work/").map(str::parse) else {
        return Ok((StatusCode::NOT_FOUND, "no such page\n".into()));
    };
    fibrant::sleep(Duration::from_millis(millis))?;
    Ok((StatusCode::OK, "done\n".into()))
}

/// Each request is a task of its own, which is cancelled if the client goes away.
async fn respond(request: Request<Incoming>) -> Result<Response<String>, JoinError> {
    let handler = move || with_timeout(REQUEST_DEADLINE, || handle(request.uri().path()));
    let (status, body) = match fibrant::spawn(handler).cancel_on_drop().await? {
        Ok(page) => page,
        Err(error @ WaitError::TimedOut) => (StatusCode::GATEWAY_TIMEOUT, format!("{error}\n")),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    Ok(response)
}

async fn attend(stream: TcpStream) {
    let mut server = auto::Builder::new(Executor);
    server.http1().timer(Timer).http2().timer(Timer);
    let mut connection = pin!(server.serve_connection(stream, service_fn(respond)));
    select_async! {
        _ = connection.as_mut() => {}
        () = STOPPING.wait_async() => {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    }
}

fn serve(address: &str) -> io::Result<()> {
    let stop = signal::subscribe([SIGINT, SIGTERM])?;
    let (listener, connections) = (TcpListener::bind(address)?, TaskTracker::new());
    println!("listening on {}", listener.local_addr()?);
    fibrant::scope(|s| {
        let acceptor = s.spawn(|| {
            for stream in listener.incoming() {
                let stream = stream?;
                _ = stream.set_nodelay(true);
                connections.spawn_async(attend(stream));
            }
            Ok(())
        });
        fibrant::select! {
            signal = stop.recv_async() => signal.map(|_| s.cancel()),
            () = acceptor.wait_async() => acceptor.join()?,
        }?
    })?;
    drop(listener);
    STOPPING.set();
    connections.drain(GRACE);
    Ok(())
}

fn main() -> ExitCode {
    let address = env::args().nth(1).unwrap_or_else(|| "127.0.0.1:8080".into());
    match fibrant::run(|| serve(&address)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("http_service: cannot serve on {address}: {error}");
            ExitCode::FAILURE
        }
    }
}
