//! One worker for each test, and the three things that are asked of every crate.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;
use std::{env, panic, thread};

use fibrant::compat::hyper::{Executor, Timer};
use fibrant::net::{TcpListener, TcpStream};
use fibrant::{JoinHandle, TaskProcessor, with_timeout};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;

/// How many calls are made at once.
pub const MANY: usize = 40;

/// Long enough for a call to have reached its server, whose answer never comes.
const DEADLINE: Duration = Duration::from_millis(300);

/// Runs a test as a task. It has one worker, so a call that blocked that would hang it.
pub fn on_one_worker(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = mpsc::channel::<()>();
    let runner = thread::spawn(move || {
        let _running = running;
        TaskProcessor::builder().workers(1).build().unwrap().run(test);
    });
    let waited = ended.recv_timeout(Duration::from_secs(90));
    assert_ne!(waited, Err(mpsc::RecvTimeoutError::Timeout), "the test hangs");
    runner.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
}

/// Starts `call` in `MANY` tasks, runs `release` beside them, and gives their results.
pub fn at_once<T: Send>(call: impl Fn(usize) -> T + Sync, release: impl FnOnce()) -> Vec<T> {
    fibrant::scope(|s| {
        let call = &call;
        let tasks: Vec<_> = (0..MANY).map(|index| s.spawn(move || call(index))).collect();
        release();
        tasks.into_iter().map(|task| task.join().unwrap()).collect()
    })
}

pub fn under_deadline<T>(call: impl FnOnce() -> T) -> T {
    with_timeout(DEADLINE, call)
}

pub fn until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        fibrant::sleep(Duration::from_millis(5)).unwrap();
    }
}

/// A future's value, where neither an interruption nor an error is expected.
#[track_caller]
pub fn ok<T, E: std::fmt::Debug>(future: impl IntoFuture<Output = Result<T, E>>) -> T {
    fibrant::wait(future).unwrap().unwrap()
}

fn setting(server: &str, name: &str) -> String {
    env::var(format!("FIBRANT_{server}_{name}")).expect("no server: use tests/ecosystem/run")
}

pub fn address_of(server: &str) -> SocketAddr {
    ([127, 0, 0, 1], setting(server, "PORT").parse().unwrap()).into()
}

pub fn kill(server: &str) {
    let script = format!("kill -KILL -- -{}", setting(server, "GROUP"));
    assert!(Command::new("bash").args(["-c", &script]).status().unwrap().success());
}

/// Serves each connection with the task that `attend` starts.
pub fn serve<T>(attend: impl Fn(TcpStream) -> JoinHandle<T> + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    fibrant::spawn(move || listener.incoming().map_while(Result::ok).for_each(|s| drop(attend(s))));
    address
}

/// Serves HTTP/1 and HTTP/2 on the caller's processor.
pub fn serve_http(router: axum::Router) -> SocketAddr {
    serve(move |stream| {
        let service = TowerToHyperService::new(router.clone());
        fibrant::spawn_async(async move {
            let mut server = auto::Builder::new(Executor);
            server.http1().timer(Timer).http2().timer(Timer);
            _ = server.serve_connection(stream, service).await;
        })
    })
}

/// Runs a blocking-looking handler as a task of its own, which ends with its request.
pub async fn in_task<T: Send + 'static>(handler: impl FnOnce() -> T + Send + 'static) -> T {
    fibrant::spawn(handler).cancel_on_drop().await.unwrap()
}
