//! Picks one image's reply from all the lines that a command writes about it.
//!
//! A program's log may name the image too, before or after the reply, and may have a `status` or a `label` of its
//! own. So a line that could be either is held back, and counts only if the program ends with nothing better.

use super::message::{Content, Form};
use crate::produce::outside::replies::{self, Received};
use crate::record::evidence::{Reply, Rules};

/// What one start has said of an image.
#[derive(Default)]
pub(super) struct Slot {
    /// The reply that is in the journal.
    recorded: Option<(Form, Reply)>,
    held: Option<(Doubt, Received)>,
    /// What the program gave in place of a reply.
    pub failure: Option<&'static str>,
}

/// Why a line is held back. The greater is the likelier to be the reply.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    /// It has nothing that a reply has.
    NoReply,
    /// It is malformed, or its label is unknown.
    Unreadable,
    /// It would be a good reply, but it looks like a line of a log.
    Logged,
}

impl Slot {
    /// The form of the line that was recorded, if any was.
    pub fn recorded_form(&self) -> Option<Form> {
        self.recorded.as_ref().map(|&(form, _)| form)
    }

    /// Whether the image has a reply, or will have one if the program ends now.
    pub fn is_filled(&self) -> bool {
        self.recorded.is_some() || self.held.is_some()
    }

    /// Takes a line about the image, and returns the reply to record now, if there is one.
    pub fn hear(&mut self, form: Form, content: Content, rules: &Rules) -> Option<Received> {
        match content {
            Content::Reply(received) => return self.hear_reply(form, received, rules),
            _ if form == Form::Logged => {}
            Content::Other(received) if self.failure.is_none() => {
                self.hold(Doubt::NoReply, received)
            }
            Content::Other(_) => {}
            Content::Failure(cause) => {
                self.failure = Some(cause);
                self.held = None;
            }
        }
        None
    }

    /// The line that was held back, now that the program has no more to say.
    pub fn release(&mut self) -> Option<Received> {
        let (_, received) = self.held.take().filter(|_| self.recorded.is_none())?;
        self.recorded = Some((Form::Logged, received.reply.clone()));
        Some(received)
    }

    fn hear_reply(&mut self, form: Form, received: Received, rules: &Rules) -> Option<Received> {
        let is_readable =
            !replies::is_malformed(&received.reply) && rules.answer(&received.reply).is_ok();
        // No log writes just an id and scores, so an unknown label among them can stop the run at once.
        let is_surely_reply = form == Form::Exact && matches!(received.reply, Reply::Scores(_));
        match (form, is_readable || is_surely_reply) {
            (Form::Logged, true) if self.failure.is_none() => self.hold(Doubt::Logged, received),
            (Form::Logged, _) => {}
            (_, false) => self.hold(Doubt::Unreadable, received),
            (_, true) => return self.record(form, received, rules),
        }
        None
    }

    fn hold(&mut self, doubt: Doubt, received: Received) {
        if self.held.as_ref().is_none_or(|&(held, _)| doubt >= held) {
            self.held = Some((doubt, received));
        }
    }

    /// The likelier line wins. Two that are as likely must give the same answer, or the reply is malformed.
    fn record(&mut self, form: Form, mut received: Received, rules: &Rules) -> Option<Received> {
        if let Some((first_form, first)) = &self.recorded
            && form <= *first_form
        {
            let outcome = |reply: &Reply| {
                let answer = rules.answer(reply).ok()?;
                Some((answer.status(), answer.predicted()))
            };
            if form < *first_form || replies::is_malformed(first) {
                return None;
            }
            if outcome(first) != outcome(&received.reply) {
                received = Reply::Invalid("conflicting replies".into()).into();
            } else if matches!(first, Reply::Scores(_)) {
                return None;
            }
        }
        self.recorded = Some((form, received.reply.clone()));
        Some(received)
    }
}
