//! Finds the near copies among a suite's distinct pictures, and caches the work.

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;

use super::compare::{Thumbnail, is_copy};
use super::search::{self, SimilarPair};
use super::signature::Signature;
use super::{Location, entries};
use crate::cache::store::{Kind, Record, Store};
use crate::data::corpus::{Corpus, SHARD_LEN};
use crate::record::manifest::Entry;
use crate::util::digest::Digest;
use crate::util::error::Result;
use crate::util::{events, text};

/// Raised whenever what counts as a near copy changes.
const VERSION: u32 = 1;
/// Pairs that are compared at a time, which bounds the pictures in memory.
const PAIRS_AT_ONCE: usize = 2048;

/// The near copies of each picture that has any. `firsts` says where each picture first appears, in order.
pub fn near_copies(
    corpora: &[Corpus],
    firsts: &[Location],
    store: &Store,
) -> Result<HashMap<usize, Vec<usize>>> {
    let key = cache_key(entries(corpora).map(|(_, entry)| entry));
    let record = store.get_or_make(Kind::Copies, key, || {
        Ok(((), find_pairs(corpora, firsts, store)?))
    })?;
    let mut near = HashMap::<usize, Vec<usize>>::new();
    for &[one, other] in record.data::<[u32; 2]>() {
        near.entry(one as usize).or_default().push(other as usize);
        near.entry(other as usize).or_default().push(one as usize);
    }
    Ok(near)
}

fn cache_key<'a>(entries: impl Iterator<Item = &'a Entry>) -> Digest {
    let pixels = Digest::of_parts(entries.map(|entry| entry.pixels.0));
    Digest::of_value(&(VERSION, pixels))
}

/// Finds pairs with similar signatures, and then compares those pairs' pictures.
fn find_pairs(corpora: &[Corpus], firsts: &[Location], store: &Store) -> Result<Vec<[u32; 2]>> {
    let pictures = text::count(firsts.len(), "picture");
    events::note(format_args!("looking for copies among {pictures}"));
    let signatures = signatures_at(corpora, firsts, store)?;

    let mut pairs = Vec::new();
    for similar in search::similar_pairs(&signatures).chunks(PAIRS_AT_ONCE) {
        let thumbnails = thumbnails(corpora, firsts, similar)?;
        let confirmed = similar.par_iter().filter(|pair| {
            let [one, other] = pair.pictures;
            is_copy(&thumbnails[&one], &thumbnails[&other], pair.mirrored)
        });
        pairs.par_extend(confirmed.map(|pair| pair.pictures));
    }
    // A symmetric picture matches both as it is and mirrored.
    pairs.dedup();
    Ok(pairs)
}

/// The signatures of the entries at `locations`, which are in order.
fn signatures_at(
    corpora: &[Corpus],
    locations: &[Location],
    store: &Store,
) -> Result<Vec<Signature>> {
    let mut signatures = Vec::with_capacity(locations.len());
    let mut wanted = locations.iter().peekable();
    for (corpus_index, corpus) in corpora.iter().enumerate() {
        for (shard, entries) in corpus.entries().chunks(SHARD_LEN).enumerate() {
            let record = shard_signatures(corpus, entries, store)?;
            let is_in_shard = |location: &&Location| {
                location.corpus == corpus_index && location.entry / SHARD_LEN == shard
            };
            while let Some(location) = wanted.next_if(is_in_shard) {
                signatures.push(record.data::<Signature>()[location.entry % SHARD_LEN]);
            }
        }
    }
    Ok(signatures)
}

fn shard_signatures(corpus: &Corpus, entries: &[Entry], store: &Store) -> Result<Record<()>> {
    store.get_or_make(Kind::Signatures, cache_key(entries.iter()), || {
        let signatures = entries
            .par_iter()
            .map(|entry| Ok(Signature::of(&corpus.picture(entry)?.into_grey())))
            .collect::<Result<_>>()?;
        Ok(((), signatures))
    })
}

/// A thumbnail of each picture in these pairs.
fn thumbnails(
    corpora: &[Corpus],
    firsts: &[Location],
    pairs: &[SimilarPair],
) -> Result<HashMap<u32, Thumbnail>> {
    let pictures: BTreeSet<u32> = pairs.iter().flat_map(|pair| pair.pictures).collect();
    pictures
        .into_par_iter()
        .map(|picture| {
            let location = firsts[picture as usize];
            let corpus = &corpora[location.corpus];
            let decoded = corpus.picture(&corpus.entries()[location.entry])?;
            Ok((picture, Thumbnail::of(decoded)))
        })
        .collect()
}
