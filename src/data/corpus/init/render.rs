//! Writes a drafted suite as TOML, with comments on the keys that the user should check.

use std::collections::BTreeMap;
use std::path::Path;

use super::Proposal;

const OPTIONAL_KEYS: &str = r#"
# The recipe whose within-corpus results every candidate is compared with. Without one, no audit can pass.
# baseline = "baseline.toml"

# MTCNN's weights, which corpora with `framing = "scene"` need. Get them with:
#   pip download --no-deps facenet-pytorch==2.6.0
# detector = "facenet_pytorch-2.6.0-py3-none-any.whl"
"#;

/// All that comes before the first corpus.
pub fn preamble(suite_name: &str) -> String {
    format!("name = {}\n{OPTIONAL_KEYS}", quoted(suite_name))
}

/// One `[[corpus]]` table, under `summary` as a comment.
pub fn corpus(proposal: &Proposal, summary: &str, workspace: &Path) -> String {
    let spec = &proposal.spec;
    let mut text = format!("\n# {summary}\n[[corpus]]\n");
    let mut add = |key: &str, value: String| text += &format!("{key} = {value}\n");
    let with_hint = |value: String, hint: &str| {
        if proposal.is_guess {
            format!("{value}  # a guess: {hint}")
        } else {
            value
        }
    };

    add("name", quoted(&spec.name));
    add("root", quoted_path(&spec.root, workspace));
    add("layout", quoted(&keyword(&spec.layout)));
    if let Some(table) = &spec.table {
        add("table", quoted_path(table, workspace));
    }
    if let Some(column) = &spec.columns.path {
        add("columns.path", quoted(column));
    }
    if let Some(column) = &spec.columns.label {
        add("columns.label", quoted(column));
    }
    if let Some(pattern) = &spec.pattern {
        let hint = "the subject must be the person pictured";
        add("pattern", with_hint(quoted(pattern), hint));
    }
    if !spec.labels.0.is_empty() {
        let labels = toml::Value::from(BTreeMap::from(spec.labels.clone()));
        add("labels", with_hint(labels.to_string(), "check each"));
    }
    let hint = r#""lab" if posed, else "wild""#;
    add("setting", with_hint(quoted(&keyword(&spec.setting)), hint));
    let hint = r#""cropped" if each image is just a face, else "scene""#;
    add("framing", with_hint(quoted(&keyword(&spec.framing)), hint));
    text
}

/// An enum's variant as a suite spells it.
pub fn keyword(variant: &impl serde::Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(word)) => word,
        _ => String::new(),
    }
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// A path inside the workspace is written relative to it.
fn quoted_path(path: &Path, workspace: &Path) -> String {
    let relative = path
        .strip_prefix(workspace)
        .unwrap_or(path)
        .to_string_lossy();
    quoted(if relative.is_empty() { "." } else { &relative })
}
