//! Finds the ids that only name copies of other people's pictures, such as a subject `augmented`.
//!
//! Such an id is no person. If it were one, its copies would join everyone that they show into one cluster.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::record::manifest::Facts;

/// An image's person, or failing that its video.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Id {
    Person(String),
    Video(String),
}

impl Id {
    fn of(facts: &Facts) -> Option<Self> {
        match (&facts.person, &facts.video) {
            (Some(person), _) => Some(Self::Person(person.to_lowercase())),
            (None, Some(video)) => Some(Self::Video(video.to_lowercase())),
            (None, None) => None,
        }
    }
}

/// For each image, whether its id is an alias: one whose every picture is also under an id that is none.
///
/// `pictures` has the first image of each image's picture. In an independent corpus, an image with no id is a person.
pub(super) fn under_aliases(
    facts: &[&Facts],
    pictures: &[usize],
    is_independent: bool,
) -> Vec<bool> {
    let ids: Vec<_> = facts.iter().map(|facts| Id::of(facts)).collect();
    let mut pictures_of = BTreeMap::<_, BTreeSet<_>>::new();
    // For each picture, how many ids have it.
    let mut holders = vec![0_usize; pictures.len()];
    for (id, &picture) in ids.iter().zip(pictures) {
        let is_new_holder = match id {
            Some(id) => pictures_of.entry(id).or_default().insert(picture),
            None => is_independent,
        };
        holders[picture] += usize::from(is_new_holder);
    }

    // Where all of a person's pictures are copied, nothing says which is the original. So the ids that look least
    // like a person are tried first: one with most of the corpus, then videos and single pictures, then the largest.
    let all = BTreeSet::from_iter(pictures).len();
    let mut suspects = Vec::from_iter(pictures_of);
    suspects.sort_by_key(|(id, own)| {
        let is_slight = own.len() == 1 || matches!(id, Id::Video(_));
        Reverse((2 * own.len() > all, is_slight, own.len()))
    });
    let mut aliases = BTreeSet::new();
    for (id, own) in suspects {
        if own.iter().all(|&picture| holders[picture] > 1) {
            for picture in own {
                holders[picture] -= 1;
            }
            aliases.insert(id);
        }
    }
    let is_alias = |id: &Option<Id>| id.as_ref().is_some_and(|id| aliases.contains(id));
    ids.iter().map(is_alias).collect()
}
