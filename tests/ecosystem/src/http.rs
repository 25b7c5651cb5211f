//! reqwest and curl, against axum on the same worker.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::http::Version;
use axum::routing::{get, post};
use fibrant::WaitError::TimedOut;
use fibrant::process::Command;
use fibrant::sync::Barrier;
use fibrant::wait;

use crate::support::*;

/// Gives the server's URL. Its handlers are blocking-looking, each in a task of its own.
fn start() -> String {
    let barrier = Arc::new(Barrier::new(MANY));
    let meet =
        move |Path(word): Path<String>| in_task(move || barrier.wait().map(|_| word).unwrap());
    let version = |version: Version| {
        in_task(move || {
            fibrant::sleep(Duration::from_millis(1)).unwrap();
            format!("{version:?}")
        })
    };
    let router = Router::new()
        .route("/meet/{word}", get(meet))
        .route("/version", get(version))
        .route("/echo", post(async |body: String| body))
        .route("/never", get(|| in_task(|| _ = fibrant::sleep(Duration::MAX))));
    format!("http://{}", serve_http(router))
}

/// For HTTP/1 and for HTTP/2.
fn clients() -> [reqwest::Client; 2] {
    let builder = || reqwest::Client::builder().no_proxy();
    [builder().http1_only(), builder().http2_prior_knowledge()].map(|b| b.build().unwrap())
}

#[test]
fn reqwest_needs_no_set_up() {
    on_one_worker(|| {
        let response = wait(reqwest::get(start() + "/version")).unwrap().unwrap();
        assert_eq!(ok(response.text()), "HTTP/1.1");
    });
}

#[test]
fn many_requests_wait_at_once_on_both_sides() {
    on_one_worker(|| {
        let url = start();
        for client in clients() {
            let words = at_once(
                |index| ok(ok(client.get(format!("{url}/meet/{index}")).send()).text()),
                || (),
            );
            assert!(words.into_iter().eq((0..MANY).map(|index| index.to_string())));
        }
    });
}

#[test]
fn a_deadline_ends_a_request_and_the_client_still_works() {
    on_one_worker(|| {
        let (url, body) = (start(), "a large body ".repeat(100_000));
        for client in clients() {
            assert_eq!(
                under_deadline(|| wait(client.get(format!("{url}/never")).send())).err(),
                Some(TimedOut)
            );
            assert!(
                ok(ok(client.post(format!("{url}/echo")).body(body.clone()).send()).text()) == body
            );
        }
    });
}

#[test]
fn curl_is_served_over_both_protocols() {
    on_one_worker(|| {
        let url = start();
        for (protocol, version) in
            [("--http1.1", "HTTP/1.1"), ("--http2-prior-knowledge", "HTTP/2.0")]
        {
            let curl = |path: &str| {
                Command::new("curl")
                    .args(["-sf", "--noproxy", "*", protocol, &format!("{url}{path}")])
                    .output()
            };
            assert_eq!(curl("/version").unwrap().stdout, version.as_bytes());
            assert_eq!(at_once(|_| curl("/meet/hi").unwrap().stdout, || ()), [b"hi"; MANY]);
            assert_eq!(
                under_deadline(|| curl("/never")).unwrap_err().kind(),
                std::io::ErrorKind::TimedOut
            );
        }
    });
}
