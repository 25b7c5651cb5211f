//! The `futures-io` feature.

use std::io::{BufRead, Read, Write};

use fibrant::WaitError::TimedOut;
use fibrant::compat::futures::{Blocking, iter};
use fibrant::net::UnixStream;
use fibrant::sync::{broadcast, channel, watch};
use fibrant::{block_on, spawn, spawn_async, with_timeout};
use futures::{AsyncRead, AsyncWrite, StreamExt};

use crate::support::*;
use crate::tcp::{noise, pair};

/// Both directions at once: std's traits, over the async ones, over fibrant's streams.
fn carry(from: impl AsyncRead + Unpin, to: impl AsyncWrite + Unpin + Send + 'static) {
    let (mut from, mut to) = (Blocking(futures::io::BufReader::new(from)), Blocking(to));
    let stalled = with_timeout(ms(1), || from.read(&mut [0])).unwrap_err();
    assert_eq!(fibrant::WaitError::from_io(&stalled), Some(TimedOut));
    spawn(move || to.write_all(b"head\n").and(to.write_all(&noise(6 << 20))).and(to.close()));
    let (mut head, mut rest) = (String::new(), Vec::new());
    from.read_line(&mut head).and(from.read_to_end(&mut rest)).unwrap();
    assert!(head == "head\n" && rest == noise(6 << 20));
}

#[test]
fn streams_and_pipes_have_the_traits_and_the_adapter_undoes_them() {
    on(1, || {
        let (tcp, unix, pipe) = (pair(), UnixStream::pair().unwrap(), fibrant::io::pipe().unwrap());
        carry(tcp.0, tcp.1);
        carry(unix.0, unix.1);
        carry(pipe.0, pipe.1);
    });
}

#[test]
fn receivers_and_intervals_are_streams() {
    on(2, || {
        let (tx, rx) = channel::bounded(1);
        spawn(move || (0..100).try_for_each(|n| tx.send(n)));
        assert!(
            spawn_async(rx.into_stream().collect::<Vec<_>>())
                .join()
                .unwrap()
                .into_iter()
                .eq(0..100)
        );

        let (tx, rx) = broadcast::channel(2);
        (1..=3).for_each(|n| _ = tx.send(n));
        drop(tx);
        assert_eq!(
            spawn_async(rx.into_stream().collect::<Vec<_>>()).join().unwrap(),
            [Err(1), Ok(2), Ok(3)]
        );

        let (tx, rx) = watch::channel(0);
        (1..=3).for_each(|n| _ = tx.send(n));
        drop(tx);
        assert_eq!(spawn_async(rx.into_stream().collect::<Vec<_>>()).join().unwrap(), [3.into()]);

        let ticks: Vec<_> =
            block_on(fibrant::time::interval(ms(1)).into_stream().take(3).collect());
        assert!(ticks[2] >= ticks[0] + ms(2));
    });
}

#[test]
fn an_iterator_over_a_stream_yields_an_interruption_once_and_loses_nothing() {
    on(1, || {
        let (tx, rx) = channel::unbounded();
        let mut stream = rx.into_stream();
        tx.send(1).unwrap();
        assert_eq!(
            with_timeout(ms(1), || iter(&mut stream).collect::<Vec<_>>()),
            [Ok(1), Err(TimedOut)]
        );
        tx.send(2).unwrap();
        drop(tx);
        assert_eq!(iter(stream).collect::<Vec<_>>(), [Ok(2)]);
    });
}
