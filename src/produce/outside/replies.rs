//! Rules for reading replies that several kinds of candidate share.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{wording, words};
use crate::record::evidence::{Reply, Rules};
use crate::record::labels::Labels;
use crate::util::text;

/// The most of one reply's text that is kept.
pub(super) const MAX_TEXT_BYTES: usize = 8000;
/// The cause of a refusal that is about the image's format or size.
pub(super) const IMAGE_REJECTED: &str = "image rejected";
/// The cause of a reply by which the candidate itself says that it has no valid answer.
const MARKED_INVALID: &str = "marked as invalid";
/// The ways in which a field for errors says that there was none.
const NO_ERROR: [&str; 10] = [
    "", "null", "none", "false", "no", "ok", "0", "0.0", "[]", "{}",
];

/// A run of base64 or hexadecimal, which could be an image or a key.
static ENCODED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[A-Za-z0-9+/=_-]{32,}").expect("a valid pattern"));
static ONE_WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\w[\w-]{0,30}$").expect("a valid pattern"));

/// A reply, and the candidate's text behind it where the reply does not hold all of that.
#[derive(Clone)]
pub struct Received {
    /// What the tool made of it. It holds no text of the candidate's but labels.
    pub reply: Reply,
    /// It may hold anything, so it stays in the journal and is never part of an audit.
    pub text: Option<Text>,
}

/// What is kept of a candidate's text.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Text {
    /// The words that a label was looked for in. They are read again whenever the label rules may have changed.
    Words(String),
    /// The start of anything else, for the user to read.
    Excerpt(String),
}

impl Text {
    /// The text itself.
    pub fn as_str(&self) -> &str {
        let (Self::Words(text) | Self::Excerpt(text)) = self;
        text
    }
}

impl From<Reply> for Received {
    fn from(reply: Reply) -> Self {
        Self { reply, text: None }
    }
}

impl Received {
    /// The reply that these words give.
    pub fn words(text: &str, labels: &Labels) -> Self {
        let text = ENCODED.replace_all(text, "[data]");
        let reply = words::read(&text, labels);
        if text.len() > MAX_TEXT_BYTES {
            return Self::with_excerpt(reply, &text);
        }
        Self {
            reply,
            text: Some(Text::Words(text.into_owned())),
        }
    }

    /// The reply of a field that should hold one label. A single word is taken for a label even if it is unknown, so
    /// that the user is told to map it.
    pub fn label(text: &str, labels: &Labels) -> Self {
        let text = text.trim();
        let is_unknown_word = || ONE_WORD.is_match(text) && !says_no_face(text);
        if labels.class(text).is_ok() || is_unknown_word() {
            return Reply::Label(text.to_owned()).into();
        }
        Self::words(text, labels)
    }

    /// The same, with none of the `secrets` in what is kept of `said`, from which it was read. Words that lose one
    /// are never read again, since they might then give another answer.
    pub fn without_secrets(self, said: &str, secrets: &[String], labels: &Labels) -> Self {
        let kept = text::without_real_secrets(said, secrets);
        if kept == said {
            return self;
        }
        let reply = match self.reply {
            // An unknown label would be kept and shown as it is.
            Reply::Label(label) if labels.class(&label).is_err() => words::no_label(),
            reply => reply,
        };
        Self::with_excerpt(reply, &kept)
    }

    /// The same, or a malformed reply if its scores say nothing.
    pub fn checked(mut self, rules: &Rules) -> Self {
        check_scores(&mut self.reply, rules);
        self
    }

    /// The same, with its reply inside another, such as [`Reply::AskedAgain`].
    pub fn wrapped(self, wrap: fn(Box<Reply>) -> Reply) -> Self {
        Self {
            reply: wrap(Box::new(self.reply)),
            ..self
        }
    }

    /// A reply, with the start of the text that it came from.
    pub fn with_excerpt(reply: Reply, text: &str) -> Self {
        let mut excerpt = ENCODED.replace_all(text.trim(), "[data]").into_owned();
        excerpt.truncate(excerpt.floor_char_boundary(MAX_TEXT_BYTES));
        Self {
            reply,
            text: Some(Text::Excerpt(excerpt)),
        }
    }
}

