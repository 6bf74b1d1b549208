//! Classes and groups of a target's images, and which of them a sealed corpus must hide.

use std::collections::{BTreeMap, HashSet};

use super::{MIN_PEOPLE, Sample};

/// Some of a target's images: a class or a group.
pub struct Subset {
    /// The images' indices in the target.
    pub images: Vec<usize>,
    /// The number of people, or of pictures where none is named.
    pub people: usize,
    /// Whether a figure for it would give away a sealed corpus's answers.
    pub is_hidden: bool,
}

impl Subset {
    fn new(images: Vec<usize>, clusters: &[usize], is_sealed: bool) -> Self {
        let people: HashSet<_> = images.iter().map(|&image| clusters[image]).collect();
        Self {
            images,
            people: people.len(),
            is_hidden: is_sealed && people.len() < MIN_PEOPLE,
        }
    }

    /// The images of a sample that are in it.
    pub fn of(&self, sample: &Sample) -> Sample {
        sample.within(&self.images)
    }

    /// Whether it has too few people to pass.
    pub fn is_too_few(&self) -> bool {
        self.people < MIN_PEOPLE
    }
}

/// Divides a target's images by their `values`, in order of value. An image with no value is in no subset.
pub(super) fn divide<Value: Ord>(
    values: impl Iterator<Item = Option<Value>>,
    clusters: &[usize],
    is_sealed: bool,
) -> Vec<(Value, Subset)> {
    let mut images_by_value = BTreeMap::<_, Vec<_>>::new();
    for (image, value) in values.enumerate() {
        images_by_value.entry(value).or_default().push(image);
    }
    let mut subsets: Vec<_> = images_by_value
        .into_iter()
        .map(|(value, images)| (value, Subset::new(images, clusters, is_sealed)))
        .collect();
    // The figure for the images with no value follows from the others, so they are protected like any subset.
    protect_remainder(&mut subsets, clusters);
    subsets
        .into_iter()
        .filter_map(|(value, subset)| Some((value?, subset)))
        .collect()
}

/// The whole less the subsets that are shown gives the figure for the hidden ones together. If they hold only a few
/// people, the smallest subset that is shown is hidden too.
fn protect_remainder<Value>(subsets: &mut [(Value, Subset)], clusters: &[usize]) {
    let hidden_people: HashSet<_> = subsets
        .iter()
        .filter(|(_, subset)| subset.is_hidden)
        .flat_map(|(_, subset)| &subset.images)
        .map(|&image| clusters[image])
        .collect();
    if hidden_people.is_empty() || hidden_people.len() >= MIN_PEOPLE {
        return;
    }
    let shown = subsets.iter_mut().filter(|(_, subset)| !subset.is_hidden);
    if let Some((_, smallest)) = shown.min_by_key(|(_, subset)| subset.people) {
        smallest.is_hidden = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which groups are hidden, when they have so many people with one image each.
    fn hidden(people: &[usize], is_sealed: bool) -> Vec<bool> {
        let groups = people.iter().enumerate();
        let values = groups.flat_map(|(group, &count)| std::iter::repeat_n(group, count));
        let clusters: Vec<_> = (0..people.iter().sum()).collect();
        let subsets = divide(values.map(Some), &clusters, is_sealed);
        subsets.iter().map(|(_, subset)| subset.is_hidden).collect()
    }

    #[test]
    fn a_sealed_corpus_hides_small_groups_and_what_would_reveal_them() {
        for (people, is_sealed, wanted) in [
            ([30, 20, 3], false, [false, false, false]),
            ([30, 20, 10], true, [false, false, false]),
            ([30, 20, 9], true, [false, true, true]),
            ([30, 5, 5], true, [false, true, true]),
            ([30, 5, 4], true, [true, true, true]),
        ] {
            assert_eq!(hidden(&people, is_sealed), wanted, "{people:?}");
        }
    }
}
