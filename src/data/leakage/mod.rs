//! Copies of one picture, and people, that appear in more than one part of a suite.

mod compare;
mod search;
mod signature;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::cache::store::{Kind, Store};
use crate::data::corpus::{Corpus, SHARD};
use crate::record::emotion::Emotion;
use crate::record::evidence::Leak;
use crate::record::manifest::{Entry, Split};
use crate::util::digest::Digest;
use crate::util::error::Result;
use crate::util::events;

use self::compare::{Detail, is_copy};
use self::signature::Signature;

/// Raised whenever what counts as a near copy changes.
const VERSION: u32 = 1;
/// Pairs that are compared at a time, which bounds the pictures in memory.
const PAIRS_AT_ONCE: usize = 2048;

/// A corpus, by its place in the suite, and one of its splits.
type Part = (usize, Split);

/// The suite's distinct pictures, and which of them are near copies of each other.
pub struct Copies<'a> {
    corpora: &'a [Corpus],
    /// For each corpus, the picture of each entry.
    pictures: Vec<Vec<usize>>,
    /// For each picture, how often it appears in each part under each label.
    places: Vec<Vec<(Part, Emotion, usize)>>,
    near: HashMap<usize, Vec<usize>>,
}

impl<'a> Copies<'a> {
    pub fn find(corpora: &'a [Corpus], store: &Store) -> Result<Self> {
        let (mut numbers, mut firsts) = (HashMap::new(), Vec::new());
        let mut copies = Self {
            corpora,
            pictures: vec![Vec::new(); corpora.len()],
            places: Vec::new(),
            near: HashMap::new(),
        };
        for (corpus, index, entry) in entries(corpora) {
            let picture = *numbers.entry(entry.pixels).or_insert_with(|| {
                firsts.push((corpus, index));
                copies.places.push(Vec::with_capacity(1));
                firsts.len() - 1
            });
            copies.pictures[corpus].push(picture);
            let (places, part) = (&mut copies.places[picture], (corpus, entry.split));
            match places
                .iter_mut()
                .find(|place| (place.0, place.1) == (part, entry.label))
            {
                Some(place) => place.2 += 1,
                None => places.push((part, entry.label, 1)),
            }
        }
        let key = Digest::of_value(&(
            VERSION,
            Digest::of_parts(entries(corpora).map(|(.., entry)| entry.pixels.0)),
        ));
        let pairs = store.get_or_make(Kind::Copies, key, || {
            Ok(((), near_pairs(corpora, &firsts, store)?))
        })?;
        for &[one, other] in pairs.data::<[u32; 2]>() {
            copies
                .near
                .entry(one as usize)
                .or_default()
                .push(other as usize);
            copies
                .near
                .entry(other as usize)
                .or_default()
                .push(one as usize);
        }
        Ok(copies)
    }

    /// The pixel digests of each two pictures that are near copies.
    pub fn near_pairs(&self) -> impl Iterator<Item = [Digest; 2]> {
        let digests: HashMap<_, _> = entries(self.corpora)
            .map(|(corpus, index, entry)| (self.pictures[corpus][index], entry.pixels))
            .collect();
        let pairs = self.near.iter().flat_map(|(&one, others)| {
            others
                .iter()
                .filter(move |&&other| one < other)
                .map(move |&other| [one, other])
        });
        pairs.map(move |pair| pair.map(|picture| digests[&picture]))
    }

    /// The picture and its near copies.
    fn family(&self, picture: usize) -> impl Iterator<Item = usize> {
        std::iter::once(picture).chain(self.near.get(&picture).into_iter().flatten().copied())
    }

    /// Tells whether an image of this corpus copies a test image: another corpus's, or its own by `is_test`.
    pub fn spoilers(
        &self,
        corpus: usize,
        is_test: impl Fn(usize) -> bool,
    ) -> impl Fn(usize) -> bool {
        let pictures = &self.pictures[corpus];
        let own: HashSet<_> = (0..pictures.len())
            .filter(|&index| is_test(index))
            .map(|index| pictures[index])
            .collect();
        let is_elsewhere = move |&((other, split), ..): &(Part, Emotion, usize)| {
            other != corpus && split == Split::Test
        };
        move |index| {
            self.family(pictures[index]).any(|picture| {
                own.contains(&picture) || self.places[picture].iter().any(is_elsewhere)
            })
        }
    }

