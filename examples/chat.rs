//! A chat server: `cargo run --release --example chat [ADDRESS]`, then `nc 127.0.0.1 7001`.
//!
//! Each line goes to everybody else. A client that reads slowly misses lines and is told so, and
//! one that stops reading is dropped. Neither holds up the others.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fibrant::net::{TcpListener, TcpStream};
use fibrant::sync::broadcast::{self, RecvError};
use fibrant::time::interval_at;

const BACKLOG: usize = 1024;
const LONGEST_LINE: usize = 4096;
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const HEARTBEAT: Duration = Duration::from_secs(30);

/// A line, with the number of the guest who wrote it.
type Room = broadcast::Sender<(u64, Arc<str>)>;

fn main() -> ExitCode {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:7001".into());
    match fibrant::run(|| serve(&address)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("chat: cannot serve on {address}: {error}");
            ExitCode::FAILURE
        }
    }
}

fn serve(address: &str) -> io::Result<()> {
    let listener = TcpListener::bind(address)?;
    println!("listening on {}", listener.local_addr()?);
    let (room, _) = broadcast::channel(BACKLOG);
    for (guest, stream) in (1..).zip(listener.incoming()) {
        let (stream, room) = (stream?, room.clone());
        fibrant::spawn(move || attend(guest, &stream, &room));
    }
    Ok(())
}

fn attend(guest: u64, mut stream: &TcpStream, room: &Room) -> io::Result<()> {
    let mut lines = room.subscribe();
    let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    let (mut input, mut filled) = ([0; LONGEST_LINE], 0);
    // Only this guest's task waits for its socket, and not for long.
    let mut say = move |line: &str| {
        fibrant::with_timeout(WRITE_TIMEOUT, || stream.write_all(line.as_bytes()))
    };
    say(&format!("* you are guest {guest}\n"))?;
    loop {
        fibrant::select! {
            count = stream.read_async(&mut input[filled..]) => match count? {
                0 => return Ok(()),
                count => filled = publish(guest, &mut input, filled + count, room),
            },
            line = lines.recv_async() => match line {
                Ok((author, _)) if author == guest => {}
                Ok((_, line)) => say(&line)?,
                Err(RecvError::Lagged(missed)) => say(&format!("* you missed {missed} lines\n"))?,
                Err(error) => return Err(error.into()),
            },
            _ = heartbeat.tick_async() => say(&format!("* {} online\n", room.receiver_count()))?,
        }?;
    }
}

/// Sends the whole lines in `input[..filled]`, moves the rest to the front, and gives its length.
/// A line that fills the buffer is cut there.
fn publish(guest: u64, input: &mut [u8], filled: usize, room: &Room) -> usize {
    let whole = match input[..filled].iter().rposition(|&byte| byte == b'\n') {
        Some(last) => last + 1,
        None if filled == input.len() => filled,
        None => 0,
    };
    for line in String::from_utf8_lossy(&input[..whole]).lines() {
        // It cannot fail: this guest is a receiver.
        let _ = room.send((guest, format!("{guest}: {line}\n").into()));
    }
    input.copy_within(whole..filled, 0);
    filled - whole
}
