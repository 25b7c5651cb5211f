//! The backtraces of waiting tasks.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::context::{Fiber, StackGuard, StackSpec};
use crate::scheduler::{TaskRef, visit_stacks};
use crate::support::lock;

/// Runaway recursion must not make a dump endless.
const MOST_FRAMES: usize = 256;

/// The functions between a wait and the switch, and between a worker and a task's body.
const MACHINERY: &[&str] = &[
    "corosensei::",
    "fibrant::context::",
    "fibrant::scheduler::",
    "fibrant::task::body::",
    "fibrant::wait::blocking::",
    "core::ops::function::",
    "core::panic::",
    "std::panic::",
    "std::panicking::",
    "__rust_try",
    "stack_init_trampoline",
    "stack_call_trampoline",
];

/// One call in a backtrace. Files, lines and inlined calls take debug information.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// The return address.
    pub address: usize,
    /// The function's name, unless the program is stripped.
    pub function: Option<String>,
    /// The file, and the line in it.
    pub source: Option<(PathBuf, u32)>,
}

impl Frame {
    fn is_machinery(&self) -> bool {
        let name = self.function.as_deref().unwrap_or_default().trim_start_matches('<');
        MACHINERY.iter().any(|prefix| name.starts_with(prefix))
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.function {
            Some(function) => f.write_str(function)?,
            None => write!(f, "{:#x}", self.address)?,
        }
        self.source.iter().try_for_each(|(file, line)| write!(f, " at {}:{line}", file.display()))
    }
}

/// One for each of `tasks` that waits on a stack. Those that are the same are shared.
pub(super) fn capture(tasks: &[&TaskRef]) -> Vec<Option<Arc<[Frame]>>> {
    // Walking a stack needs a lock that another dump's search for symbols would hold for long.
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = lock(&ALONE);
    let spec = StackSpec { size: StackSpec::DEFAULT_SIZE, guard: StackGuard::Auto };
    // A program that has run out of stacks still gets the rest of its dump.
    let Ok(mut spare) = Fiber::new(spec) else { return vec![None; tasks.len()] };
    let (mut distinct, mut numbers) = (HashMap::new(), vec![None; tasks.len()]);
    visit_stacks(tasks, |index, fiber| {
        let mut addresses = Vec::new();
        let walk = |stack: std::ops::Range<usize>| {
            ::backtrace::trace(|frame| {
                // The walk starts on the spare stack, and would go on into the visitor's own.
                let inside = stack.contains(&frame.sp().addr());
                addresses.extend(inside.then(|| frame.ip().addr()));
                (inside || addresses.is_empty()) && addresses.len() < MOST_FRAMES
            });
        };
        // SAFETY: the task is parked on the fiber, and stays so during the visit.
        unsafe { fiber.visit(&mut spare, walk) };
        let next = distinct.len();
        numbers[index] = Some(*distinct.entry(addresses).or_insert(next));
    });
    // Only now, since it is slow, and tasks are held during their visits.
    let traces: HashMap<_, _> =
        distinct.into_iter().map(|(addresses, number)| (number, symbolise(&addresses))).collect();
    numbers.into_iter().map(|number| Some(Arc::clone(&traces[&number?]))).collect()
}

fn symbolise(addresses: &[usize]) -> Arc<[Frame]> {
    let mut frames = Vec::new();
    for &address in addresses.iter().filter(|&&address| address != 0) {
        let before = frames.len();
        ::backtrace::resolve(std::ptr::without_provenance_mut(address), |symbol| {
            let function = symbol.name().map(|name| format!("{name:#}"));
            let source = symbol.filename().map(PathBuf::from).zip(symbol.lineno());
            frames.push(Frame { address, function, source });
        });
        if frames.len() == before {
            frames.push(Frame { address, function: None, source: None });
        }
    }
    // The visit itself is among the machinery, with a closure call or two of core's.
    let switch = |frame: &Frame| frame.function.as_ref().is_some_and(|f| f.contains("switch_out"));
    let inner = frames.iter().position(switch).unwrap_or(0);
    let first = frames[inner..].iter().position(|frame| !frame.is_machinery());
    let last = frames.iter().rposition(|frame| !frame.is_machinery());
    // Without debug information, all of a task's own code may be inlined into the machinery.
    first.zip(last).map_or(&frames[..], |(first, last)| &frames[inner + first..=last]).into()
}
