//! Makes the thread's panic count follow a stack across a switch.
//!
//! std counts the panics in flight on each thread, and offers no way to set the count. But
//! starting an unwind raises the count of the thread that starts it, and catching one lowers
//! the count of the thread that catches it. So a fiber that is paused in the middle of an unwind
//! is a *token*: making it adds one here, and spending it takes one away, on any thread.
//!
//! A stack that is suspended while it unwinds spends tokens until its thread's count is zero,
//! and makes as many again when it is resumed. It borrows the first ones from a banker thread,
//! which takes them all back and exits once nobody has needed one for a while. Every count,
//! std's global one included, is then as it was.

use std::cell::Cell;
use std::io::Write;
use std::rc::Rc;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;
use std::{io, mem, panic, thread};

use super::{Fiber, FiberPtr, StackGuard, StackSpec};
use crate::support::lock;

/// How long the banker stays after the last loan has been repaid.
const LINGER: Duration = Duration::from_millis(50);

/// Runs `switch` with this thread's panic count at zero, and restores the count on whichever
/// thread `switch` returns.
#[cold]
#[inline(never)]
pub(super) fn hide_during(switch: impl FnOnce()) {
    let mut spent = Vec::new();
    while thread::panicking() {
        match borrow() {
            Ok(token) => spent.push(token.spend()),
            Err(cause) => {
                // Not through the logger, which may wait, and so come back here.
                let _ = writeln!(
                    io::stderr(),
                    "fibrant: others will see a waiting task's panic: {cause}"
                );
                break;
            }
        }
    }
    switch();
    for fiber in spent {
        repay(Token::make(fiber));
    }
}

struct Token(FiberPtr<()>);

// SAFETY: a token's frames hold nothing that belongs to a thread.
unsafe impl Send for Token {}

impl Token {
    /// Raises this thread's panic count.
    fn make(fiber: Fiber<()>) -> Self {
        struct Pause(FiberPtr<()>);

        impl Drop for Pause {
            fn drop(&mut self) {
                // SAFETY: a `Pause` lives on the fiber that it names.
                unsafe { self.0.switch_out((), false) }
            }
        }

        // Not inlined, so that the catch cannot reuse the address of this thread's count.
        #[inline(never)]
        fn unwind(_pause: Pause) {
            panic::resume_unwind(Box::new(()));
        }

        let own = Rc::new(Cell::new(None));
        let named = Rc::clone(&own);
        let fiber = fiber.prepare(move || {
            let pause = Pause(named.get().expect("set before the first resume"));
            drop(named);
            let _ = panic::catch_unwind(panic::AssertUnwindSafe(|| unwind(pause)));
        });
        own.set(Some(fiber));
        // SAFETY: the body has not started.
        unsafe { fiber.resume() };
        Self(fiber)
    }

    /// Lowers this thread's panic count.
    fn spend(self) -> Fiber<()> {
        // SAFETY: the body is paused in `Pause::drop`, and returns when it is resumed.
        unsafe {
            self.0.resume();
            self.0.finish()
        }
    }
}

struct Bank {
    has_banker: bool,
    tokens: Vec<Token>,
    /// Stacks that borrowers have brought for the banker to make tokens on.
    blanks: Vec<Fiber<()>>,
    loans: usize,
}

static BANK: Mutex<Bank> =
    Mutex::new(Bank { has_banker: false, tokens: Vec::new(), blanks: Vec::new(), loans: 0 });
static CHANGED: Condvar = Condvar::new();

fn borrow() -> io::Result<Token> {
    let mut bank = lock(&BANK);
    if !bank.has_banker {
        thread::Builder::new().name("fibrant-unwind".into()).spawn(run_bank)?;
        bank.has_banker = true;
    }
    loop {
        if let Some(token) = bank.tokens.pop() {
            bank.loans += 1;
            return Ok(token);
        }
        if bank.blanks.is_empty() {
            let spec = StackSpec { size: StackSpec::MIN_SIZE, guard: StackGuard::Auto };
            bank.blanks.push(Fiber::new(spec)?);
            CHANGED.notify_all();
        }
        // The wait counts as a loan, so that the banker stays for it.
        bank.loans += 1;
        bank = CHANGED.wait(bank).unwrap_or_else(PoisonError::into_inner);
        bank.loans -= 1;
    }
}

fn repay(token: Token) {
    let mut bank = lock(&BANK);
    bank.tokens.push(token);
    bank.loans -= 1;
    if bank.loans == 0 {
        CHANGED.notify_all();
    }
}

fn run_bank() {
    let mut bank = lock(&BANK);
    loop {
        while let Some(blank) = bank.blanks.pop() {
            bank.tokens.push(Token::make(blank));
            CHANGED.notify_all();
        }
        // A borrower that gives up does not notify, so even the wait for loans is timed.
        let patience = if bank.loans == 0 { LINGER } else { 100 * LINGER };
        let (guard, wait) =
            CHANGED.wait_timeout(bank, patience).unwrap_or_else(PoisonError::into_inner);
        bank = guard;
        if wait.timed_out() && bank.loans == 0 && bank.blanks.is_empty() {
            break;
        }
    }
    bank.has_banker = false;
    let tokens = mem::take(&mut bank.tokens);
    drop(bank);
    for token in tokens {
        token.spend();
    }
}
