//! Counts the pictures and the people that each two splits of a suite share.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Copies, CorpusSplit, entries};
use crate::data::links::full_name;
use crate::record::emotion::Emotion;
use crate::record::evidence::Leak;

/// What the images of one split have in common with another split.
#[derive(Default)]
struct Shared {
    /// The counts of images.
    leak: Leak,
    /// Names in lower case.
    people: BTreeSet<String>,
}

/// How one image is repeated in some split.
#[derive(Default)]
struct Repeat {
    /// With the very same pixels.
    is_exact: bool,
    /// Under another label.
    has_other_label: bool,
}

/// Who is pictured.
#[derive(PartialEq, Eq, Hash)]
struct Person {
    /// In lower case.
    name: String,
    /// The only corpus in which the name means this person. It is `None` for a full name.
    corpus: Option<usize>,
}

impl Copies<'_> {
    /// Every ordered pair of splits that shares anything. A split paired with itself counts its repeats.
    pub fn leaks(&self) -> Vec<Leak> {
        // The key `[a, b]` counts the images of `b` that are also in `a`.
        let mut pairs = BTreeMap::<[CorpusSplit; 2], Shared>::new();
        let mut splits_of_people = HashMap::<Person, BTreeSet<CorpusSplit>>::new();
        for (location, entry) in entries(self.corpora) {
            let split = CorpusSplit {
                corpus: location.corpus,
                split: entry.split,
            };
            let person = entry.facts.person.as_deref();
            let full_name = person.and_then(full_name);
            let corpus = full_name.is_none().then_some(location.corpus);
            let name = full_name.or_else(|| person.map(str::to_lowercase));
            for (other, repeat) in self.repeats(self.picture_at(location), split, entry.label) {
                let shared = pairs.entry([other, split]).or_default();
                shared.leak.exact += usize::from(repeat.is_exact);
                shared.leak.near += 1;
                shared.leak.conflicting_labels += usize::from(repeat.has_other_label);
                if other != split
                    && let Some(name) = &name
                {
                    shared.people.insert(name.clone());
                }
            }
            if let Some(name) = name {
                let person = Person { name, corpus };
                splits_of_people.entry(person).or_default().insert(split);
            }
        }

        for (person, splits) in &splits_of_people {
            for &a in splits {
                for &b in splits.iter().filter(|&&b| b != a) {
                    let shared = pairs.entry([a, b]).or_default();
                    shared.people.insert(person.name.clone());
                }
            }
        }

        pairs
            .into_iter()
            .map(|([a, b], shared)| Leak {
                a: self.name_of(a),
                b: self.name_of(b),
                people: shared.people.len(),
                ..shared.leak
            })
            .collect()
    }

    /// The splits in which an image, given by its picture, split and label, is found again.
    fn repeats(
        &self,
        own_picture: usize,
        split: CorpusSplit,
        label: Emotion,
    ) -> BTreeMap<CorpusSplit, Repeat> {
        let mut repeats = BTreeMap::<CorpusSplit, Repeat>::new();
        let of_family = self.family_appearances.get(&self.families[own_picture]);
        for (appearances, is_exact) in [
            (self.appearances.get(own_picture), true),
            (of_family, false),
        ] {
            for appearance in appearances.into_iter().flatten() {
                let is_the_image_itself =
                    appearance.split == split && appearance.label == label && appearance.count == 1;
                if is_the_image_itself {
                    continue;
                }
                let repeat = repeats.entry(appearance.split).or_default();
                repeat.is_exact |= is_exact;
                repeat.has_other_label |= appearance.label != label;
            }
        }
        repeats
    }

    fn name_of(&self, CorpusSplit { corpus, split }: CorpusSplit) -> String {
        format!("{}/{split}", self.corpora[corpus].name())
    }
}
