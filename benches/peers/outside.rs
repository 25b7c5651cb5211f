//! Spawns and wake-ups that come from a plain thread, or from another runtime of the same kind.

use fibrant::sync::channel::bounded;
use tokio::sync::mpsc::channel;

use crate::common::Round;
use crate::harness::{Filter, ROUNDS, Row, Runtimes, print_table, timed};

const BATCH: u64 = 1000;
const BATCHES: u64 = 20;
const TRIPS: u64 = 1000;

fn round<'a>(mut workload: impl FnMut() -> u64 + 'a) -> Round<'a> {
    Box::new(move || timed(&mut workload))
}

/// Spawns batches of `size` and joins them.
fn batches<'a, H>(size: u64, spawn: impl Fn() -> H + 'a, join: impl Fn(H) + 'a) -> Round<'a> {
    round(move || {
        let count = if size == 1 { TRIPS } else { BATCHES };
        (0..count).for_each(|_| {
            (0..size).map(|_| spawn()).collect::<Vec<_>>().into_iter().for_each(&join)
        });
        count * size
    })
}

/// `trip` sends a number, and gives what comes back.
fn trips(mut trip: impl FnMut(u64) -> u64) -> u64 {
    (0..TRIPS).for_each(|number| assert_eq!(trip(number), number));
    TRIPS
}

pub fn run(on: &Runtimes, filter: &Filter) {
    let other = Runtimes::without_may(on.workers);
    // The current-thread flavour runs only while a thread drives it.
    let (ours, tokio, other_tokio) = (&on.fibrant, &on.tokio[0], &other.tokio[0]);
    let spawns = |name, size| Row {
        name,
        tokio: vec![batches(size, || tokio.spawn(async {}), |task| tokio.block_on(task).unwrap())],
        may: None,
        closure: (batches(size, || ours.spawn(|| ()), |task| task.join().unwrap()), 1.0),
        future: (batches(size, || ours.spawn_async(async {}), |task| task.join().unwrap()), 1.0),
    };

    let tokio_echo = || {
        let ((ping, mut pings), (pong, pongs)) = (channel(1), channel(1));
        tokio.spawn(async move {
            while let Some(number) = pings.recv().await {
                pong.send(number).await.unwrap();
            }
        });
        (ping, pongs)
    };
    let our_echo = |is_async| {
        let ((ping, pings), (pong, pongs)) = (bounded(1), bounded(1));
        if is_async {
            ours.spawn_async(async move {
                while let Ok(number) = pings.recv_async().await {
                    pong.send_async(number).await.unwrap();
                }
            });
        } else {
            ours.spawn(move || pings.iter().for_each(|number| pong.send(number.unwrap()).unwrap()));
        }
        (ping, pongs)
    };
    let blocking_client = move |is_async| {
        let (ping, pongs) = our_echo(is_async);
        move || trips(|number| ping.send(number).map(|()| pongs.recv().unwrap()).unwrap())
    };
    let from_a_thread = Row {
        name: "thread to task",
        tokio: vec![round(|| {
            let (ping, mut pongs) = tokio_echo();
            trips(|number| {
                ping.blocking_send(number).map(|()| pongs.blocking_recv().unwrap()).unwrap()
            })
        })],
        may: None,
        closure: (round(move || blocking_client(false)()), 1.0),
        future: (round(move || blocking_client(true)()), 1.0),
    };
    let between = Row {
        name: "between processors",
        tokio: vec![round(|| {
            let (ping, mut pongs) = tokio_echo();
            let client = other_tokio.spawn(async move {
                for number in 0..TRIPS {
                    ping.send(number).await.unwrap();
                    assert_eq!(pongs.recv().await, Some(number));
                }
            });
            other_tokio.block_on(client).map(|()| TRIPS).unwrap()
        })],
        may: None,
        closure: (round(|| other.fibrant.run(blocking_client(false))), 1.0),
        future: (
            round(|| {
                let (ping, pongs) = our_echo(true);
                let client = other.fibrant.spawn_async(async move {
                    for number in 0..TRIPS {
                        ping.send_async(number).await.unwrap();
                        assert_eq!(pongs.recv_async().await, Ok(number));
                    }
                });
                client.join().map(|()| TRIPS).unwrap()
            }),
            1.0,
        ),
    };
    let rows = vec![
        spawns("thread spawns 1", 1),
        spawns("thread spawns 1,000", BATCH),
        from_a_thread,
        between,
    ];
    print_table("outside", ROUNDS, on.workers, filter, rows);
}
