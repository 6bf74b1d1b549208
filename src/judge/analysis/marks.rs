//! What one model did on each image of a target, seed by seed.

use std::ops::Deref;

/// Whether each seed met some test on each image, such as being right. As a slice, it is each image's share of seeds.
pub struct Marks {
    pub(super) by_seed: Vec<Vec<bool>>,
    shares: Vec<f64>,
    /// Whether other seeds could have given other marks.
    pub(super) varies: bool,
}

impl Marks {
    /// There must be at least one seed.
    pub(super) fn new(by_seed: Vec<Vec<bool>>, varies: bool) -> Self {
        let share = |image: usize| {
            let passing = by_seed.iter().filter(|marks| marks[image]);
            passing.count() as f64 / by_seed.len() as f64
        };
        Self {
            shares: (0..by_seed[0].len()).map(share).collect(),
            by_seed,
            varies,
        }
    }
}

impl Deref for Marks {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.shares
    }
}
