//! One line of a command's output.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::produce::outside::replies;
use crate::record::evidence::Reply;

/// Finds the id in a line that is nearly JSON.
static ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^\s*\{.*"id"\s*:\s*"(\w+)""#).expect("a valid pattern"));

/// A reply to an image, or a learner's word that it is ready.
#[derive(Default, Deserialize)]
pub(super) struct Message {
    /// The image that it answers.
    pub id: Option<String>,
    scores: Option<BTreeMap<String, Value>>,
    label: Option<String>,
    status: Option<String>,
    /// Whether a learner has finished training.
    #[serde(default)]
    pub ready: bool,
}

impl Message {
    /// `None` for a line that is no message, such as a line of a log.
    pub fn parse(line: &[u8]) -> Option<Self> {
        if let Ok(message) = serde_json::from_slice(line) {
            return Some(message);
        }
        // Python writes NaN, which is not JSON. Such a line still says which image it is for.
        let found = ID.captures(line)?;
        Some(Self {
            id: Some(String::from_utf8_lossy(&found[1]).into_owned()),
            ..Self::default()
        })
    }

    /// `None` for a failure of the program's own, which leaves the image unanswered.
    pub fn into_reply(self) -> Option<Reply> {
        let reply = match (self.status.as_deref(), self.scores, self.label) {
            (Some("error"), ..) => return None,
            (Some("no_face"), ..) => Reply::NoFace,
            (Some("refused"), ..) => replies::declined(),
            (None | Some("ok"), Some(scores), _) => {
                let scores = scores.into_iter();
                Reply::scores(scores.map(|(label, score)| (label, score.as_f64())))
            }
            (None | Some("ok"), None, Some(label)) => Reply::Label(label),
            _ => Reply::Invalid("malformed reply".into()),
        };
        Some(reply)
    }
}
