//! A few fixed images, sent before and after every run, which expose a model that changes under its name.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::client::Client;
use super::{IMAGE_REJECTED, Vendor};
use crate::produce::outside::Event;
use crate::record::evidence::Reply;
use crate::util::error::{Error, Result};

/// Whether a reply, if every image got it, would show a fault of the set-up and nothing of the model.
pub fn is_useless(reply: &Reply) -> bool {
    matches!(reply, Reply::Invalid(_)) || *reply == Reply::Refused(IMAGE_REJECTED.into())
}

pub fn nothing_usable(vendor: &Vendor) -> Error {
    Error::in_file(
        &vendor.path,
        "the service rejected every image, or gave no usable reply to any; check its settings",
    )
}

/// The first replies are kept, and every later round is held against them.
pub fn check(client: &Client, is_before: bool) -> Result<()> {
    check_unchanged(client)?;
    let (journal, mut probes) = (client.exam.journal, Vec::from_iter(client.exam.questions));
    probes.sort_by_key(|question| question.key);
    probes.truncate(client.vendor.settings.probes);
    let heard = Mutex::new(Vec::new());
    client.ask(&probes, &|question, reply| {
        heard
            .lock()
            .expect("no holder panics")
            .push((question.key, reply));
        Ok(())
    })?;
    let (heard, mut distances) = (heard.into_inner().expect("no holder panics"), Vec::new());
    if is_before && !heard.is_empty() && heard.iter().all(|(_, reply)| is_useless(reply)) {
        return Err(nothing_usable(client.vendor));
    }
    for (image, reply) in heard {
        let first = journal.state().probes.get(&image).cloned();
        match first {
            Some(first) => distances.push(distance(&first, &reply)),
            None => journal.add(Event::Probe(image, reply))?,
        }
    }
    if !distances.is_empty() {
        journal.add(Event::Drift(
            distances.iter().sum::<f64>() / distances.len() as f64,
        ))?;
    }
    check_unchanged(client)
}

/// Once a change has been seen it stands, even if the model changes back: the replies between are mixed.
pub fn check_unchanged(client: &Client) -> Result<()> {
    let (state, tolerance) = (
        client.exam.journal.state(),
        client.vendor.profile.drift_tolerance,
    );
    let sign = match state.drift {
        _ if state.versions.len() > 1 => {
            format!(
                "it has been {}",
                Vec::from_iter(state.versions.clone()).join(" and ")
            )
        }
        Some(drift) if drift > tolerance => {
            format!(
                "its replies to the probe images moved by {drift:.3}, where `drift_tolerance` is {tolerance}"
            )
        }
        _ => return Ok(()),
    };
    let remedy = "no verdict covers two models, so run again with --afresh";
    Err(Error::in_file(
        &client.vendor.path,
        format!("the model changed during the audit: {sign}; {remedy}"),
    ))
}

/// The share of the scores that moved, from 0 to 1.
fn distance(one: &Reply, other: &Reply) -> f64 {
    let (Reply::Scores(one), Reply::Scores(other)) = (one, other) else {
        return f64::from(one != other);
    };
    let mut moved = BTreeMap::<_, f64>::new();
    for (scores, sign) in [(one, 1.0), (other, -1.0)] {
        let sum = scores.values().sum::<f64>().max(f64::MIN_POSITIVE);
        scores
            .iter()
            .for_each(|(label, score)| *moved.entry(label).or_default() += sign * score / sum);
    }
    moved.values().map(|moved| moved.abs()).sum::<f64>() / 2.0
}
