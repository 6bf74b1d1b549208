//! How an outside candidate's replies were obtained.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// How an outside candidate's replies were obtained.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provenance {
    /// Whether the tool asked for them, or imported them.
    pub origin: Origin,
    /// For a command: whether it was kept from labels, manifests and keys.
    pub confined: Option<bool>,
    /// For a confined command: whether its network was open.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub network: bool,
    /// When the first and the last reply came, if the tool asked. Format 2 has none for a model that is hashed.
    pub asked: Option<[String; 2]>,
    /// Whether an earlier audit's replies were judged again, with no new call.
    pub reused: bool,
    /// The replies that came before the run that finished this audit, if any did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<EarlierReplies>,
    /// Every call to a vendor, with probes and retries.
    pub calls: usize,
    /// How often a command had to be started again.
    pub restarts: usize,
    /// For each earlier run of this audit whose replies were given up unsigned, how many it had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub discarded: Vec<usize>,
    /// The model's versions, as its replies name them.
    pub versions: BTreeSet<String>,
    /// The most that the replies to the probe images moved, from 0 to 1.
    pub drift: Option<f64>,
    /// Rows of an imported file that are not for a test image of the suite.
    pub other_rows: usize,
}

/// Replies that an audit took from a journal, and did not ask for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EarlierReplies {
    /// Why they were not asked for. Of several causes, the last in the order of [`Reuse`].
    pub cause: Reuse,
    /// How many there are.
    pub replies: usize,
    /// When the first and the last of them came.
    pub asked: [String; 2],
}

/// Why a reply was not asked for again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reuse {
    /// An earlier run got it, and signed nothing.
    Resumed,
    /// It served an audit that was signed.
    EarlierAudit,
    /// The user asked that the last replies be judged again.
    Rejudged,
}

/// Where an outside candidate's replies came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// The tool asked the candidate itself.
    #[default]
    Live,
    /// Imported, under the opaque ids of `blind`.
    ImportedBlind,
    /// Imported, under the corpus's own paths, from which the labels could be read.
    ImportedByPath,
}

/// Where on the Hugging Face hub a model's weights are from. It is no part of the model's digest, which is of content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HubSource {
    /// As `OWNER/NAME`.
    pub repository: String,
    /// `None` if the server named none.
    pub commit: Option<String>,
    /// Whether the candidate's file pins the commit, or the run that signed the audit asked the hub for it.
    pub is_current: bool,
}
