//! Asks a program again about images that it has answered, to see that it is still the same.

use super::Command;
use crate::produce::outside::{Batch, ImageRequest, Journal, distance, replies};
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
    let answered = batch
        .requests
        .iter()
        .filter_map(|request| answered_form(batch.journal, request));
    let mut requests: Vec<_> = answered.take(PROBES).cloned().collect();
    for request in &mut requests {
        request.enlarged = None;
    }
    if requests.is_empty() {
        return Ok(true);
    }
    let journal = Journal::default();
    let progress = Progress::new("checking earlier replies".into(), requests.len() as f64);
    command.ask(&Batch {
        requests: &requests,
        training: None,
        journal: &journal,
        progress: &progress,
        ..*batch
    })?;
    let mut distances = Vec::new();
    for request in &requests {
        if let Some(old) = well_formed(batch.journal, request)
            && let Some(new) = well_formed(&journal, request)
        {
            distances.push(distance(&old, &new));
        }
    }
    let moved: f64 = distances.iter().sum();
    Ok(!distances.is_empty() && moved <= TOLERANCE * distances.len() as f64)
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
