//! Futures inside tasks, and tasks as futures: `cargo run --example futures`.

use std::error::Error;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future;

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    // Sequential code awaits another crate's future. Its worker runs other tasks meanwhile.
    let (tx, rx) = oneshot::channel();
    let doubler = fibrant::spawn(|| fibrant::wait(rx).map(|number| number.map(|n: u32| 2 * n)));

    // A poll does not wait, so an async task gives blocking-looking code a task of its own.
    fibrant::spawn_async(async {
        fibrant::sleep_async(Duration::from_millis(5)).await;
        let send = || fibrant::sleep(Duration::from_millis(5)).map(|()| tx.send(21));
        fibrant::spawn(send).cancel_on_drop().await
    });

    // A handle is a future under any executor.
    println!("doubled: {}", futures::executor::block_on(doubler)???);

    // Deadlines and cancellation reach a future that knows nothing of them.
    let stuck = || fibrant::wait(future::pending::<()>());
    println!("stuck: {:?}", fibrant::with_timeout(Duration::from_millis(5), stuck));
    Ok(())
}
