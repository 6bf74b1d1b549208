//! The words of a suite file that an audit's records repeat.

use serde::{Deserialize, Serialize};

/// The suite file's name, unless the user gives another. It marks a folder as a workspace.
pub const SUITE_FILE: &str = "fer-audit.toml";
pub const MAX_CORPORA: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Splits {
    /// Each person stays on one side, and copies of test images are left out of training.
    #[default]
    Honest,
    /// By image, stratified, with copies kept.
    Paper,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Setting {
    #[serde(alias = "in-lab")]
    Lab,
    #[serde(alias = "in-the-wild")]
    Wild,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Framing {
    /// Use the whole image.
    Cropped,
    /// Find the face and align it.
    Scene,
}
