//! Many idle connections in little memory, on Linux:
//! `ulimit -n 20000; cargo run --release --example idle_connections [COUNT]`.
//!
//! Each connection is an async task, which holds no stack while it waits for a request. The
//! handler is plain blocking-looking code, and borrows a stack for as long as it runs. Nothing
//! else is driven by this task's poll, so the handler may be allowed to wait in it.

mod support;

use std::io::{self, Read, Write};

use fibrant::TaskProcessor;
use fibrant::net::{TcpListener, TcpStream};
use support::memory;

async fn attend(stream: TcpStream) -> io::Result<()> {
    loop {
        stream.readable_async().await?;
        fibrant::allow_waits(|| handle(&stream))?;
    }
}

/// Sends back a frame of one length byte and that many more, in upper case.
fn handle(mut stream: &TcpStream) -> io::Result<()> {
    let mut frame = [0; 256];
    stream.read_exact(&mut frame[..1])?;
    let end = 1 + usize::from(frame[0]);
    stream.read_exact(&mut frame[1..end])?;
    frame[1..end].make_ascii_uppercase();
    stream.write_all(&frame[..end])
}

fn ask(mut client: &std::net::TcpStream) -> io::Result<()> {
    let mut reply = [0; 6];
    client.write_all(b"\x05hello")?;
    client.read_exact(&mut reply)?;
    assert_eq!(&reply, b"\x05HELLO");
    Ok(())
}

fn main() -> io::Result<()> {
    let count = std::env::args().nth(1).and_then(|text| text.parse().ok()).unwrap_or(9000usize);
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let processor = TaskProcessor::builder().build()?;
    processor.spawn(move || {
        for stream in listener.incoming().map_while(Result::ok) {
            fibrant::spawn_async(attend(stream));
        }
    });

    // The clients are std's sockets, at four bytes each. The first pays the one-off costs.
    let connect =
        |_| std::net::TcpStream::connect(address).and_then(|client| ask(&client).map(|()| client));
    let _first = connect(0)?;
    let before = memory()?;
    let clients: Vec<_> = (0..count).map(connect).collect::<io::Result<_>>()?;
    clients.iter().try_for_each(ask)?;
    let each = memory()?.saturating_sub(before) / count.max(1);
    println!("{count} idle connections, at {each} bytes of process memory each");
    Ok(())
}
