//! Splits and folds. They follow from digests of names alone, so they are the same on any machine and in any order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::listing::Item;
use crate::data::suite::Role;
use crate::record::clusters::clusters;
use crate::record::manifest::{Entry, Split};
use crate::record::suite::Splits;
use crate::util::digest::Digest;

/// One image in this many is held out of training.
const HELD_OUT_ONE_IN: usize = 5;
/// One fold each for training, validation and test.
pub const MIN_FOLDS: usize = 3;
const MAX_FOLDS: usize = 10;

/// Why a corpus cannot be split.
#[derive(Debug, thiserror::Error)]
pub enum SplitError {
    /// Its official splits are all held out.
    #[error("it has no training images; set `split = \"test\"` to make it a target only")]
    NoTraining,
    /// Some split would be empty.
    #[error(
        "a split needs {needed} people (or images, where people are unknown), and it has {found}; \
         add more, or set `split = \"test\"`"
    )]
    TooFewForSplits { needed: usize, found: usize },
    /// Some fold would be empty.
    #[error("cross-validation needs {MIN_FOLDS} people, and it has {0}; set `split = \"test\"`")]
    TooFewForFolds(usize),
}

/// The indices of images that must stay together: one person's, one video's, or a single image.
type Group = Vec<usize>;
/// Groups of which each split gets its share, in a shuffled order.
type Stratum = Vec<Group>;

/// The number of images that a held-out split should get.
#[derive(Clone, Copy)]
struct Quota {
    split: Split,
    images: usize,
}

/// Each item's split. The items are in order of path.
pub fn assign(items: &[Item], role: Role, splits: Splits) -> Result<Vec<Split>, SplitError> {
    // Whatever is not divided below is a test image.
    let mut assigned = vec![Split::Test; items.len()];
    match role {
        Role::Test | Role::CrossValidate => return Ok(assigned),
        Role::Auto => {}
    }
    let has_official = |split| items.iter().any(|item| item.split == Some(split));
    let has_validation = has_official(Split::Validation);
    let has_test = has_official(Split::Test);

    // With no official held-out split, the corpus is divided 80/10/10.
    if !has_validation && !has_test {
        let held_out = items.len().div_ceil(HELD_OUT_ONE_IN);
        let test = Quota {
            split: Split::Test,
            images: held_out.div_ceil(2),
        };
        let validation = Quota {
            split: Split::Validation,
            images: held_out / 2,
        };
        let strata = stratify(items, (0..items.len()).collect(), splits);
        divide(strata, &[test, validation], &mut assigned)?;
        return Ok(assigned);
    }
    if !has_official(Split::Train) {
        return Err(SplitError::NoTraining);
    }
    let official = |item: &Item| item.split.unwrap_or(Split::Train);
    if has_validation && has_test {
        return Ok(items.iter().map(official).collect());
    }

    // With one, that split is the test, and validation is taken from training, as in the paper.
    let training: Vec<_> = (0..items.len())
        .filter(|&index| official(&items[index]) == Split::Train)
        .collect();
    let validation = Quota {
        split: Split::Validation,
        images: training.len().div_ceil(HELD_OUT_ONE_IN),
    };
    let strata = stratify(items, training, splits);
    divide(strata, &[validation], &mut assigned)?;
    Ok(assigned)
}

/// Groups the `chosen` items: into one stratum if people are to stay together, else into one for each class.
fn stratify(items: &[Item], chosen: Vec<usize>, splits: Splits) -> Vec<Stratum> {
    let person_or_video = |index: usize| {
        let facts = &items[index].facts;
        facts.person.as_ref().or(facts.video.as_ref())
    };
    let by_person =
        splits == Splits::Honest && chosen.iter().any(|&index| person_or_video(index).is_some());
    let group_numbers = if by_person {
        clusters(chosen.iter().map(|&index| &items[index].facts))
    } else {
        (0..chosen.len()).collect()
    };
    let mut groups = gather(group_numbers, chosen);
    // Sorting by a digest is the shuffle.
    groups.sort_by_cached_key(|group| match person_or_video(group[0]) {
        Some(name) if by_person => Digest::of(name.to_lowercase().as_bytes()),
        _ => Digest::of(items[group[0]].path.as_bytes()),
    });
    if by_person {
        return vec![groups];
    }
    let mut by_class = BTreeMap::<_, Stratum>::new();
    for group in groups {
        let label = items[group[0]].label;
        by_class.entry(label).or_default().push(group);
    }
    by_class.into_values().collect()
}

/// Puts each of `indices` in the group that `group_numbers` gives for it.
fn gather(group_numbers: Vec<usize>, indices: impl IntoIterator<Item = usize>) -> Vec<Group> {
    let count = group_numbers.iter().max().map_or(0, |last| last + 1);
    let mut groups = vec![Group::new(); count];
    for (number, index) in group_numbers.into_iter().zip(indices) {
        groups[number].push(index);
    }
    groups
}

