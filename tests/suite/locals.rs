//! Task-local values.

use std::cell::{Cell, RefCell};

use fibrant::task::{self, Task};
use fibrant::{spawn, spawn_async, spawn_blocking, task_local, yield_now};

use crate::support::*;

task_local! {
    static NUMBER: Cell<u32> = Cell::new(0);
    static HELD: RefCell<Vec<Box<dyn Send>>> = RefCell::default();
    inherit static REQUEST: String;
}

#[test]
fn each_task_has_its_own_value_across_waits_and_moves() {
    on(2, || {
        let count_to = |n| {
            move || {
                for _ in 0..n {
                    NUMBER.set(NUMBER.get() + 1);
                    yield_now();
                }
                NUMBER.get()
            }
        };
        let tasks =
            [spawn(count_to(100)), migratable().spawn(count_to(200)), spawn_blocking(count_to(3))];
        assert_eq!(tasks.map(|task| task.join().unwrap()), [100, 200, 3]);
        assert_eq!(spawn_blocking(|| NUMBER.get()).join().unwrap(), 0);
    });
}

#[test]
fn children_of_every_kind_inherit_and_cannot_change_their_parents_value() {
    let check = || {
        assert_eq!(REQUEST.get(), None);
        REQUEST.set("first".into());
        let read_and_change = || {
            let inherited = spawn(|| REQUEST.get()).join().unwrap();
            REQUEST.clear();
            inherited
        };
        let tasks = [
            spawn(read_and_change),
            spawn_blocking(read_and_change),
            spawn_async(async move { fibrant::allow_waits(read_and_change) }),
        ];
        REQUEST.set("second".into());
        assert!(tasks.into_iter().all(|task| task.join().unwrap().unwrap() == "first"));
        assert_eq!(fibrant::scope(|s| s.spawn(read_and_change).join().unwrap()).unwrap(), "second");
        assert_eq!(REQUEST.get().unwrap(), "second");
    };
    on(2, check);
    limited(check);
}

#[test]
fn values_are_dropped_in_their_own_task_and_may_make_others() {
    on(1, || {
        let (tx, rx) = std::sync::mpsc::channel::<(Option<Task>, Option<String>)>();
        let report = OnDrop::new(move || tx.send((task::current(), REQUEST.get())).unwrap());
        let hold = |value: Box<dyn Send>| HELD.with(|held| held.borrow_mut().push(value));
        let task = spawn(move || {
            REQUEST.set("mine".into());
            hold(Box::new(OnDrop::new(move || hold(Box::new(report)))));
        });
        task.wait().unwrap();
        assert_eq!(rx.try_recv().unwrap(), (Some(task.task()), Some("mine".into())));
    });
}

#[test]
fn values_are_dropped_newest_first_and_can_read_the_older_ones_in_a_task_or_a_thread() {
    static DROPS: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
    struct Named(&'static str);

    impl Drop for Named {
        fn drop(&mut self) {
            let seen = (NUMBER.get(), TENANT.get());
            DROPS.lock().unwrap().push(format!("{} {seen:?}", self.0));
        }
    }
    task_local! {
        static POOL: Named = Named("pool");
        static CONNECTION: Named = Named("connection");
        inherit static TENANT: u32;
        inherit static USER: Named;
        inherit static TRACE: Named;
    }
    type Body = Box<dyn FnOnce() + Send>;
    let runners: [fn(Body); 2] =
        [|body| spawn(body).join().unwrap(), |body| std::thread::spawn(body).join().unwrap()];
    limited(move || {
        for (run, reversed) in runners.into_iter().flat_map(|run| [(run, false), (run, true)]) {
            let mut own = [(&POOL, "pool"), (&CONNECTION, "connection")];
            let mut inherited = [(&USER, "user"), (&TRACE, "trace")];
            if reversed {
                own.reverse();
                inherited.reverse();
            }
            run(Box::new(move || {
                TENANT.set(2);
                NUMBER.set(1);
                inherited.iter().for_each(|(key, name)| key.set(Named(name)));
                own.iter().for_each(|(key, _)| key.with(|_| ()));
            }));
            let expected = [(own[1].1, 1), (own[0].1, 1), (inherited[1].1, 0), (inherited[0].1, 0)];
            let expected = expected.map(|(name, number)| format!("{name} ({number}, Some(2))"));
            assert_eq!(std::mem::take(&mut *DROPS.lock().unwrap()), expected);
        }
    });
}
