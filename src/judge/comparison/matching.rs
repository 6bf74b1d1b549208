//! Finds each corpus in several audits by its test images and their labels, whatever it is called.

use rayon::prelude::*;

use super::Audit;
use crate::judge::analysis::Target;
use crate::record::evidence::CorpusRecord;
use crate::util::error::{Error, Result};

/// A corpus that some audits all have.
pub(super) struct SharedCorpus {
    /// Its name in each audit.
    pub names: Vec<String>,
    /// Its test images, unless an audit withholds them.
    pub target: Option<Target>,
    /// The same as if no person recurred, where its people are unknown.
    pub as_independent: Option<Target>,
    /// Whether people may recur among its images without being named.
    pub has_unknown_people: bool,
    /// The number of its test people, if they are known.
    pub people: Option<usize>,
}

/// The corpora of the first audit, in its order. Every other audit must have the same ones, and no more.
pub(super) fn shared_corpora(audits: &[&Audit]) -> Result<Vec<SharedCorpus>> {
    let names_by_audit: Vec<_> = audits
        .iter()
        .map(|audit| matching_names(audits[0], audit))
        .collect::<Result<_>>()?;
    let places = 0..audits[0].evidence.header.corpora.len();
    let share = |place: usize| {
        let names = names_by_audit.iter().map(|names| names[place].to_owned());
        SharedCorpus::new(audits, names.collect())
    };
    Ok(places.into_par_iter().map(share).collect())
}

impl SharedCorpus {
    /// People and copies are as the last audit of the latest method has them, since that one knows most.
    fn new(audits: &[&Audit], names: Vec<String>) -> Self {
        let mut named = audits.iter().zip(&names);
        let (latest, name) = named
            .clone()
            .max_by_key(|(audit, _)| audit.terms.method)
            .expect("there is an audit");
        let evidence = &latest.evidence;
        if named.any(|(audit, name)| audit.evidence.withholds(name)) {
            let summary = &latest.corpora[evidence.header.place(name)];
            let is_independent = evidence.header.corpus(name).independent;
            return Self {
                names,
                target: None,
                as_independent: None,
                has_unknown_people: summary.test_people.is_none() && !is_independent,
                people: summary.test_people,
            };
        }
        let target = Target::new(name, evidence);
        let has_unknown_people = target.has_unknown_people;
        Self {
            people: target.people,
            target: Some(target),
            as_independent: has_unknown_people.then(|| Target::as_independent(name, evidence)),
            has_unknown_people,
            names,
        }
    }
}

/// What `other` calls each corpus of `first`.
fn matching_names<'a>(first: &Audit, other: &'a Audit) -> Result<Vec<&'a str>> {
    let ours = &first.evidence.header.corpora;
    let mut unmatched: Vec<_> = other.evidence.header.corpora.iter().collect();
    let mut matches = vec![None; ours.len()];
    // Equal names are matched first, in case a suite lists the same images twice.
    for needs_same_name in [true, false] {
        for (our, found) in ours.iter().zip(&mut matches) {
            let fits = |their: &&CorpusRecord| {
                let is_named_alike = their.member.name == our.member.name;
                has_same_tests(our, their) && (is_named_alike || !needs_same_name)
            };
            if found.is_none() {
                *found = unmatched
                    .iter()
                    .position(fits)
                    .map(|place| unmatched.remove(place));
            }
        }
    }
    let mut names = Vec::new();
    for (our, found) in ours.iter().zip(matches) {
        let their = found.ok_or_else(|| different_data(our, first, other))?;
        names.push(their.member.name.as_str());
    }
    match unmatched.first() {
        Some(their) => Err(different_data(their, other, first)),
        None => Ok(names),
    }
}

/// Whether two corpora have the same test pictures and labels, in the same order.
pub(super) fn has_same_tests(one: &CorpusRecord, other: &CorpusRecord) -> bool {
    match (one.tests, other.tests) {
        (Some(one), Some(other)) => one == other,
        _ => one.manifest == other.manifest,
    }
}

fn different_data(corpus: &CorpusRecord, has_it: &Audit, lacks_it: &Audit) -> Error {
    let name = &corpus.member.name;
    let their_corpora = &lacks_it.evidence.header.corpora;
    let of_seals = if corpus.is_sealed() || their_corpora.iter().any(CorpusRecord::is_sealed) {
        ". A sealed corpus matches only if both audits sealed it with the same private/salt.json, and in an audit \
         of method 2 only under the same name"
    } else {
        ""
    };
    let (has_it, lacks_it) = (&has_it.folder, &lacks_it.folder);
    Error::Input(format!(
        "{has_it} and {lacks_it} are audits of different data: no corpus of {lacks_it} has the test images and \
         labels that `{name}` has in {has_it}; audit both models on one suite{of_seals}"
    ))
}