/// Fills each quota evenly from the strata, and gives the rest to training. No split is left empty.
fn divide(
    mut strata: Vec<Stratum>,
    quotas: &[Quota],
    assigned: &mut [Split],
) -> Result<(), SplitError> {
    let needed = quotas.len() + 1;
    let found = count_groups(&strata);
    if found < needed {
        return Err(SplitError::TooFewForSplits { needed, found });
    }
    let sizes: Vec<usize> = strata
        .iter()
        .map(|groups| groups.iter().map(Vec::len).sum())
        .collect();
    for (filled, quota) in quotas.iter().enumerate() {
        // A group must remain for training and for each later quota.
        let max_groups = count_groups(&strata) - (quotas.len() - filled);
        let mut taken = take_evenly(&mut strata, &sizes, quota.images, max_groups);
        if taken.is_empty() {
            taken.push(take_smallest(&mut strata));
        }
        for index in taken.into_iter().flatten() {
            assigned[index] = quota.split;
        }
    }
    for index in strata.into_iter().flatten().flatten() {
        assigned[index] = Split::Train;
    }
    Ok(())
}

fn count_groups(strata: &[Stratum]) -> usize {
    strata.iter().map(Vec::len).sum()
}

/// Takes groups of about `images` images in all, from each stratum in proportion to its original size in `sizes`.
fn take_evenly(
    strata: &mut [Stratum],
    sizes: &[usize],
    images: usize,
    max_groups: usize,
) -> Vec<Group> {
    let total: usize = sizes.iter().sum();
    let mut taken = Vec::new();
    let mut groups_allowed = max_groups;
    // The images still to take. What one stratum gives too few or too many is carried to the next.
    let mut owed = 0.0;
    for (groups, &size) in strata.iter_mut().zip(sizes) {
        owed += (images * size) as f64 / total as f64;
        // First the groups that fit whole, so that one prolific person cannot fill a split.
        // Then any of which half fits, since taking it comes closer to the quota than leaving it.
        for share_that_must_fit in [1.0, 0.5] {
            taken.extend(groups.extract_if(.., |group| {
                let fits = groups_allowed > 0 && share_that_must_fit * group.len() as f64 <= owed;
                if fits {
                    owed -= group.len() as f64;
                    groups_allowed -= 1;
                }
                fits
            }));
        }
    }
    taken
}

/// Takes the smallest group of the stratum that has the most.
fn take_smallest(strata: &mut [Stratum]) -> Group {
    let groups = strata
        .iter_mut()
        .max_by_key(|groups| groups.len())
        .expect("the groups were counted");
    let smallest = (0..groups.len())
        .min_by_key(|&index| groups[index].len())
        .expect("the groups were counted");
    groups.remove(smallest)
}

/// A corpus's folds for cross-validation. A person stays in one fold, and the folds are about equally large.
pub struct Folds {
    /// How many there are.
    pub count: usize,
    /// The fold of each entry.
    pub of_entry: Vec<usize>,
}

impl Folds {
    /// Gives each person in turn, from the most pictured down, to the fold that is smallest so far.
    ///
    /// `families` has a number for each entry, which copies share. An image of nobody known goes with its first copy.
    /// Other copies do not join their people, or one blank frame that all have would leave a single fold.
    pub fn of(entries: &[Entry], families: &[usize]) -> Result<Self, SplitError> {
        let mut group_numbers = clusters(entries.iter().map(|entry| &entry.facts));
        let mut groups_of_families = HashMap::new();
        for ((entry, family), number) in entries.iter().zip(families).zip(&mut group_numbers) {
            let of_first_copy = *groups_of_families.entry(family).or_insert(*number);
            if entry.facts.person.is_none() && entry.facts.video.is_none() {
                *number = of_first_copy;
            }
        }
        let mut groups = gather(group_numbers, 0..entries.len());
        groups.retain(|group| !group.is_empty());
        if groups.len() < MIN_FOLDS {
            return Err(SplitError::TooFewForFolds(groups.len()));
        }
        // Single images are dealt out class by class, so that each fold gets its share of each.
        groups.sort_by_cached_key(|group| {
            let first = &entries[group[0]];
            let shuffle = Digest::of(first.path.as_bytes());
            (Reverse(group.len()), first.label, shuffle)
        });

        let count = groups.len().min(MAX_FOLDS);
        let mut sizes = vec![0; count];
        let mut of_entry = vec![0; entries.len()];
        for group in groups {
            let smallest = (0..count)
                .min_by_key(|&fold| sizes[fold])
                .expect("the groups were counted");
            sizes[smallest] += group.len();
            for index in group {
                of_entry[index] = smallest;
            }
        }
        Ok(Self { count, of_entry })
    }
}
