//! The order of an epoch's training images. An epoch always has as many as the sources have together.

use std::collections::BTreeMap;

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::record::emotion::Emotion;
use crate::util::random::Stream;

/// One image of a fit.
#[derive(Clone, Copy)]
pub struct Example {
    pub corpus: usize,
    pub index: usize,
    /// Its source's place among the fit's sources.
    pub domain: usize,
    pub label: Emotion,
}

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
    /// Places in `examples`. No image of a group repeats until all of that group have come.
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
        let next = |position: usize| {
            let (turn, group) = (position / groups.len(), position % groups.len());
            let group = &mut groups[group];
            if turn % group.len() == 0 {
                group.shuffle(random);
            }
            group[turn % group.len()]
        };
        (0..examples.len()).map(next).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sampler_balances_what_it_names() {
        let example = |index: usize| Example {
            corpus: 0,
            index,
            domain: usize::from(index < 4),
            label: Emotion::ALL[index % 10 / 9],
        };
        let examples: Vec<_> = (0..40).map(example).collect();
        let count = |sampler: Sampler, of: usize| {
            sampler
                .order(&examples, &mut crate::util::random::stream("test", &[]))
                .iter()
                .filter(|&&place| place == of)
                .count()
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
