//! Interleaved rounds and their medians.

const ROUNDS: usize = 9;

/// One round of a workload on one runtime. It gives nanoseconds for each operation.
pub type Round<'a> = Box<dyn FnMut() -> f64 + 'a>;

/// The median of each contender, after a round to warm up. They take turns, so that a noisy
/// moment falls on all of them.
pub fn medians(contenders: &mut [Round<'_>]) -> Vec<f64> {
    let mut samples = vec![Vec::new(); contenders.len()];
    for _ in 0..=ROUNDS {
        for (round, samples) in contenders.iter_mut().zip(&mut samples) {
            samples.push(round());
        }
    }
    let median = |mut samples: Vec<f64>| {
        samples[1..].sort_by(f64::total_cmp);
        samples[1 + ROUNDS / 2]
    };
    samples.into_iter().map(median).collect()
}
