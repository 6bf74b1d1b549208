//! Whether a candidate is right as often as it says that it is.

use serde::{Deserialize, Serialize};

use crate::record::emotion::Emotion;
use crate::record::evidence::Answer;

const BINS: usize = 10;

/// Confidence beside accuracy, over the answers that come with a confidence.
#[derive(Clone, Serialize, Deserialize)]
pub struct Calibration {
    /// The mean confidence.
    pub confidence: f64,
    /// The share of those answers that are right.
    pub accuracy: f64,
    /// The expected calibration error: the mean distance of confidence from accuracy, over ten bins of equal width.
    pub error: f64,
}

/// Sums over the answers whose confidence lies in one range.
#[derive(Clone, Copy, Default)]
struct Bin {
    answers: f64,
    confidence: f64,
    right: f64,
}

impl Calibration {
    /// Takes each answer with its image's label. `None` if no answer has a confidence.
    pub(super) fn of(answers: impl Iterator<Item = (Answer, Emotion)>) -> Option<Self> {
        let mut bins = [Bin::default(); BINS];
        for (answer, label) in answers {
            let Some(confidence) = answer.confidence().map(f64::from) else {
                continue;
            };
            let index = (confidence * BINS as f64) as usize;
            let bin = &mut bins[index.min(BINS - 1)];
            bin.answers += 1.0;
            bin.confidence += confidence;
            bin.right += f64::from(answer.predicted() == Some(label));
        }
        let sum = |term: fn(&Bin) -> f64| bins.iter().map(term).sum::<f64>();
        let count = sum(|bin| bin.answers);
        if count == 0.0 {
            return None;
        }
        Some(Self {
            confidence: sum(|bin| bin.confidence) / count,
            accuracy: sum(|bin| bin.right) / count,
            error: sum(|bin| (bin.confidence - bin.right).abs()) / count,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Emotion::{Anger, Fear};
    use super::*;

    #[test]
    fn errors_cancel_within_a_bin_and_not_between_bins() {
        // The confidences of a right answer and of a wrong one, and the error.
        for (right, wrong, error) in [
            (Some(1.0), Some(0.0), Some(0.0)),
            (Some(0.5), Some(0.5), Some(0.0)),
            (Some(0.25), Some(0.75), Some(0.75)),
            (Some(0.75), None, Some(0.25)),
            (None, None, None),
        ] {
            let answers = [Answer::Ok(Fear, right), Answer::Ok(Anger, wrong)];
            let found = Calibration::of(answers.into_iter().map(|answer| (answer, Fear)));
            assert_eq!(found.map(|found| found.error), error, "{answers:?}");
        }
    }
}
