//! Adds up what an audit's journals tell of how its replies were obtained.

use jiff::Timestamp;

use super::candidate::Outside;
use super::journal::JournalState;
use super::model::Location;
use crate::record::evidence::{EarlierReplies, Provenance, Reuse};
use crate::util::digest::Digest;

/// The history of an audit's replies, over the journals that have been added so far.
pub struct History {
    provenance: Provenance,
    is_hashed: bool,
    is_rejudged: bool,
    all: Period,
    /// Of the replies that the last run did not ask for.
    earlier: Period,
    cause: Option<Reuse>,
    /// Whether any reply is being judged for the first time.
    has_unjudged: bool,
}

/// A number of replies, and when the first and the last came.
#[derive(Default)]
struct Period {
    replies: usize,
    ends: Option<[Timestamp; 2]>,
}

impl Period {
    fn add(&mut self, time: Timestamp) {
        let [first, last] = self.ends.unwrap_or([time; 2]);
        self.ends = Some([first.min(time), last.max(time)]);
        self.replies += 1;
    }

    /// To the second.
    fn printed(&self) -> Option<[String; 2]> {
        Some(self.ends?.map(|time| format!("{time:.0}")))
    }
}

impl History {
    /// The history of no reply yet.
    pub fn new(outside: &Outside, is_rejudged: bool) -> Self {
        let mut provenance = Provenance::default();
        if let Location::Subprocess {
            is_confined,
            has_network,
        } = outside.location()
        {
            provenance.confined = Some(is_confined);
            provenance.network = is_confined && has_network;
        }
        Self {
            provenance,
            is_hashed: outside.is_hashed(),
            is_rejudged,
            all: Period::default(),
            earlier: Period::default(),
            cause: None,
            has_unjudged: false,
        }
    }

    /// Adds one journal, of which the audit uses the replies to these distinct images.
    pub fn add(&mut self, state: &JournalState, images: &[Digest]) {
        for arrival in images.iter().filter_map(|image| state.arrivals.get(image)) {
            let reuse = if self.is_rejudged {
                Some(Reuse::Rejudged)
            } else {
                arrival.reuse
            };
            self.all.add(arrival.time);
            if reuse.is_some() {
                self.earlier.add(arrival.time);
            }
            self.cause = self.cause.max(reuse);
            self.has_unjudged |= reuse <= Some(Reuse::Resumed);
        }
        // An image may have been asked about again, under another key. A hashed model's journal is shared.
        if !self.is_hashed
            && let Some(last) = state.last_arrival()
        {
            self.all.add(last);
        }
        let provenance = &mut self.provenance;
        provenance.calls += state.calls;
        provenance.restarts += state.restarts;
        provenance.discarded.extend(&state.discarded);
        provenance.versions.extend(state.versions.iter().cloned());
        provenance.drift = state.drift;
    }

    /// What the evidence records.
    pub fn finish(self) -> Provenance {
        let earlier = self.cause.zip(self.earlier.printed());
        Provenance {
            asked: self.all.printed(),
            reused: earlier.is_some() && !self.has_unjudged,
            earlier: earlier.map(|(cause, asked)| EarlierReplies {
                cause,
                replies: self.earlier.replies,
                asked,
            }),
            ..self.provenance
        }
    }
}
