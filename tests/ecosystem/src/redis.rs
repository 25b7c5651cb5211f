//! The redis crate.

use fibrant::WaitError::TimedOut;
use fibrant::wait;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, RedisResult};

use crate::support::*;

fn connect() -> MultiplexedConnection {
    let client = redis::Client::open(format!("redis://{}", address_of("REDIS"))).unwrap();
    let patient =
        AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
    ok(client.get_multiplexed_async_connection_with_config(&patient))
}

/// Waits on the server until the list has an item. Its connection is named after the list.
async fn pop(connection: &mut MultiplexedConnection, list: &str) -> RedisResult<usize> {
    redis::cmd("CLIENT").arg("SETNAME").arg(list).exec_async(connection).await?;
    let (_, item): (String, usize) =
        redis::cmd("BLPOP").arg(list).arg(0).query_async(connection).await?;
    Ok(item)
}

fn await_blocked(list: &str, clients: usize) {
    let mut own = connect();
    let is_blocked =
        |line: &&str| line.contains(&format!("name={list} ")) && line.contains("flags=b");
    until(|| {
        let all: String = ok(redis::cmd("CLIENT").arg("LIST").query_async(&mut own));
        all.lines().filter(is_blocked).count() == clients
    });
}

fn push(list: &str, items: impl IntoIterator<Item = usize>) {
    ok(redis::cmd("RPUSH").arg(list).arg(Vec::from_iter(items)).exec_async(&mut connect()));
}

#[test]
fn many_commands_wait_at_once() {
    on_one_worker(|| {
        let mut items = at_once(
            |_| ok(pop(&mut connect(), "many")),
            || {
                await_blocked("many", MANY);
                push("many", 0..MANY);
            },
        );
        items.sort();
        assert!(items.into_iter().eq(0..MANY));
    });
}

#[test]
fn a_deadline_ends_a_command_and_the_connection_still_works() {
    on_one_worker(|| {
        let mut connection = connect();
        assert_eq!(under_deadline(|| wait(pop(&mut connection, "late"))).err(), Some(TimedOut));
        await_blocked("late", 1);
        push("late", [1, 2]);
        assert_eq!(ok(pop(&mut connection, "late")), 2);
    });
}

#[test]
fn commands_fail_when_the_server_is_killed() {
    on_one_worker(|| {
        let failed = at_once(
            |_| wait(pop(&mut connect(), "never")).unwrap().is_err(),
            || {
                await_blocked("never", MANY);
                kill("REDIS");
            },
        );
        assert_eq!(failed, [true; MANY]);
    });
}
