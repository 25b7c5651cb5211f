//! The mongodb crate.

use fibrant::WaitError::TimedOut;
use fibrant::wait;
use mongodb::bson::{Bson, Document, doc};
use mongodb::{Client, Database};

use crate::support::*;

fn connect() -> Database {
    let url = format!("mongodb://{}/?directConnection=true&maxPoolSize=100", address_of("MONGODB"));
    ok(Client::with_uri_str(url)).database("admin")
}

/// A command that the server sits on until it is told to stop.
fn hang(tag: &str) -> Document {
    doc! { "sleep": 1, "secs": 600, "lock": "none", "comment": tag }
}

/// Waits until the server is running so many commands with this tag, and gives their ids.
fn await_running(admin: &Database, tag: &str, commands: usize) -> Vec<Bson> {
    let mut ids = Vec::new();
    until(|| {
        let running = ok(admin.run_command(doc! { "currentOp": 1, "command.comment": tag }));
        let id = |op: &Bson| op.as_document().unwrap().get("opid").unwrap().clone();
        ids = running.get_array("inprog").unwrap().iter().map(id).collect();
        ids.len() == commands
    });
    ids
}

fn stop(admin: &Database, ids: Vec<Bson>) {
    for id in ids {
        ok(admin.run_command(doc! { "killOp": 1, "op": id }));
    }
}

#[test]
fn many_commands_wait_at_once() {
    on_one_worker(|| {
        let admin = connect();
        let numbers = admin.client().database("test").collection::<Document>("numbers");
        let call = |index| {
            let id = ok(numbers.insert_one(doc! { "n": index as i64 })).inserted_id;
            wait(admin.run_command(hang("many"))).unwrap().unwrap_err();
            ok(numbers.find_one(doc! { "_id": id })).unwrap().get_i64("n").unwrap()
        };
        let found = at_once(call, || stop(&admin, await_running(&admin, "many", MANY)));
        assert!(found.into_iter().eq(0..MANY as i64));
    });
}

#[test]
fn a_deadline_ends_a_command_and_the_client_still_works() {
    on_one_worker(|| {
        let admin = connect();
        ok(admin.run_command(doc! { "ping": 1 }));
        assert_eq!(under_deadline(|| wait(admin.run_command(hang("late")))).err(), Some(TimedOut));
        stop(&admin, await_running(&admin, "late", 1));
    });
}

#[test]
fn commands_fail_when_the_server_is_killed() {
    on_one_worker(|| {
        let admin = connect();
        let failed = at_once(
            |_| wait(admin.run_command(hang("never"))).unwrap().is_err(),
            || {
                await_running(&admin, "never", MANY);
                kill("MONGODB");
            },
        );
        assert_eq!(failed, [true; MANY]);
    });
}
