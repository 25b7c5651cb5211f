//! A processor that is offered three times what it can do, with and without overload control:
//! `cargo run --release --example overload`.
//!
//! Without it the queue, and with it the latency, grows for as long as the overload lasts. With it
//! the surplus is refused quickly, and the rest is served about as fast as ever.

use std::time::{Duration, Instant};
use std::{io, thread};

use fibrant::{ProcessorBuilder, TaskProcessor};

const WORK: Duration = Duration::from_micros(300);
const ARRIVAL_GAP: Duration = Duration::from_micros(100);

fn offer(label: &str, settings: ProcessorBuilder, overload: Duration) -> io::Result<()> {
    let processor = settings.workers(1).build()?;
    let start = Instant::now();
    let arrivals = (0..).map(|n| ARRIVAL_GAP * n).take_while(|&at| at < overload);
    let submit = |at: Duration| {
        thread::sleep(at.saturating_sub(start.elapsed()));
        let arrived = Instant::now();
        processor.spawn(move || {
            let began = Instant::now();
            while began.elapsed() < WORK {}
            arrived.elapsed()
        })
    };
    let mut latencies: Vec<_> =
        fibrant::task::join_all(arrivals.map(submit)).into_iter().flatten().collect();
    latencies.sort();
    println!(
        "{label:17} {overload:5.0?}: {:5} served, {:5} shed, 99th percentile {:6.1} ms",
        latencies.len(),
        processor.handle().tasks_shed(),
        latencies
            .get(latencies.len() * 99 / 100)
            .map_or(0.0, |latency| latency.as_secs_f64() * 1e3),
    );
    Ok(())
}

fn main() -> io::Result<()> {
    let settings = TaskProcessor::builder;
    for overload in [Duration::from_millis(200), Duration::from_millis(600)] {
        offer("no control", settings(), overload)?;
        offer("queue length 16", settings().max_queue_length(16), overload)?;
        offer("queue delay 5 ms", settings().max_queue_delay(Duration::from_millis(5)), overload)?;
    }
    Ok(())
}
