//! A processor's thread that reports stalls and deadlocks.

#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

use super::deadlock;
use crate::scheduler::peer::{Beat, Epoch};
use crate::scheduler::processor::Processor;
use crate::support::warn_even_if_stuck;

/// How many times it looks within the limit. A stall has to be seen at each, so one pause of the
/// whole process is not taken for one.
const LOOKS: u32 = 2;

/// What was last seen of one worker.
#[derive(Clone, Copy, Default)]
struct Trace {
    beat: Beat,
    /// How many further times it has been seen.
    repeats: u32,
}

impl Processor {
    /// The body of the watchdog's thread.
    pub(in crate::scheduler) fn run_watchdog(&self, limit: Duration) {
        let watchdog = &*self.watchdog;
        watchdog.attach();
        let mut traces = vec![Trace::default(); self.peers.len()];
        let mut last_activity = Instant::now();
        while watchdog.pause(limit / LOOKS) {
            if self.look_at_workers(&mut traces, limit) {
                last_activity = Instant::now();
            }
            // Workers that have all fallen asleep are just what a deadlock looks like.
            let searched = deadlock::search_if_due(limit).saturating_duration_since(last_activity);
            if searched.saturating_sub(Epoch::PRECISION) > limit {
                watchdog.sleep_unless(|| self.look_at_workers(&mut traces, limit));
                last_activity = Instant::now();
            }
        }
    }

    /// Says whether any is busy, or has been since the last look.
    fn look_at_workers(&self, traces: &mut [Trace], limit: Duration) -> bool {
        let mut active = false;
        for (worker, (peer, trace)) in self.peers.iter().zip(traces).enumerate() {
            // In this order, so that a worker that falls idle in between shows in its beat.
            let (busy, beat) = (peer.is_busy(), peer.heartbeat.read());
            let unchanged = beat.is_same_slice(trace.beat);
            active |= busy || !unchanged;
            let repeats = if unchanged { trace.repeats.saturating_add(1) } else { 0 };
            *trace = Trace { beat, repeats };
            if repeats == LOOKS
                && let Some(entry) = self.running_on(worker)
                && beat.task.is_some()
                && peer.heartbeat.read().is_same_slice(beat)
            {
                let with =
                    if beat.host.is_some() { ", with the parent that joins it," } else { "" };
                warn_even_if_stuck(format_args!(
                    "{}{with} has held worker {worker} of processor '{}' for over {limit:?}, and the \
                     tasks that have started there cannot run; a call that blocks belongs in \
                     spawn_blocking, and a loop that computes needs a checkpoint",
                    entry.label(),
                    self.config.name,
                ));
            }
        }
        active
    }
}