/// Makes a reply malformed if all its scores are 0, unless the rules give low scores a meaning.
pub(super) fn check_scores(reply: &mut Reply, rules: &Rules) {
    let may_all_be_low = rules.least_score.is_some() || rules.ranks;
    match reply {
        Reply::AskedAgain(content) | Reply::Enlarged(content) => check_scores(content, rules),
        Reply::Scores(scores) if !may_all_be_low && scores.values().all(|&score| score == 0.0) => {
            *reply = Reply::Invalid("all scores are 0".into());
        }
        _ => {}
    }
}

/// A status in one spelling: `No face` is `no_face`.
pub fn status_name(status: &str) -> String {
    status.trim().to_lowercase().replace([' ', '-'], "_")
}

fn says_no_face(text: &str) -> bool {
    status_name(text) == words::NO_FACE
}

/// The reply for an image whose format or size was not accepted.
pub fn image_rejected() -> Reply {
    Reply::Refused(IMAGE_REJECTED.into())
}

/// The reply of a model that chose not to answer.
pub fn declined() -> Reply {
    Reply::Refused("declined".into())
}

/// The reply of a model that was stopped before it had answered.
pub fn cut_short() -> Reply {
    Reply::Invalid("cut short".into())
}

/// The reply whose words tell of an error or an outage.
pub fn reported_fault() -> Reply {
    Reply::Invalid("reports an error".into())
}

/// The reply of a model that says, in due form, that it has no valid answer.
pub fn marked_invalid() -> Reply {
    Reply::Invalid(MARKED_INVALID.into())
}

/// What is wrong with a reply, if it shows a fault of the plumbing and nothing of the model.
pub fn fault(reply: &Reply) -> Option<&str> {
    match reply.content() {
        Reply::Invalid(cause) if cause != MARKED_INVALID => Some(cause),
        Reply::Refused(cause) if cause == IMAGE_REJECTED => Some(cause),
        _ => None,
    }
}

/// Whether a reply shows a fault of the plumbing.
pub fn is_malformed(reply: &Reply) -> bool {
    fault(reply).is_some()
}

/// The text of a field for errors, unless it says that there was none.
pub fn error_in(field: &Value) -> Option<String> {
    let text = field
        .as_str()
        .map_or_else(|| field.to_string(), str::to_owned);
    is_error(&text).then_some(text)
}

/// Whether a field or a cell for errors holds one.
pub fn is_error(text: &str) -> bool {
    !NO_ERROR.contains(&text.trim().to_lowercase().as_str())
}

/// Whether an error only gives the reason for a `status`, as `no face found` does. Any other error voids its reply.
pub fn explains_status(error: &str, status: &str) -> bool {
    let error = error.to_lowercase();
    let fits = status == "refused" || (status == words::NO_FACE && error.contains("face"));
    fits && !wording::reports_fault(&error)
}

/// A score in JSON, which may be quoted. It is `None` if blank, and NaN if it is no number.
pub fn score(value: &Value) -> Option<f64> {
    match value {
        Value::Null => None,
        Value::String(text) if text.trim().is_empty() => None,
        Value::String(text) => Some(text.trim().parse().unwrap_or(f64::NAN)),
        _ => Some(value.as_f64().unwrap_or(f64::NAN)),
    }
}

/// The face that counts when several were found: the largest, and the first of equal ones.
pub fn largest_face(faces: &[Value], area: impl Fn(&Value) -> Option<f64>) -> Option<&Value> {
    let area = |face: &Value| area(face).unwrap_or(0.0);
    // `max_by` gives the last of equal items.
    let reversed = faces.iter().rev();
    reversed.max_by(|one, other| area(one).total_cmp(&area(other)))
}

/// A field of a JSON object that goes by either of two names.
pub fn either_field<'a>(object: &'a Value, name: &str, other_name: &str) -> &'a Value {
    object.get(name).unwrap_or(&object[other_name])
}
