//! Asks a program again about images that it has answered, to see that it is still the same.

use super::Command;
use crate::produce::outside::{Batch, ImageRequest, Journal, Votes, distance, replies};
use crate::record::evidence::Reply;
use crate::util::error::Result;
use crate::util::progress::Progress;

/// A change of one label in ten escapes so many probes about once in a thousand times.
const PROBES: usize = 64;
/// The mean share of the scores that may move, as rounding on another device does. One other label is more.
const TOLERANCE: f64 = 0.01;

/// Whether a new start gives the replies that the batch's journal holds, on a sample of them.
pub(super) fn answers_alike(command: &Command, batch: &Batch) -> Result<bool> {
    // The requests are in a new random order on each run.
    let mut requests = answered(batch);
    requests.truncate(PROBES);
    if requests.is_empty() {
        return Ok(true);
    }
    let again = ask_again(command, batch, &requests)?;
    let mut distances = Vec::new();
    for request in &requests {
        if let Some(old) = well_formed(batch.journal, request)
            && let Some(new) = well_formed(&again, request)
        {
            distances.push(distance(&old, &new));
        }
    }
    let moved: f64 = distances.iter().sum();
    Ok(!distances.is_empty() && moved <= TOLERANCE * distances.len() as f64)
}

/// How many of the first images that were answered now get another label, if that is more than noise explains.
pub(super) fn changed_images(command: &Command, batch: &Batch) -> Result<Option<usize>> {
    let mut requests = answered(batch);
    if requests.is_empty() {
        return Ok(None);
    }
    let state = batch.journal.state();
    requests.sort_by_key(|request| state.arrivals.get(&request.key).map(|arrival| arrival.time));
    drop(state);
    requests.truncate(PROBES);
    let labels_in = |journal: &Journal| -> Vec<_> {
        let replies = requests.iter().map(|request| well_formed(journal, request));
        replies
            .map(|reply| reply.as_ref().map(best_label))
            .collect()
    };
    let old = labels_in(batch.journal);
    let new = labels_in(&ask_again(command, batch, &requests)?);
    if new == old {
        return Ok(None);
    }
    let last = labels_in(&ask_again(command, batch, &requests)?);
    let mut votes = Votes::default();
    for ((old, new), last) in old.iter().zip(&new).zip(&last) {
        if new.is_some() && last.is_some() {
            votes.add(old, None, [new, last]);
        }
    }
    Ok(votes.changed_images())
}

/// A reply with only its best label, where it has scores.
fn best_label(reply: &Reply) -> Reply {
    let Reply::Scores(scores) = reply else {
        return reply.clone();
    };
    let best = scores.iter().max_by(|one, other| one.1.total_cmp(other.1));
    Reply::Label(best.map(|(label, _)| label.clone()).unwrap_or_default())
}

/// A request for each image that has a reply. None of them leads to a further one.
fn answered(batch: &Batch) -> Vec<ImageRequest> {
    let mut requests = Vec::new();
    for request in batch.requests {
        if let Some(form) = answered_form(batch.journal, request) {
            let mut form = form.clone();
            form.enlarged = None;
            requests.push(form);
        }
    }
    requests
}

/// The replies of a new start, which count for nothing else.
fn ask_again(command: &Command, batch: &Batch, requests: &[ImageRequest]) -> Result<Journal> {
    let journal = Journal::default();
    let progress = Progress::new("checking earlier replies".into(), requests.len() as f64);
    command.ask(&Batch {
        requests,
        training: None,
        journal: &journal,
        progress: &progress,
        ..*batch
    })?;
    Ok(journal)
}

/// The form of an image whose reply counts, if it has one: a crop with no face found says less than its enlargement.
fn answered_form<'a>(journal: &Journal, request: &'a ImageRequest) -> Option<&'a ImageRequest> {
    let enlarged = request.after(&well_formed(journal, request)?);
    let enlarged = enlarged.filter(|enlarged| well_formed(journal, enlarged).is_some());
    Some(enlarged.unwrap_or(request))
}

/// The reply to an image, unless it is malformed, and so says nothing of the model.
fn well_formed(journal: &Journal, request: &ImageRequest) -> Option<Reply> {
    let reply = journal.state().replies.get(&request.key).cloned();
    reply.filter(|reply| !replies::is_malformed(reply))
}
