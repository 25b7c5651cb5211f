//! tokio-postgres over fibrant's own socket, and sqlx over tokio's.

use fibrant::WaitError::TimedOut;
use fibrant::net::TcpStream;
use fibrant::{spawn_async, wait};
use sqlx::postgres::{PgPool, PgPoolOptions};
use tokio_postgres::{Client, Config, NoTls};

use crate::support::*;

fn client() -> Client {
    let stream = TcpStream::connect(address_of("POSTGRES")).unwrap();
    let (client, connection) =
        ok(Config::new().user("test").dbname("postgres").connect_raw(stream, NoTls));
    spawn_async(connection);
    client
}

fn pool(connections: usize) -> PgPool {
    let url = format!("postgres://test@{}/postgres", address_of("POSTGRES"));
    ok(PgPoolOptions::new().max_connections(connections as u32).connect(&url))
}

/// Waits for the gate `$1` to open, and gives `$2` back.
const PASS: &str = "SELECT $2::int8 FROM pg_advisory_xact_lock_shared($1)";

/// An advisory lock, which holds up the queries that name it until this is dropped.
struct Gate(Client, i64);

impl Gate {
    fn close(number: i64) -> Self {
        let keeper = client();
        ok(keeper.execute("SELECT pg_advisory_lock($1)", &[&number]));
        Self(keeper, number)
    }

    fn await_queue_of(&self, queries: usize) {
        let count = "SELECT count(*) FROM pg_locks WHERE objid::int8 = $1 AND NOT granted";
        until(|| ok(self.0.query_one(count, &[&self.1])).get::<_, i64>(0) == queries as i64);
    }
}

fn check_many(gate: i64, pass: impl Fn(i64) -> i64 + Sync) {
    let gate = Gate::close(gate);
    let release = || {
        gate.await_queue_of(MANY);
        drop(gate);
    };
    assert!(at_once(|index| pass(index as i64), release).into_iter().eq(0..MANY as i64));
}

#[test]
fn tokio_postgres_runs_many_queries_at_once() {
    on_one_worker(|| check_many(1, |n| ok(client().query_one(PASS, &[&1i64, &n])).get(0)));
}

#[test]
fn sqlx_runs_many_queries_at_once() {
    on_one_worker(|| {
        let pool = pool(MANY);
        check_many(2, |n| ok(sqlx::query_scalar(PASS).bind(2i64).bind(n).fetch_one(&pool)));
    });
}

#[test]
fn a_deadline_ends_a_query_and_the_connections_still_work() {
    on_one_worker(|| {
        let (gate, client, pool) = (Gate::close(3), client(), pool(1));
        let direct = |n: i64| {
            wait(client.query_one(PASS, &[&3i64, &n])).map(|row| row.unwrap().get::<_, i64>(0))
        };
        let pooled = |n: i64| {
            wait(sqlx::query_scalar(PASS).bind(3i64).bind(n).fetch_one(&pool)).map(Result::unwrap)
        };
        assert_eq!(
            (under_deadline(|| direct(1)), under_deadline(|| pooled(1))),
            (Err(TimedOut), Err(TimedOut))
        );
        gate.await_queue_of(2);
        drop(gate);
        assert_eq!((direct(2), pooled(2)), (Ok(2), Ok(2i64)));
    });
}

#[test]
fn queries_fail_when_the_server_is_killed() {
    on_one_worker(|| {
        let (gate, pool) = (Gate::close(4), pool(MANY));
        let fails = |index: usize| match index % 2 {
            0 => wait(client().query_one(PASS, &[&4i64, &0i64])).unwrap().is_err(),
            _ => wait(sqlx::query(PASS).bind(4i64).bind(0i64).fetch_one(&pool)).unwrap().is_err(),
        };
        let failed = at_once(fails, || {
            gate.await_queue_of(MANY);
            kill("POSTGRES");
        });
        assert_eq!(failed, [true; MANY]);
    });
}
