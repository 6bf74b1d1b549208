//! A deciding cell in detail: by class, by group, and by how sure the candidate was.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::interval::{Estimate, Interval};
use super::{ALPHA, Results, Subset, mean};
use crate::record::emotion::{CLASSES, Emotion};

const BINS: usize = 10;
/// Another order of the classes is pointed out if it gains this much balanced accuracy, on at least so many images.
const SUSPICIOUS: (f64, usize) = (0.2, 50);

#[derive(Clone, Serialize, Deserialize)]
pub struct Detail {
    /// A class's `accuracy` is its recall.
    pub classes: Vec<Group>,
    /// An attribute has no groups if it has too many values.
    pub attributes: BTreeMap<String, Vec<Group>>,
    /// The small classes and groups of a sealed corpus, which are left out.
    pub hidden: usize,
    /// For each label, the count of each answer in the order of the classes, and then of none. Over all seeds.
    pub confusion: Option<BTreeMap<Emotion, [usize; CLASSES + 1]>>,
    pub calibration: Option<Calibration>,
    /// The classes that none of the candidate's labels stands for.
    pub unreachable: Vec<Emotion>,
    pub better_order: Option<Reordering>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub images: usize,
    pub people: usize,
    pub too_few: bool,
    pub accuracy: Interval,
    /// The share of its images that got no class.
    pub unanswered: f64,
    /// The share in which the tool's own detector found no face.
    pub undetected: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Calibration {
    pub confidence: f64,
    pub accuracy: f64,
    /// The mean distance of confidence from accuracy, over ten bins of equal width.
    pub error: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Reordering {
    pub balanced_accuracy: f64,
    /// Each answer that would have to be read as another class, and that class.
    pub read_as: BTreeMap<Emotion, Emotion>,
}

impl Detail {
    pub(super) fn of(results: &Results) -> Self {
        let (target, mut confusion) = (results.target, BTreeMap::<_, [usize; CLASSES + 1]>::new());
        for (answer, &label) in results
            .seeds
            .iter()
            .flat_map(|answers| answers.iter().zip(&target.labels))
        {
            confusion.entry(label).or_default()
                [answer.predicted().map_or(CLASSES, Emotion::index)] += 1;
        }
        let group = |name: &str, subset: &Subset| {
            let within = |values: &[f64]| {
                mean(subset.images.iter().map(|&image| values[image])).unwrap_or_default()
            };
            (!subset.is_hidden).then(|| Group {
                name: name.to_owned(),
                images: subset.images.len(),
                people: subset.people,
                too_few: subset.is_too_few(),
                accuracy: subset.share(&results.right).interval(ALPHA),
                unanswered: 1.0 - within(&results.answered),
                undetected: target.undetected.as_deref().map(within),
            })
        };
        let groups = |groups: &[(String, Subset)]| {
            groups
                .iter()
                .filter_map(|(name, subset)| group(name, subset))
                .collect()
        };
        let subsets = target
            .classes
            .iter()
            .map(|class| &class.1)
            .chain(target.attributes.values().flatten().map(|group| &group.1));
        let header = &results.evidence.header;
        Self {
            classes: target
                .classes
                .iter()
                .filter_map(|(class, subset)| group(class.name(), subset))
                .collect(),
            attributes: target
                .attributes
                .iter()
                .map(|(name, all)| (name.clone(), groups(all)))
                .collect(),
            hidden: subsets.filter(|subset| subset.is_hidden).count(),
            calibration: Calibration::of(results),
            unreachable: header
                .rules
                .as_ref()
                .map(|rules| rules.unreachable(&header.labels_used))
                .unwrap_or_default(),
            better_order: Some(&confusion)
                .filter(|_| header.rules.is_some() && target.labels.len() >= SUSPICIOUS.1)
                .and_then(Reordering::of),
            // Each count would tell of a few images.
            confusion: (!target.is_sealed).then_some(confusion),
        }
    }
}

impl Calibration {
    /// Over the answers that come with a probability.
    fn of(results: &Results) -> Option<Self> {
        let mut bins = [[0.0; 3]; BINS];
        for (answer, &label) in results
            .seeds
            .iter()
            .flat_map(|answers| answers.iter().zip(&results.target.labels))
        {
            let Some(confidence) = answer.confidence().map(f64::from) else {
                continue;
            };
            let [count, sure, right] =
                &mut bins[((confidence * BINS as f64) as usize).min(BINS - 1)];
            (*count, *sure, *right) = (
                *count + 1.0,
                *sure + confidence,
                *right + f64::from(answer.predicted() == Some(label)),
            );
        }
        let sum = |term: fn(&[f64; 3]) -> f64| bins.iter().map(term).sum::<f64>();
        let count = Some(sum(|bin| bin[0])).filter(|&count| count > 0.0)?;
        let [confidence, accuracy, error] = [
            sum(|bin| bin[1]),
            sum(|bin| bin[2]),
            sum(|bin| (bin[1] - bin[2]).abs()),
        ];
        Some(Self {
            confidence: confidence / count,
            accuracy: accuracy / count,
            error: error / count,
        })
    }
}

impl Reordering {
    /// Tries every order. Of equal ones, it takes that with the fewest changes.
    fn of(confusion: &BTreeMap<Emotion, [usize; CLASSES + 1]>) -> Option<Self> {
        fn best(
            order: &mut [usize; CLASSES],
            fixed: usize,
            merit: &dyn Fn(&[usize; CLASSES]) -> f64,
        ) -> [usize; CLASSES] {
            (fixed..CLASSES).fold(*order, |found, other| {
                order.swap(fixed, other);
                let tried = best(order, fixed + 1, merit);
                order.swap(fixed, other);
                if merit(&tried) > merit(&found) {
                    tried
                } else {
                    found
                }
            })
        }
        // `order` gives the answer that is read as each class.
        let score = |order: &[usize; CLASSES]| {
            let recall = |(label, row): (&Emotion, &[usize; _])| {
                row[order[label.index()]] as f64 / row.iter().sum::<usize>() as f64
            };
            mean(confusion.iter().map(recall)).unwrap_or_default()
        };
        let changes =
            |order: [usize; CLASSES]| (0..CLASSES).filter(move |&class| order[class] != class);
        let given = std::array::from_fn(|class| class);
        let order = best(&mut { given }, 0, &|order| {
            score(order) - 1e-9 * changes(*order).count() as f64
        });
        let read_as = changes(order)
            .map(|class| (Emotion::ALL[order[class]], Emotion::ALL[class]))
            .collect();
        (score(&order) - score(&given) >= SUSPICIOUS.0).then(|| Self {
            balanced_accuracy: score(&order),
            read_as,
        })
    }
}
