//! An echo server: `cargo run --release --example echo [ADDRESS]`. Ctrl-C stops it.

use std::process::ExitCode;
use std::{env, io};

use fibrant::net::TcpListener;
use fibrant::signal::{self, SIGINT, SIGTERM};

fn main() -> ExitCode {
    let address = env::args().nth(1).unwrap_or_else(|| "127.0.0.1:7000".into());
    match fibrant::run(|| serve(&address)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("echo: cannot serve on {address}: {error}");
            ExitCode::FAILURE
        }
    }
}

fn serve(address: &str) -> io::Result<()> {
    let stop = signal::subscribe([SIGINT, SIGTERM])?;
    let listener = TcpListener::bind(address)?;
    println!("listening on {}", listener.local_addr()?);
    let mut server = fibrant::spawn(move || {
        for stream in listener.incoming() {
            let stream = stream?;
            fibrant::spawn(move || io::copy(&mut &stream, &mut &stream));
        }
        Ok(())
    });
    // When this returns, `run` cancels the other tasks, and they close their sockets.
    fibrant::select! {
        signal = stop.recv_async() => signal.map(drop),
        ended = &mut server => ended?,
    }?
}
