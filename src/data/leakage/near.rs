//! Finds the families of a suite's distinct pictures, and caches the work.

use rayon::prelude::*;

use super::signature::Summary;
use super::{Location, entries, sifting};
use crate::cache::store::{Kind, Record, Store};
use crate::data::corpus::{Corpus, SHARD_LEN};
use crate::record::manifest::Entry;
use crate::util::digest::Digest;
use crate::util::error::Result;
use crate::util::{events, text};

/// Raised whenever a summary, or what counts as a near copy, changes.
const VERSION: u32 = 2;

/// The family of each picture. `firsts` says where each picture first appears, in order.
pub fn families(corpora: &[Corpus], firsts: &[Location], store: &Store) -> Result<Vec<usize>> {
    let key = cache_key(entries(corpora).map(|(_, entry)| entry));
    let record = store.get_or_make(Kind::Copies, key, || {
        Ok(((), search(corpora, firsts, store)?))
    })?;
    let families = record.data::<u32>().iter();
    Ok(families.map(|&family| family as usize).collect())
}

fn cache_key<'a>(entries: impl Iterator<Item = &'a Entry>) -> Digest {
    let pixels = Digest::of_parts(entries.map(|entry| entry.pixels.0));
    Digest::of_value(&(VERSION, pixels))
}

fn search(corpora: &[Corpus], firsts: &[Location], store: &Store) -> Result<Vec<u32>> {
    let pictures = text::count(firsts.len(), "picture");
    events::note(format_args!("looking for copies among {pictures}"));
    let mut shards = Vec::new();
    for corpus in corpora {
        let records = corpus
            .entries()
            .chunks(SHARD_LEN)
            .map(|entries| shard_summaries(corpus, entries, store));
        shards.push(records.collect::<Result<Vec<_>>>()?);
    }
    let summary = |&Location { corpus, entry }: &Location| {
        &shards[corpus][entry / SHARD_LEN].data::<Summary>()[entry % SHARD_LEN]
    };
    let summaries: Vec<_> = firsts.iter().map(summary).collect();
    sifting::families(&summaries, &|picture| {
        let Location { corpus, entry } = firsts[picture as usize];
        corpora[corpus].picture(&corpora[corpus].entries()[entry])
    })
}

fn shard_summaries(corpus: &Corpus, entries: &[Entry], store: &Store) -> Result<Record<()>> {
    store.get_or_make(Kind::Signatures, cache_key(entries.iter()), || {
        let summaries = entries
            .par_iter()
            .map(|entry| Ok(Summary::of(&corpus.picture(entry)?.into_grey())))
            .collect::<Result<_>>()?;
        Ok(((), summaries))
    })
}
