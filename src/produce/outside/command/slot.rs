//! Picks one image's reply from all the lines that a command writes about it.
//!
//! A program's log may name the image too, before or after the reply, and may have a `status` or a `label` of its
//! own. So a line that could be either is held back, and counts only if the program ends with nothing better.

use super::message::{Content, Form};
use crate::produce::outside::replies::{self, Received};
use crate::record::emotion::Emotion;
use crate::record::evidence::{Reply, Rules};

/// What one start has said of an image.
#[derive(Default)]
pub(super) struct Slot {
    /// The reply that is in the journal.
    recorded: Option<(Form, Reply)>,
    held: Option<(Doubt, Received)>,
    /// Each different answer that its readable lines gave.
    claims: Vec<Claim>,
    /// What the program gave in place of a reply.
    pub failure: Option<&'static str>,
}

/// The answer of one line.
#[derive(PartialEq)]
struct Claim {
    form: Form,
    status: &'static str,
    class: Option<Emotion>,
}

impl Claim {
    /// Whether this, the likeliest line, stands in spite of another.
    fn stands_against(&self, other: &Self) -> bool {
        if (self.status, self.class) == (other.status, other.class) {
            return true;
        }
        let is_plain_answer =
            self.class.is_some() && (self.form == Form::Exact || other.class.is_none());
        other.form < self.form && (other.form == Form::Logged || is_plain_answer)
    }
}

/// Why a line is held back. The greater is the likelier to be the reply.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    /// It has nothing that a reply has.
    NoReply,
    /// It is malformed, or its label is unknown.
    Unreadable,
    /// It would be a good reply, but it looks like a line of a log.
    Logged(Form),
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
            _ if form.is_held_back() => {}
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
        let (_, mut received) = self.held.take().filter(|_| self.recorded.is_none())?;
        if self.has_conflict() {
            received = conflict();
        }
        self.recorded = Some((Form::Logged, received.reply.clone()));
        Some(received)
    }

    fn hear_reply(&mut self, form: Form, received: Received, rules: &Rules) -> Option<Received> {
        let answer = rules.answer(&received.reply).ok();
        let answer = answer.filter(|_| !replies::is_malformed(&received.reply));
        if let Some(answer) = answer {
            let claim = Claim {
                form,
                status: answer.status(),
                class: answer.predicted(),
            };
            if !self.claims.contains(&claim) {
                self.claims.push(claim);
            }
        }
        // No log writes just an id and scores, so an unknown label among them can stop the run at once.
        let is_surely_reply = form == Form::Exact && matches!(received.reply, Reply::Scores(_));
        let is_readable = answer.is_some() || is_surely_reply;
        match (form.is_held_back(), is_readable) {
            (true, true) if self.recorded.is_some() => return self.record(form, received),
            (true, true) if self.failure.is_none() => self.hold(Doubt::Logged(form), received),
            (true, _) => {}
            (false, false) => self.hold(Doubt::Unreadable, received),
            (false, true) => return self.record(form, received),
        }
        None
    }

    fn hold(&mut self, doubt: Doubt, received: Received) {
        if self.held.as_ref().is_none_or(|&(held, _)| doubt >= held) {
            self.held = Some((doubt, received));
        }
    }

    /// Whether the lines disagree, and none of them is plainly the reply.
    fn has_conflict(&self) -> bool {
        let likeliest = self.claims.iter().max_by_key(|claim| claim.form);
        likeliest.is_some_and(|best| !self.claims.iter().all(|other| best.stands_against(other)))
    }

    /// The likelier line wins, unless the lines conflict.
    fn record(&mut self, mut form: Form, mut received: Received) -> Option<Received> {
        if self.has_conflict() {
            form = form.max(self.recorded_form().unwrap_or(form));
            received = conflict();
        }
        if let Some((first_form, first)) = &self.recorded {
            let adds_nothing = matches!(first, Reply::Scores(_)) && !self.has_conflict();
            let is_settled = adds_nothing || replies::is_malformed(first);
            if form < *first_form || (form == *first_form && is_settled) {
                return None;
            }
        }
        self.recorded = Some((form, received.reply.clone()));
        Some(received)
    }
}

fn conflict() -> Received {
    Reply::Invalid("conflicting replies".into()).into()
}
