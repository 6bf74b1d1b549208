//! A few fixed images, sent before and after every run, which expose a model that changes under its name.
//!
//! The first replies to them are kept, and every later round is compared with those.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::client::Client;
use crate::produce::outside::{Event, replies};
use crate::record::evidence::Reply;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};

/// One round's reply to a probe image.
struct Probe {
    image: Digest,
    reply: Reply,
}

/// The round before a run. It also stops a set-up that gives no usable reply, before the run is paid for.
pub fn check_before(client: &Client) -> Result<()> {
    let round = send_round(client)?;
    if !round.is_empty() && round.iter().all(|probe| replies::is_unusable(&probe.reply)) {
        return Err(client.batch.candidate.no_usable_reply());
    }
    compare_with_first(client, round)
}

/// The round after a run.
pub fn check_after(client: &Client) -> Result<()> {
    let round = send_round(client)?;
    compare_with_first(client, round)
}

/// The probes are the images with the lowest keys, so every run picks the same.
fn send_round(client: &Client) -> Result<Vec<Probe>> {
    check_unchanged(client)?;
    let mut requests: Vec<_> = client.batch.requests.iter().collect();
    requests.sort_by_key(|request| request.key);
    requests.truncate(client.model.settings.probes);
    let round = Mutex::new(Vec::new());
    client.ask(&requests, &|request, reply| {
        let image = request.key;
        round
            .lock()
            .expect("no holder panics")
            .push(Probe { image, reply });
        Ok(())
    })?;
    Ok(round.into_inner().expect("no holder panics"))
}

fn compare_with_first(client: &Client, round: Vec<Probe>) -> Result<()> {
    let journal = client.batch.journal;
    let mut distances = Vec::new();
    for Probe { image, reply } in round {
        let first = journal.state().probes.get(&image).cloned();
        match first {
            Some(first) => distances.push(distance(&first, &reply)),
            None => journal.add(Event::Probe(image, reply))?,
        }
    }
    if !distances.is_empty() {
        let mean = distances.iter().sum::<f64>() / distances.len() as f64;
        journal.add(Event::Drift(mean))?;
    }
    check_unchanged(client)
}

/// Fails if the journal shows two versions, or too much drift.
///
/// Once a change has been seen it stands, even if the model changes back: the replies between are mixed.
pub fn check_unchanged(client: &Client) -> Result<()> {
    let state = client.batch.journal.state();
    let tolerance = client.model.profile.drift_tolerance;
    let sign = if state.versions.len() > 1 {
        let versions: Vec<_> = state.versions.iter().map(String::as_str).collect();
        format!("it has been {}", versions.join(" and "))
    } else if let Some(drift) = state.drift
        && drift > tolerance
    {
        format!(
            "its replies to the probe images moved by {drift:.3}, where `drift_tolerance` is {tolerance}"
        )
    } else {
        return Ok(());
    };
    let remedy = "no verdict covers two models, so run again with --afresh";
    let cause = format!("the model changed during the audit: {sign}; {remedy}");
    Err(Error::in_file(&client.model.path, cause))
}

/// The share of the scores that moved, from 0 to 1: their total variation distance. Other replies are equal or not.
fn distance(one: &Reply, other: &Reply) -> f64 {
    let (Reply::Scores(one), Reply::Scores(other)) = (one, other) else {
        return f64::from(one != other);
    };
    let mut differences = BTreeMap::<_, f64>::new();
    for (label, share) in shares(one) {
        *differences.entry(label).or_default() += share;
    }
    for (label, share) in shares(other) {
        *differences.entry(label).or_default() -= share;
    }
    let moved: f64 = differences
        .values()
        .map(|difference| difference.abs())
        .sum();
    moved / 2.0
}

/// Each label's share of the sum of the scores.
fn shares(scores: &BTreeMap<String, f64>) -> impl Iterator<Item = (&String, f64)> {
    let sum = scores.values().sum::<f64>().max(f64::MIN_POSITIVE);
    scores
        .iter()
        .map(move |(label, score)| (label, score / sum))
}
