//! Splits. They follow from digests of names alone, so they are the same on any machine and in any order.

use std::collections::BTreeMap;

use super::listing::Item;
use crate::data::suite::Role;
use crate::record::clusters::clusters;
use crate::record::manifest::{Entry, Split};
use crate::record::suite::Splits;
use crate::util::digest::Digest;

/// The number of folds, and each image's. A person stays in one fold, and the folds are about equally large.
pub fn folds(entries: &[Entry]) -> Result<(usize, Vec<usize>), String> {
    const MAX_FOLDS: usize = 10;
    let numbers = clusters(entries.iter().map(|entry| &entry.facts));
    let mut groups = vec![Group::new(); numbers.iter().max().map_or(0, |last| last + 1)];
    numbers
        .into_iter()
        .enumerate()
        .for_each(|(index, number)| groups[number].push(index));
    if groups.len() < 3 {
        return Err(format!(
            "cross-validation needs 3 people, and it has {}; set `split = \"test\"`",
            groups.len()
        ));
    }
    // Single images are dealt out class by class, so that each fold gets its share of each.
    groups.sort_by_cached_key(|group| {
        let first = &entries[group[0]];
        (
            std::cmp::Reverse(group.len()),
            first.label,
            Digest::of(first.path.as_bytes()),
        )
    });
    let (mut sizes, mut folds) = (vec![0; groups.len().min(MAX_FOLDS)], vec![0; entries.len()]);
    for group in groups {
        let smallest = (0..sizes.len())
            .min_by_key(|&fold| sizes[fold])
            .expect("counted above");
        sizes[smallest] += group.len();
        group.into_iter().for_each(|index| folds[index] = smallest);
    }
    Ok((sizes.len(), folds))
}

/// Images that stay together, by their places among the items.
type Group = Vec<usize>;

/// Each item's split. The items are in order of path.
pub fn assign(items: &[Item], role: Role, splits: Splits) -> Result<Vec<Split>, String> {
    let has = |split| items.iter().any(|item| item.split == Some(split));
    let mut sides = vec![Split::Test; items.len()];
    match role {
        Role::Test | Role::CrossValidate => {}
        Role::Auto if !has(Split::Validation) && !has(Split::Test) => {
            let (held_out, strata) = (
                items.len().div_ceil(5),
                strata(items, (0..items.len()).collect(), splits),
            );
            cut(
                strata,
                &[
                    (Split::Test, held_out.div_ceil(2)),
                    (Split::Validation, held_out / 2),
                ],
                &mut sides,
            )?;
        }
        Role::Auto if !has(Split::Train) => {
            return Err(
                "it has no training images; set `split = \"test\"` to make it a target only".into(),
            );
        }
        Role::Auto => {
            for (side, item) in sides.iter_mut().zip(items) {
                *side = item.split.unwrap_or(Split::Train);
            }
            // With one held-out part, that part is the test, and validation is cut from training, as in the paper.
            if !(has(Split::Validation) && has(Split::Test)) {
                let training: Vec<_> = (0..items.len())
                    .filter(|&index| sides[index] == Split::Train)
                    .collect();
                sides.fill(Split::Test);
                let validation = training.len().div_ceil(5);
                cut(
                    strata(items, training, splits),
                    &[(Split::Validation, validation)],
                    &mut sides,
                )?;
            }
        }
    }
    Ok(sides)
}

/// Groups in a shuffled order: one list if people are to stay together, else a list for each class.
fn strata(items: &[Item], chosen: Vec<usize>, splits: Splits) -> Vec<Vec<Group>> {
    let name = |index: usize| {
        items[index]
            .facts
            .person
            .as_ref()
            .or(items[index].facts.video.as_ref())
    };
    let by_person = splits == Splits::Honest && chosen.iter().any(|&index| name(index).is_some());
    let numbers = if by_person {
        clusters(chosen.iter().map(|&index| &items[index].facts))
    } else {
        (0..chosen.len()).collect()
    };
    let mut groups = vec![Group::new(); numbers.iter().max().map_or(0, |last| last + 1)];
    numbers
        .into_iter()
        .zip(chosen)
        .for_each(|(number, index)| groups[number].push(index));
    groups.sort_by_cached_key(|group| match name(group[0]).filter(|_| by_person) {
        Some(name) => Digest::of(name.to_lowercase().as_bytes()),
        None => Digest::of(items[group[0]].path.as_bytes()),
    });
    let mut strata = BTreeMap::<_, Vec<Group>>::new();
    for group in groups {
        strata
            .entry((!by_person).then(|| items[group[0]].label))
            .or_default()
            .push(group);
    }
    strata.into_values().collect()
}

/// Gives each held-out side its number of images, drawn evenly from the strata, and the rest to training. No side is left empty.
fn cut(
    mut strata: Vec<Vec<Group>>,
    shares: &[(Split, usize)],
    sides: &mut [Split],
) -> Result<(), String> {
    let count = |strata: &[Vec<Group>]| strata.iter().map(Vec::len).sum::<usize>();
    if count(&strata) <= shares.len() {
        return Err(format!(
            "a split needs {} people (or images, where people are unknown), and it has {}; add more, or set `split = \"test\"`",
            shares.len() + 1,
            count(&strata)
        ));
    }
    let sizes: Vec<usize> = strata
        .iter()
        .map(|groups| groups.iter().map(Vec::len).sum())
        .collect();
    for (number, &(split, share)) in shares.iter().enumerate() {
        // A group must remain for training and for each later side.
        let mut spare = count(&strata) - (shares.len() - number);
        let (mut taken, mut owed) = (Vec::new(), 0.0);
        for (groups, &size) in strata.iter_mut().zip(&sizes) {
            owed += (share * size) as f64 / sizes.iter().sum::<usize>() as f64;
            // First those that fit, so that one prolific person cannot fill a side; then any that comes closer.
            for part_that_must_fit in [1.0, 0.5] {
                taken.extend(groups.extract_if(.., |group| {
                    let fits = spare > 0 && part_that_must_fit * group.len() as f64 <= owed;
                    if fits {
                        (owed, spare) = (owed - group.len() as f64, spare - 1);
                    }
                    fits
                }));
            }
        }
        if taken.is_empty() {
            let groups = strata
                .iter_mut()
                .max_by_key(|groups| groups.len())
                .expect("counted above");
            let smallest = (0..groups.len())
                .min_by_key(|&index| groups[index].len())
                .expect("counted above");
            taken.push(groups.remove(smallest));
        }
        taken
            .into_iter()
            .flatten()
            .for_each(|index| sides[index] = split);
    }
    strata
        .into_iter()
        .flatten()
        .flatten()
        .for_each(|index| sides[index] = Split::Train);
    Ok(())
}
