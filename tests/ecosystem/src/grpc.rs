//! tonic's client, against a tonic service that runs on the same worker. The protocol is gRPC's
//! health check, for which tonic ships the generated code.

use std::sync::Arc;
use std::time::Duration;

use fibrant::WaitError::TimedOut;
use fibrant::sync::{Barrier, channel};
use fibrant::wait;
use futures::stream::{BoxStream, StreamExt};
use tonic::transport::Channel;
use tonic::{Request, Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use crate::support::*;

struct Service(Arc<Barrier>);

#[tonic::async_trait]
impl Health for Service {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    /// Blocking-looking. It answers only once `MANY` calls are in it.
    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        let barrier = Arc::clone(&self.0);
        in_task(move || {
            let Ok(status) = request.get_ref().service.parse() else {
                return Err(Status::cancelled(
                    fibrant::sleep(Duration::MAX).unwrap_err().to_string(),
                ));
            };
            barrier.wait().unwrap();
            Ok(Response::new(HealthCheckResponse { status }))
        })
        .await
    }

    async fn watch(
        &self,
        _: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let (tx, rx) = channel::bounded(1);
        fibrant::spawn(move || {
            (0..100).try_for_each(|status| tx.send(Ok(HealthCheckResponse { status })))
        });
        Ok(Response::new(rx.into_stream().boxed()))
    }
}

fn start() -> HealthClient<Channel> {
    let routes = tonic::service::Routes::new(HealthServer::new(Service(Barrier::new(MANY).into())));
    let url = format!("http://{}", serve_http(routes.into_axum_router()));
    HealthClient::new(ok(Channel::from_shared(url).unwrap().connect()))
}

fn about(service: impl ToString) -> HealthCheckRequest {
    HealthCheckRequest { service: service.to_string() }
}

#[test]
fn many_calls_wait_at_once_on_both_sides() {
    on_one_worker(|| {
        let client = start();
        let statuses =
            at_once(|index| ok(client.clone().check(about(index))).get_ref().status, || ());
        assert!(statuses.into_iter().eq(0..MANY as i32));
    });
}

#[test]
fn a_deadline_ends_a_call_and_the_channel_still_streams() {
    on_one_worker(|| {
        let mut client = start();
        assert_eq!(under_deadline(|| wait(client.check(about("never")))).err(), Some(TimedOut));
        let updates = fibrant::compat::futures::iter(ok(client.watch(about(""))).into_inner());
        assert!(updates.map(|update| update.unwrap().unwrap().status).eq(0..100));
    });
}