    /// Every ordered pair of parts that shares anything. A part paired with itself counts its repeats.
    pub fn leaks(&self) -> Vec<Leak> {
        let (mut leaks, mut people) = (
            BTreeMap::<[Part; 2], Leak>::new(),
            BTreeMap::<[Part; 2], BTreeSet<String>>::new(),
        );
        let mut appearances = HashMap::<(Option<usize>, String), BTreeSet<Part>>::new();
        for (corpus, index, entry) in entries(self.corpora) {
            let (own, part) = (self.pictures[corpus][index], (corpus, entry.split));
            let mut found = BTreeMap::<Part, [bool; 2]>::new();
            for picture in self.family(own) {
                for &(other, label, _) in self.places[picture]
                    .iter()
                    .filter(|&&place| picture != own || place != (part, entry.label, 1))
                {
                    let [exact, conflicting] = found.entry(other).or_default();
                    (*exact, *conflicting) = (
                        *exact || picture == own,
                        *conflicting || label != entry.label,
                    );
                }
            }
            let person = entry
                .facts
                .person
                .as_ref()
                .map(|person| person.to_lowercase());
            for (other, [exact, conflicting]) in found {
                let leak = leaks.entry([other, part]).or_default();
                (leak.exact, leak.near) = (leak.exact + usize::from(exact), leak.near + 1);
                leak.conflicting_labels += usize::from(conflicting);
                people
                    .entry([other, part])
                    .or_default()
                    .extend(person.clone().filter(|_| other != part));
            }
            if let Some(person) = person {
                appearances
                    .entry(((!is_full_name(&person)).then_some(corpus), person))
                    .or_default()
                    .insert(part);
            }
        }
        for ((_, person), parts) in &appearances {
            for pair in parts
                .iter()
                .flat_map(|&a| parts.iter().map(move |&b| [a, b]))
                .filter(|[a, b]| a != b)
            {
                people.entry(pair).or_default().insert(person.clone());
            }
        }
        let name = |(corpus, split): Part| format!("{}/{split}", self.corpora[corpus].name());
        let leak = |([a, b], people): ([Part; 2], BTreeSet<String>)| Leak {
            a: name(a),
            b: name(b),
            people: people.len(),
            ..leaks.remove(&[a, b]).unwrap_or_default()
        };
        people.into_iter().map(leak).collect()
    }
}

/// Ids such as `001` or `S12` mean nothing outside their corpus. Two words of letters are a name.
fn is_full_name(person: &str) -> bool {
    person
        .split(['_', ' '])
        .filter(|word| word.chars().filter(|letter| letter.is_alphabetic()).count() > 1)
        .count()
        > 1
        && !person.contains(|character: char| character.is_ascii_digit())
}

fn entries(corpora: &[Corpus]) -> impl Iterator<Item = (usize, usize, &Entry)> {
    let of = |(corpus, held): (usize, &'_ Corpus)| {
        (0..held.entries().len()).map(move |index| (corpus, index))
    };
    corpora
        .iter()
        .enumerate()
        .flat_map(of)
        .map(|(corpus, index)| (corpus, index, &corpora[corpus].entries()[index]))
}

/// Finds pairs with like signatures, and then compares those pairs' pictures.
fn near_pairs(
    corpora: &[Corpus],
    firsts: &[(usize, usize)],
    store: &Store,
) -> Result<Vec<[u32; 2]>> {
    use rayon::prelude::*;
    events::note(format_args!(
        "looking for copies among {}",
        crate::util::text::count(firsts.len(), "picture")
    ));
    let (mut signatures, mut wanted) = (Vec::with_capacity(firsts.len()), firsts.iter().peekable());
    for (number, corpus) in corpora.iter().enumerate() {
        for (shard, entries) in corpus.entries().chunks(SHARD).enumerate() {
            let key = Digest::of_value(&(
                VERSION,
                Digest::of_parts(entries.iter().map(|entry| entry.pixels.0)),
            ));
            let sign = |entry| Ok(Signature::of(&corpus.picture(entry)?.into_grey()));
            let record = store.get_or_make(Kind::Signatures, key, || {
                Ok(((), entries.par_iter().map(sign).collect::<Result<_>>()?))
            })?;
            while let Some((_, index)) =
                wanted.next_if(|(corpus, index)| (*corpus, index / SHARD) == (number, shard))
            {
                signatures.push(record.data::<Signature>()[index % SHARD]);
            }
        }
    }

    let mut pairs = Vec::new();
    for candidates in search::candidates(&signatures).chunks(PAIRS_AT_ONCE) {
        let needed: BTreeSet<u32> = candidates
            .iter()
            .flat_map(|candidate| candidate.pictures)
            .collect();
        let detail = |picture: u32| {
            let (corpus, index) = firsts[picture as usize];
            Ok((
                picture,
                Detail::of(corpora[corpus].picture(&corpora[corpus].entries()[index])?),
            ))
        };
        let details: HashMap<_, _> = needed.into_par_iter().map(detail).collect::<Result<_>>()?;
        let confirmed = candidates.par_iter().filter(|pair| {
            is_copy(
                &details[&pair.pictures[0]],
                &details[&pair.pictures[1]],
                pair.mirrored,
            )
        });
        pairs.par_extend(confirmed.map(|pair| pair.pictures));
    }
    pairs.dedup();
    Ok(pairs)
}
