//! The usual scores of one set of answers. An image that got no answer counts as wrong.

use serde::{Deserialize, Serialize};

use crate::record::emotion::{CLASSES, Emotion};
use crate::record::evidence::Answer;

/// Fractions. Averages are over the classes that the target has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    pub accuracy: f64,
    pub weighted_f1: f64,
    pub macro_f1: f64,
    pub balanced_accuracy: f64,
}

impl Metrics {
    pub fn of(labels: &[Emotion], answers: &[Answer]) -> Self {
        let (mut actual, mut claimed, mut right) = ([0.0; CLASSES], [0.0; CLASSES], [0.0; CLASSES]);
        for (&label, answer) in labels.iter().zip(answers) {
            actual[label.index()] += 1.0;
            if let Some(predicted) = answer.predicted() {
                claimed[predicted.index()] += 1.0;
                right[predicted.index()] += f64::from(predicted == label);
            }
        }
        let present = (0..CLASSES).filter(|&class| actual[class] > 0.0);
        let (images, classes) = (labels.len() as f64, present.clone().count() as f64);
        let f1 = |class: usize| 2.0 * right[class] / (actual[class] + claimed[class]);
        Self {
            accuracy: right.iter().sum::<f64>() / images,
            weighted_f1: present
                .clone()
                .map(|class| f1(class) * actual[class])
                .sum::<f64>()
                / images,
            macro_f1: present.clone().map(f1).sum::<f64>() / classes,
            balanced_accuracy: present
                .map(|class| right[class] / actual[class])
                .sum::<f64>()
                / classes,
        }
    }

    pub fn mean(all: &[Self]) -> Self {
        let mean =
            |metric: fn(&Self) -> f64| all.iter().map(metric).sum::<f64>() / all.len() as f64;
        Self {
            accuracy: mean(|one| one.accuracy),
            weighted_f1: mean(|one| one.weighted_f1),
            macro_f1: mean(|one| one.macro_f1),
            balanced_accuracy: mean(|one| one.balanced_accuracy),
        }
    }
}
