//! Interleaved rounds and their medians.

/// One round of a workload on one runtime. It gives nanoseconds for each operation.
pub type Round<'a> = Box<dyn FnMut() -> f64 + 'a>;

/// The median of each contender over `rounds`, after one to warm up. They take turns, so that a
/// noisy moment falls on all of them, and a different one goes first each time.
pub fn medians(rounds: usize, contenders: &mut [Round<'_>]) -> Vec<f64> {
    let count = contenders.len();
    let mut samples = vec![Vec::new(); count];
    for first in 0..=rounds {
        for turn in (first..first + count).map(|turn| turn % count) {
            samples[turn].push(contenders[turn]());
        }
    }
    let median = |mut samples: Vec<f64>| {
        samples[1..].sort_by(f64::total_cmp);
        samples[1 + rounds / 2]
    };
    samples.into_iter().map(median).collect()
}
