//! What must not be `Send`, `Sync` or `Unpin`. `src/must_not_compile.md` has the borrows.

use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;

use fibrant::sync::*;
use fibrant::task::TaskSet;
use fibrant::wait::{WaitList, WaitListGuard, Waiter};
use fibrant::{CancelOnDrop, JoinHandle};

/// Whether `$type` has `$trait`: an inherent constant wins over a trait's, where it applies.
macro_rules! has {
    ($type:ty: $trait:path) => {{
        struct Probe<T: ?Sized>(PhantomData<T>);

        #[allow(dead_code)]
        trait Lacks {
            const HAS: bool = false;
        }
        impl<T: ?Sized> Lacks for Probe<T> {}

        #[allow(dead_code)]
        impl<T: ?Sized + $trait> Probe<T> {
            const HAS: bool = true;
        }
        <Probe<$type>>::HAS
    }};
}

/// Each type has the trait with `u8` for its `T`, and lacks it with `$bad`.
macro_rules! depend_on_their_contents {
    ($trait:path, $bad:ty: $($type:ty),* $(,)?) => {$({
        let with_good = { type T = u8; has!($type: $trait) };
        let with_bad = { type T = $bad; has!($type: $trait) };
        assert!(with_good && !with_bad, stringify!($type: $trait));
    })*};
}

#[test]
fn nothing_sends_what_is_not_send() {
    depend_on_their_contents! { Send, Rc<()>:
        JoinHandle<T>, CancelOnDrop<T>, TaskSet<T>, Mutex<T>, RwLock<T>, Rcu<T>, OnceCell<T>,
        MutexGuard<'static, T>, MappedMutexGuard<'static, T>, OwnedMutexGuard<T>,
        OwnedMappedMutexGuard<T, u8>, OwnedMappedMutexGuard<u8, T>, RwLockWriteGuard<'static, T>,
        channel::Sender<T>, channel::Receiver<T>, oneshot::Sender<T>, oneshot::Receiver<T>,
        watch::Receiver<T>, broadcast::Receiver<T>, WaitList<T>, WaitListGuard<'static, T>,
    }
    depend_on_their_contents! { Sync, Rc<()>: Mutex<T>, WaitList<T>, channel::Sender<T> }
}

#[test]
fn nothing_shares_what_is_not_sync() {
    depend_on_their_contents! { Sync, Cell<u8>:
        RwLock<T>, Rcu<T>, OnceCell<T>, MutexGuard<'static, T>, OwnedMutexGuard<T>,
        RwLockReadGuard<'static, T>, RwLockWriteGuard<'static, T>, WaitListGuard<'static, T>,
    }
    depend_on_their_contents! { Send, Cell<u8>:
        RwLockReadGuard<'static, T>, OwnedRwLockReadGuard<T, u8>, OwnedRwLockReadGuard<u8, T>,
        Snapshot<T>, watch::Receiver<T>, broadcast::Receiver<T>,
    }
}

#[test]
fn a_waiter_stays_where_it_is() {
    let traits = [
        has!(Waiter<'static>: Send),
        has!(Waiter<'static>: Sync),
        has!(fibrant::time::Sleep: Unpin),
    ];
    assert_eq!(traits, [false; 3]);
}
