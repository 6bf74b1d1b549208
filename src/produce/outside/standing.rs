//! Where each image stands in a journal: which reply counts for it, and what must still be asked.
//!
//! A crop has two forms, each with a key of its own: as it is, and enlarged. The reply to the first counts unless it
//! finds no face.

use super::images::ImageRequest;
use super::journal::JournalState;
use super::replies::{self, Received, Text};
use super::words;
use crate::record::evidence::{Reply, Rules};

impl JournalState {
    /// The reply that counts for an image, with its text.
    pub fn reply_to(&self, request: &ImageRequest) -> Option<Received> {
        let first = self.received(request)?;
        let enlarged = request.after(&first.reply);
        match enlarged.and_then(|enlarged| self.received(enlarged)) {
            Some(second) => Some(second.wrapped(Reply::AskedAgain)),
            None => Some(first),
        }
    }

    fn received(&self, request: &ImageRequest) -> Option<Received> {
        Some(Received {
            reply: self.replies.get(&request.key)?.clone(),
            text: self.texts.get(&request.key).cloned(),
        })
    }

    /// What must be asked next about these images, in the order of its ids.
    pub fn pending<'a>(&self, requests: &'a [ImageRequest]) -> Vec<&'a ImageRequest> {
        let mut pending: Vec<_> = requests
            .iter()
            .filter_map(|request| self.next_request(request))
            .collect();
        pending.sort_by_key(|&request| &request.id);
        pending
    }

    fn next_request<'a>(&self, request: &'a ImageRequest) -> Option<&'a ImageRequest> {
        let Some(first) = self.replies.get(&request.key) else {
            return Some(request);
        };
        let second = request.after(first)?;
        (!self.replies.contains_key(&second.key)).then_some(second)
    }

    /// Reads every reply again, by today's rules. The journal's file stays as it is.
    pub fn read_again(&mut self, rules: &Rules) {
        let labels = &rules.labels;
        for (key, reply) in &mut self.replies {
            replies::check_scores(reply, rules);
            let Some(Text::Words(text)) = self.texts.get(key) else {
                continue;
            };
            match reply {
                Reply::Enlarged(content) => **content = words::read(text, labels),
                _ => *reply = words::read(text, labels),
            }
        }
    }

    /// Makes each image whose reply is malformed pending again. The file keeps that reply until a new one comes.
    pub fn drop_malformed(&mut self, requests: &[ImageRequest]) {
        for request in requests {
            let received = self.reply_to(request);
            if !received.is_some_and(|received| replies::is_malformed(&received.reply)) {
                continue;
            }
            if let Some(enlarged) = &request.enlarged {
                self.replies.remove(&enlarged.key);
            }
            if self.replies.get(&request.key) != Some(&Reply::NoFace) {
                self.replies.remove(&request.key);
            }
        }
    }
}
