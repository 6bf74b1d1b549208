//! The best reading of what a corpus shares, where there are only the counts between splits, as in format 2.

use std::collections::HashSet;

use super::{BaselineFlaw, Evidence, Holder, is_over_a_tenth};
use crate::record::suite::Splits;
use crate::record::test_set::TestImage;

/// How many of a corpus's test images and test people are elsewhere. One that is in two splits counts twice.
#[derive(Clone, Copy, Default)]
pub(super) struct Shared {
    pub images: usize,
    pub people: usize,
}

impl Evidence {
    /// What the test split of the corpus with this name shares with these holders.
    pub(super) fn shared_by_leaks(&self, name: &str, holders: &[Holder]) -> Shared {
        let header = &self.header;
        let test_split = format!("{name}/test");
        let mut shared = Shared::default();
        for leak in &header.leakage {
            if leak.b != test_split || leak.a == test_split {
                continue;
            }
            let (corpus, split) = leak.a.split_once('/').unwrap_or_default();
            let has = |holder: fn(String) -> Holder| holders.contains(&holder(corpus.to_owned()));
            let is_whole = has(Holder::Corpus) || (has(Holder::Tests) && split == "test");
            let is_given = has(Holder::Training) && header.is_learned(corpus, split);
            // Honest splits of format 2 left out the copies of test images, and kept their people.
            if is_whole || (is_given && header.splits == Splits::Paper) {
                shared.images = shared.images.saturating_add(leak.near);
            }
            if is_whole || is_given {
                shared.people = shared.people.saturating_add(leak.people);
            }
        }
        shared
    }

    /// Whether that is over a tenth of the corpus's test images or people. Of a withheld corpus, any is.
    pub(super) fn is_much_of(&self, name: &str, shared: Shared) -> bool {
        let images = &self.test_set(name).images;
        let people: HashSet<_> = images
            .iter()
            .filter_map(|image| image.facts.person.as_ref())
            .collect();
        is_over_a_tenth(shared.images, images.len()) || is_over_a_tenth(shared.people, people.len())
    }

    /// Why a model that is trained on the split of the corpus with this name could recognise its test images.
    pub(super) fn split_flaw_by_leaks(&self, name: &str) -> Option<BaselineFlaw> {
        let images = &self.test_set(name).images;
        let shared = self.shared_by_leaks(name, &[Holder::Training(name.to_owned())]);
        let is_unnamed =
            |image: &&TestImage| image.facts.person.is_none() && image.facts.video.is_none();
        let unnamed = images.iter().filter(is_unnamed).count();
        if shared.people > 0 {
            Some(BaselineFlaw::SharesPeople)
        } else if is_over_a_tenth(shared.images, images.len()) {
            Some(BaselineFlaw::SharesCopies)
        } else if is_over_a_tenth(unnamed, images.len()) && !self.header.corpus(name).independent {
            Some(BaselineFlaw::PeopleUnknown)
        } else {
            None
        }
    }
}
