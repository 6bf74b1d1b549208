//! Spots a candidate whose classes are listed in the wrong order, which would pass for a bad model.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::detail::Confusion;
use super::mean;
use crate::record::emotion::{CLASSES, Emotion};

/// Another order is pointed out only if it gains this much balanced accuracy.
const MIN_GAIN: f64 = 0.2;
/// A cost for each class that is moved. It only breaks ties, in favour of the fewest changes.
const COST_OF_A_CHANGE: f64 = 1e-9;

/// For each class, the index of the answer that is read as that class.
type Order = [usize; CLASSES];

/// Another way to read a candidate's answers, by which it would score much better.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reordering {
    /// The balanced accuracy that it would have.
    pub balanced_accuracy: f64,
    /// Each answer that would have to be read as another class, and that class.
    pub read_as: BTreeMap<Emotion, Emotion>,
}

impl Reordering {
    /// The best of all orders, if it is much better than the given one.
    pub(super) fn of(confusion: &Confusion) -> Option<Self> {
        let given: Order = std::array::from_fn(|class| class);
        let merit = |order: Order| {
            let cost = COST_OF_A_CHANGE * moved_classes(order).count() as f64;
            balanced_accuracy(confusion, order) - cost
        };
        let best = best_order(given, 0, &merit);
        let reordered_accuracy = balanced_accuracy(confusion, best);
        let gain = reordered_accuracy - balanced_accuracy(confusion, given);
        if gain < MIN_GAIN {
            return None;
        }
        let read_as = moved_classes(best)
            .map(|class| (Emotion::ALL[best[class]], Emotion::ALL[class]))
            .collect();
        Some(Self {
            balanced_accuracy: reordered_accuracy,
            read_as,
        })
    }
}

/// Tries every order that shares its first `fixed` places with `start`.
fn best_order(start: Order, fixed: usize, merit: &impl Fn(Order) -> f64) -> Order {
    let mut best = start;
    for other in fixed..CLASSES {
        let mut swapped = start;
        swapped.swap(fixed, other);
        let tried = best_order(swapped, fixed + 1, merit);
        if merit(tried) > merit(best) {
            best = tried;
        }
    }
    best
}

fn balanced_accuracy(confusion: &Confusion, order: Order) -> f64 {
    let recalls = confusion.iter().map(|(label, counts)| {
        let right = counts[order[label.index()]];
        right as f64 / counts.iter().sum::<usize>() as f64
    });
    mean(recalls).unwrap_or_default()
}

fn moved_classes(order: Order) -> impl Iterator<Item = usize> {
    (0..CLASSES).filter(move |&class| order[class] != class)
}

#[cfg(test)]
mod tests {
    use super::Emotion::{Anger, Disgust};
    use super::*;

    #[test]
    fn only_a_large_gain_is_pointed_out_and_with_the_fewest_changes() {
        let swap = BTreeMap::from([(Anger, Disgust), (Disgust, Anger)]);
        // Of each of two classes' 100 images, so many are taken for the other.
        for (swapped, wanted) in [(0, None), (55, None), (65, Some(&swap)), (100, Some(&swap))] {
            let right = 100 - swapped;
            let confusion = Confusion::from([
                (Anger, [right, swapped, 0, 0, 0, 0, 0, 0]),
                (Disgust, [swapped, right, 0, 0, 0, 0, 0, 0]),
            ]);
            let found = Reordering::of(&confusion).map(|found| found.read_as);
            assert_eq!(found.as_ref(), wanted, "{swapped} swapped");
        }
    }
}
