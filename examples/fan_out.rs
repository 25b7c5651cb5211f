//! A request that asks three backends under one deadline: `cargo run --example fan_out`.
//!
//! One backend is hedged, the first failure cancels the other calls, and the client gets a reply
//! whatever happens.

use std::io::{self, BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use fibrant::net::{TcpListener, TcpStream};
use fibrant::{WaitError, task};

const DEADLINE: Duration = Duration::from_millis(200);
const HEDGE_AFTER: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
struct Backends {
    profile: SocketAddr,
    stock: SocketAddr,
    prices: [SocketAddr; 2],
}

fn handle(request: &str, mut client: &TcpStream, backends: Backends) -> io::Result<()> {
    fibrant::with_timeout(DEADLINE, || {
        // The children inherit the deadline, and the first error cancels the rest.
        let page = fibrant::try_scope(|s| {
            let profile = s.spawn(|| call(backends.profile, request));
            let stock = s.spawn(|| call(backends.stock, request));
            let price = s.spawn(|| hedged_call(backends.prices, request));
            Ok::<_, io::Error>([profile.join()?, stock.join()?, price.join()?].join(", "))
        });
        // A write that need not wait goes out even if the deadline has passed.
        match page {
            Ok(page) => writeln!(client, "200 {page}"),
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                writeln!(client, "504 too slow")
            }
            Err(error) => writeln!(client, "502 {error}"),
        }
    })
}

/// Asks the second replica too if the first is slow, and takes the answer that comes first.
fn hedged_call([first, second]: [SocketAddr; 2], request: &str) -> io::Result<String> {
    fibrant::scope(|s| {
        let mut calls = vec![s.spawn(|| call(first, request))];
        if fibrant::with_timeout(HEDGE_AFTER, || calls[0].wait()) == Err(WaitError::TimedOut) {
            calls.push(s.spawn(|| call(second, request)));
        }
        let winner = task::wait_any(&calls)?.expect("there is a call");
        s.cancel();
        calls.swap_remove(winner).join()?
    })
}

fn call(server: SocketAddr, request: &str) -> io::Result<String> {
    let mut stream = TcpStream::connect(server)?;
    stream.write_all(format!("{request}\n").as_bytes())?;
    read_line(&stream)
}

fn read_line(stream: &TcpStream) -> io::Result<String> {
    let line = BufReader::new(stream).lines().next();
    line.unwrap_or_else(|| Err(io::Error::other("a backend hung up")))
}

fn serve(
    handler: impl Fn(&str, &TcpStream) -> io::Result<()> + Copy + Send + 'static,
) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    fibrant::spawn(move || {
        for stream in listener.incoming().map_while(Result::ok) {
            fibrant::spawn(move || handler(&read_line(&stream)?, &stream));
        }
    });
    Ok(address)
}

/// A backend that misbehaves if the request names it.
fn backend(name: &'static str) -> io::Result<SocketAddr> {
    serve(move |request, mut stream| {
        if request.contains(&format!("{name} hangs")) {
            fibrant::sleep(Duration::from_secs(60))?;
        }
        if request.contains(&format!("{name} breaks")) {
            Ok(())
        } else {
            writeln!(stream, "{name}")
        }
    })
}

fn main() -> io::Result<()> {
    fibrant::run(|| {
        let backends = Backends {
            profile: backend("profile")?,
            stock: backend("stock")?,
            prices: [backend("price A")?, backend("price B")?],
        };
        let frontend = serve(move |request, client| handle(request, client, backends))?;
        for request in
            ["all is well", "price A hangs", "profile hangs, stock breaks", "stock hangs"]
        {
            let start = Instant::now();
            let reply = call(frontend, request)?;
            println!("{request:28} {:3} ms  {reply}", start.elapsed().as_millis());
        }
        Ok(())
    })
}
