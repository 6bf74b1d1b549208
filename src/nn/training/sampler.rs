//! The order of an epoch's training images. An epoch always has as many as the sources have together.

use std::collections::BTreeMap;

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::record::emotion::Emotion;
use crate::util::random::Stream;

/// One image of a fit.
#[derive(Clone, Copy)]
pub struct Example {
    /// Its corpus's place in the suite.
    pub corpus: usize,
    /// Its place among that corpus's entries.
    pub index: usize,
    /// Its source's place among the fit's sources.
    pub domain: usize,
    /// Its class.
    pub label: Emotion,
}

/// The value of a recipe's `sampler`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sampler {
    /// Every image once, shuffled.
    Pooled,
    /// The sources in turn, so that a small one repeats.
    ByDomain,
    /// The classes in turn.
    ClassBalanced,
}

impl Sampler {
    /// One epoch, as places in `examples`. The groups take turns, and no image of a group repeats until all of that
    /// group have come.
    pub fn order(self, examples: &[Example], random: &mut Stream) -> Vec<usize> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (place, example) in examples.iter().enumerate() {
            let group = match self {
                Self::Pooled => 0,
                Self::ByDomain => example.domain,
                Self::ClassBalanced => example.label.index(),
            };
            groups.entry(group).or_default().push(place);
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        let group_count = groups.len();
        let mut order = Vec::with_capacity(examples.len());
        for position in 0..examples.len() {
            let group = &mut groups[position % group_count];
            let taken = position / group_count;
            let next = taken % group.len();
            if next == 0 {
                group.shuffle(random);
            }
            order.push(group[next]);
        }
        order
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::random;

    #[test]
    fn each_sampler_balances_what_it_names() {
        let example = |index: usize| Example {
            corpus: 0,
            index,
            domain: usize::from(index < 4),
            label: Emotion::ALL[index % 10 / 9],
        };
        let examples: Vec<_> = (0..40).map(example).collect();
        let count = |sampler: Sampler, wanted: usize| {
            let order = sampler.order(&examples, &mut random::stream("test", &[]));
            order.iter().filter(|&&place| place == wanted).count()
        };
        assert!((0..40).all(|place| count(Sampler::Pooled, place) == 1));
        assert_eq!(
            [0, 1, 2, 3].map(|place| count(Sampler::ByDomain, place)),
            [5; 4]
        );
        assert_eq!(
            [9, 19, 29, 39].map(|place| count(Sampler::ClassBalanced, place)),
            [5; 4]
        );
    }
}
