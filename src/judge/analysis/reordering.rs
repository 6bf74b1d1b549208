//! Spots a candidate whose classes are listed in the wrong order, which would pass for a bad model.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::detail::Confusion;
use super::{Subset, mean};
use crate::record::emotion::{CLASSES, Emotion};

/// Another order is pointed out only if it gains this much accuracy or balanced accuracy.
const MIN_GAIN: f64 = 0.04;
/// A class with fewer people than this says too little to count.
const MIN_CLASS_PEOPLE: usize = 5;
/// The standard errors by which a gain must exceed 0, by the number of classes that an order moves. They allow for the
/// number of such orders, so that some swap stands out by chance at most 5% of the time, and some other order 2%.
const STANDARD_ERRORS: [f64; CLASSES + 1] = [0.0, 0.0, 2.82, 3.86, 4.21, 4.45, 4.60, 4.60];
/// An answer whose own class does not count must be this many times as common for its new class as for the others.
const MIN_SPECIFICITY: f64 = 2.0;
/// A class whose own answer is given up must get its new answer this many times as often.
const MIN_REPLACEMENT: f64 = 3.0;

/// The gain in balanced accuracy that method 2 asks for.
const METHOD_2_MIN_GAIN: f64 = 0.2;
/// The images that method 2 asks for.
const METHOD_2_MIN_IMAGES: usize = 50;
/// A cost for each class that is moved. It only breaks method 2's ties, in favour of the fewest changes.
const COST_OF_A_CHANGE: f64 = 1e-9;

/// For each class, the index of the answer that is read as that class.
type Order = [usize; CLASSES];

/// The order in which the answers are read now.
const GIVEN: Order = [0, 1, 2, 3, 4, 5, 6];

/// Another way to read a candidate's answers, by which it would score clearly better.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reordering {
    /// The balanced accuracy that it would have.
    pub balanced_accuracy: f64,
    /// Each answer that would have to be read as another class, and that class.
    pub read_as: BTreeMap<Emotion, Emotion>,
}

impl Reordering {
    /// The order whose gain is surest, if that is more than chance and large enough to matter.
    pub(super) fn of(confusion: &Confusion, classes: &[(Emotion, Subset)]) -> Option<Self> {
        let rates = Rates::new(confusion, classes);
        let best = best_order(GIVEN, 0, &|order| rates.sure_gain(order));
        let balanced_gain = gain(balanced_accuracy, confusion, best);
        let largest_gain = balanced_gain.max(gain(accuracy, confusion, best));
        (balanced_gain > 0.0 && largest_gain >= MIN_GAIN).then(|| Self::new(confusion, best))
    }

    /// The best of all orders, if it is much better than the given one.
    pub(super) fn by_method_2(confusion: &Confusion, images: usize) -> Option<Self> {
        if images < METHOD_2_MIN_IMAGES {
            return None;
        }
        let merit = |order: Order| {
            let cost = COST_OF_A_CHANGE * moved_classes(order).count() as f64;
            balanced_accuracy(confusion, order) - cost
        };
        let best = best_order(GIVEN, 0, &merit);
        let is_much_better = gain(balanced_accuracy, confusion, best) >= METHOD_2_MIN_GAIN;
        is_much_better.then(|| Self::new(confusion, best))
    }

    fn new(confusion: &Confusion, order: Order) -> Self {
        let read_as = moved_classes(order)
            .map(|class| (Emotion::ALL[order[class]], Emotion::ALL[class]))
            .collect();
        Self {
            balanced_accuracy: balanced_accuracy(confusion, order),
            read_as,
        }
    }
}

/// How the images of each class were answered. `None` for a class that does not count.
struct Rates([Option<ClassRates>; CLASSES]);

#[derive(Clone, Copy)]
struct ClassRates {
    /// The share of its images that got each answer.
    of_answer: [f64; CLASSES],
    people: f64,
}

impl Rates {
    fn new(confusion: &Confusion, classes: &[(Emotion, Subset)]) -> Self {
        let mut rates = [None; CLASSES];
        for (class, subset) in classes {
            if subset.people >= MIN_CLASS_PEOPLE {
                let counts = confusion[class];
                let total = counts.iter().sum::<usize>() as f64;
                rates[class.index()] = Some(ClassRates {
                    of_answer: std::array::from_fn(|answer| counts[answer] as f64 / total),
                    people: subset.people as f64,
                });
            }
        }
        Self(rates)
    }

    /// The sum of the recalls that an order gains, less what chance could explain. The variance is McNemar's.
    fn sure_gain(&self, order: Order) -> f64 {
        let mut gain = 0.0;
        let mut variance = 0.0;
        for class in moved_classes(order) {
            let Some(rates) = &self.0[class] else {
                continue;
            };
            if self.could_be_bias(order, class, rates) {
                return f64::NEG_INFINITY;
            }
            let before = rates.of_answer[class];
            let after = rates.of_answer[order[class]];
            gain += after - before;
            variance += (after + before) / rates.people;
        }
        gain - STANDARD_ERRORS[moved_classes(order).count()] * variance.sqrt()
    }

    /// Whether this class could gain only because the model favours its new answer, as a constant answer does.
    ///
    /// Among classes that count, a favoured answer loses in one class what it gains in another. But it costs nothing
    /// to take an answer from a class that the corpus lacks, or to give one to it.
    fn could_be_bias(&self, order: Order, class: usize, rates: &ClassRates) -> bool {
        let answer = order[class];
        let rate = rates.of_answer[answer];
        let is_taken_freely = self.0[answer].is_none();
        if is_taken_freely {
            let others = (0..CLASSES).filter(|&other| other != class);
            let elsewhere = mean(others.filter_map(|other| Some(self.0[other]?.of_answer[answer])));
            if elsewhere.is_none_or(|elsewhere| rate < MIN_SPECIFICITY * elsewhere) {
                return true;
            }
        }
        let is_given_up =
            (0..CLASSES).any(|other| order[other] == class && self.0[other].is_none());
        is_given_up && rate < MIN_REPLACEMENT * rates.of_answer[class]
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

/// How much better an order scores than the given one.
fn gain(score: fn(&Confusion, Order) -> f64, confusion: &Confusion, order: Order) -> f64 {
    score(confusion, order) - score(confusion, GIVEN)
}

fn accuracy(confusion: &Confusion, order: Order) -> f64 {
    let right = confusion
        .iter()
        .map(|(label, counts)| counts[order[label.index()]]);
    let total: usize = confusion.values().flatten().sum();
    right.sum::<usize>() as f64 / total as f64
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
    fn method_2_points_out_only_a_large_gain_and_with_the_fewest_changes() {
        let swap = BTreeMap::from([(Anger, Disgust), (Disgust, Anger)]);
        // Of each of two classes' 100 images, so many are taken for the other.
        for (swapped, wanted) in [(0, None), (55, None), (65, Some(&swap)), (100, Some(&swap))] {
            let right = 100 - swapped;
            let confusion = Confusion::from([
                (Anger, [right, swapped, 0, 0, 0, 0, 0, 0]),
                (Disgust, [swapped, right, 0, 0, 0, 0, 0, 0]),
            ]);
            let found = Reordering::by_method_2(&confusion, 200).map(|found| found.read_as);
            assert_eq!(found.as_ref(), wanted, "{swapped} swapped");
        }
    }
}
