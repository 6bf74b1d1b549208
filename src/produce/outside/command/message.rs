//! One line of a command's output.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value};

use crate::produce::outside::replies::{self, Received};
use crate::record::evidence::Reply;
use crate::record::labels::Labels;
use crate::util::text;

/// The keys of a reply.
const REPLY_KEYS: [&str; 4] = ["id", "scores", "label", "status"];
/// Keys that libraries for logging write.
const LOG_KEYS: [&str; 6] = ["level", "levelname", "severity", "logger", "log", "debug"];
/// Keys that a log or a reply may have.
const MESSAGE_KEYS: [&str; 3] = ["event", "msg", "message"];
/// Keys that tell of a failure, whatever else the line holds.
const ERROR_KEYS: [&str; 4] = ["error", "errors", "exception", "traceback"];

/// Finds the id in a line that is nearly JSON.
static ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"["']id["']\s*:\s*["'](\w+)["']"#).expect("a valid pattern"));
/// A string, or one of the numbers that Python writes and JSON lacks.
static STRING_OR_NOT_FINITE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|(NaN|-?Infinity)"#).expect("a valid pattern"));

/// A line about an image, or a learner's word that it is ready.
pub(super) struct Message {
    /// The image that it is about.
    pub id: Option<String>,
    /// Whether a learner has finished training.
    pub ready: bool,
    pub form: Form,
    pub content: Content,
}

/// How much a line looks like a reply, and not like a line of a log. The likelier is the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Form {
    /// It has a logger's key, or text around its JSON.
    Logged,
    /// It has a message, as a log does, but nothing else of one.
    WithMessage,
    /// It has keys that no reply needs.
    WithOtherKeys,
    /// It has such keys, and scores.
    ScoresWithOtherKeys,
    /// It has only a reply's keys.
    Exact,
}

impl Form {
    /// Whether such a line counts only if the program says nothing better.
    pub fn is_held_back(self) -> bool {
        self <= Self::WithMessage
    }
}

/// What a line says of its image.
pub(super) enum Content {
    /// Scores, a label or a status, which may be malformed.
    Reply(Received),
    /// Nothing that a reply has. It is a malformed reply only if the program says no more of the image.
    Other(Received),
    /// That there is no reply for now, and why.
    Failure(&'static str),
}

impl Message {
    /// `None` for a line that is no message. No text that is kept holds any of the `secrets`.
    pub fn parse(line: &[u8], labels: &Labels, secrets: &[String]) -> Option<Self> {
        let line = String::from_utf8_lossy(line);
        let line = line.trim();
        let json = line.get(line.find('{')?..=line.rfind('}').unwrap_or(line.len() - 1))?;
        let is_whole_line = json.len() == line.len();
        let reader = Reader {
            line,
            labels,
            secrets,
        };
        let Some(fields) = parse_object(json) else {
            return Some(Self {
                id: Some(ID.captures(json)?[1].to_owned()),
                ready: false,
                form: if is_whole_line {
                    Form::WithOtherKeys
                } else {
                    Form::Logged
                },
                content: Content::Other(reader.malformed("not JSON")),
            });
        };
        Some(Self {
            id: fields.get("id").and_then(Value::as_str).map(str::to_owned),
            ready: is_whole_line && fields.get("ready") == Some(&Value::Bool(true)),
            form: if is_whole_line {
                form(&fields)
            } else {
                Form::Logged
            },
            content: reader.content(&fields),
        })
    }
}

fn parse_object(json: &str) -> Option<Map<String, Value>> {
    if let Ok(fields) = serde_json::from_str(json) {
        return Some(fields);
    }
    let quote = |found: &Captures| match found.get(1) {
        Some(number) => format!("\"{}\"", number.as_str()),
        None => found[0].to_owned(),
    };
    serde_json::from_str(&STRING_OR_NOT_FINITE.replace_all(json, quote)).ok()
}

fn form(fields: &Map<String, Value>) -> Form {
    let mut keys = fields.keys().map(String::as_str);
    if keys.clone().all(|key| REPLY_KEYS.contains(&key)) {
        Form::Exact
    } else if keys.clone().any(|key| LOG_KEYS.contains(&key)) {
        Form::Logged
    } else if keys.any(|key| MESSAGE_KEYS.contains(&key)) {
        Form::WithMessage
    } else if fields.get("scores").is_some_and(Value::is_object) {
        Form::ScoresWithOtherKeys
    } else {
        Form::WithOtherKeys
    }
}

/// Reads the fields of one line.
struct Reader<'a> {
    line: &'a str,
    labels: &'a Labels,
    secrets: &'a [String],
}

impl Reader<'_> {
    fn content(&self, fields: &Map<String, Value>) -> Content {
        let status = fields.get("status").and_then(Value::as_str);
        let status = replies::status_name(status.unwrap_or_default());
        let error_fields = ERROR_KEYS.iter().filter_map(|&key| fields.get(key));
        let mut errors = error_fields.filter_map(replies::error_in);
        if errors.any(|error| !replies::explains_status(&error, &status)) {
            return Content::Failure("an error");
        }
        match status.as_str() {
            "error" | "failed" => Content::Failure("an error"),
            "no_face" => Content::Reply(Reply::NoFace.into()),
            "refused" => Content::Reply(replies::declined().into()),
            "" | "ok" | "success" => self.answer(fields),
            _ => Content::Other(self.malformed("an unknown `status`")),
        }
    }

    fn answer(&self, fields: &Map<String, Value>) -> Content {
        let given = |key: &str| fields.get(key).filter(|value| !value.is_null());
        let scores = given("scores").map(|scores| self.scores(scores));
        let label = given("label").map(|label| self.label(label));
        let mut answers = scores.into_iter().chain(label);
        if let Some(received) = answers.find(|received| received.reply != Reply::empty()) {
            return Content::Reply(received);
        }
        let has_answer_key = fields.contains_key("scores") || fields.contains_key("label");
        if has_answer_key || form(fields) == Form::Exact {
            Content::Failure("an empty reply")
        } else {
            Content::Other(self.malformed("no `scores`, `label` or `status`"))
        }
    }

    fn scores(&self, scores: &Value) -> Received {
        if scores.as_array().is_some_and(Vec::is_empty) {
            return Reply::empty().into();
        }
        let Some(scores) = scores.as_object() else {
            return self.malformed("scores without labels");
        };
        let scores = scores.iter();
        match Reply::scores(scores.map(|(label, score)| (label.clone(), replies::score(score)))) {
            Reply::Invalid(cause) => self.malformed(&cause),
            reply => reply.into(),
        }
    }

    fn label(&self, label: &Value) -> Received {
        match label {
            Value::String(label) => Received::label(label, self.labels).without_secrets(
                label,
                self.secrets,
                self.labels,
            ),
            Value::Number(number) => Reply::Label(number.to_string()).into(),
            _ => self.malformed("a `label` that is not text"),
        }
    }

    fn malformed(&self, cause: &str) -> Received {
        let line = text::without_real_secrets(self.line, self.secrets);
        Received::with_excerpt(Reply::Invalid(cause.into()), &line)
    }
}
