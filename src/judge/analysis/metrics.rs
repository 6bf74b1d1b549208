//! The usual scores of one set of answers. An image that got no class counts as wrong.

use serde::{Deserialize, Serialize};

use crate::record::emotion::{CLASSES, Emotion};
use crate::record::evidence::Answer;

/// The usual scores, as fractions. Means are over the classes that the target has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    /// The share of images that were answered rightly.
    pub accuracy: f64,
    /// The mean of the classes' F1 scores, weighted by their numbers of images.
    pub weighted_f1: f64,
    /// The plain mean of the classes' F1 scores.
    pub macro_f1: f64,
    /// The mean of the classes' recalls.
    pub balanced_accuracy: f64,
}

/// Numbers of images, for one class.
#[derive(Clone, Copy, Default)]
struct Counts {
    labelled: f64,
    predicted: f64,
    right: f64,
}

impl Counts {
    fn recall(&self) -> f64 {
        self.right / self.labelled
    }

    fn f1(&self) -> f64 {
        2.0 * self.right / (self.labelled + self.predicted)
    }
}

impl Metrics {
    /// Scores one seed's answers for images with these labels.
    pub fn of(labels: &[Emotion], answers: &[Answer]) -> Self {
        Self::pooling(&[], labels, answers)
    }

    /// The same, with each of the `pooled` classes given the recall and the F1 score that they have together.
    pub(super) fn pooling(pooled: &[Emotion], labels: &[Emotion], answers: &[Answer]) -> Self {
        let mut counts = [Counts::default(); CLASSES];
        for (&label, answer) in labels.iter().zip(answers) {
            counts[label.index()].labelled += 1.0;
            if let Some(predicted) = answer.predicted() {
                counts[predicted.index()].predicted += 1.0;
                counts[predicted.index()].right += f64::from(predicted == label);
            }
        }
        let right: f64 = counts.iter().map(|class| class.right).sum();
        share_equally(&mut counts, pooled);
        let present = counts.iter().filter(|class| class.labelled > 0.0);
        let sum = |term: fn(&Counts) -> f64| present.clone().map(term).sum::<f64>();
        let images = labels.len() as f64;
        let classes = present.clone().count() as f64;
        Self {
            accuracy: right / images,
            weighted_f1: sum(|class| class.f1() * class.labelled) / images,
            macro_f1: sum(Counts::f1) / classes,
            balanced_accuracy: sum(Counts::recall) / classes,
        }
    }

    /// The mean of each score over seeds.
    pub fn mean(seeds: &[Self]) -> Self {
        let mean =
            |metric: fn(&Self) -> f64| seeds.iter().map(metric).sum::<f64>() / seeds.len() as f64;
        Self {
            accuracy: mean(|seed| seed.accuracy),
            weighted_f1: mean(|seed| seed.weighted_f1),
            macro_f1: mean(|seed| seed.macro_f1),
            balanced_accuracy: mean(|seed| seed.balanced_accuracy),
        }
    }
}

fn share_equally(counts: &mut [Counts; CLASSES], classes: &[Emotion]) {
    let mean = |count: fn(&Counts) -> f64| {
        let of_classes = classes.iter().map(|class| count(&counts[class.index()]));
        of_classes.sum::<f64>() / classes.len() as f64
    };
    let share = Counts {
        labelled: mean(|class| class.labelled),
        predicted: mean(|class| class.predicted),
        right: mean(|class| class.right),
    };
    for class in classes {
        counts[class.index()] = share;
    }
}

#[cfg(test)]
mod tests {
    use super::Emotion::{Anger, Fear, Neutral};
    use super::*;

    #[test]
    fn a_missing_answer_is_wrong_and_an_absent_class_does_not_count() {
        let labels = [Anger, Anger, Anger, Fear];
        let says = |class| Answer::Ok(class, None);
        // The last of four answers, after three right ones; the accuracy; and the balanced accuracy.
        for (last, accuracy, balanced_accuracy) in [
            (says(Fear), 1.0, 1.0),
            (says(Anger), 0.75, 0.5),
            (says(Neutral), 0.75, 0.5),
            (Answer::NoFace, 0.75, 0.5),
        ] {
            let found = Metrics::of(&labels, &[says(Anger), says(Anger), says(Anger), last]);
            assert_eq!(found.accuracy, accuracy, "{last:?}");
            assert_eq!(found.balanced_accuracy, balanced_accuracy, "{last:?}");
        }
    }
}
