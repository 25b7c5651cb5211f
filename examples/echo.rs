//! An echo server: `cargo run --release --example echo [ADDRESS]`.

use std::process::ExitCode;
use std::{env, io};

use fibrant::net::TcpListener;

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
    let listener = TcpListener::bind(address)?;
    println!("listening on {}", listener.local_addr()?);
    for stream in listener.incoming() {
        let stream = stream?;
        fibrant::spawn(move || io::copy(&mut &stream, &mut &stream));
    }
    Ok(())
}
