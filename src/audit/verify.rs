//! Checks an audit's signature and digests, and recomputes its report from its evidence.

use std::path::Path;

use ed25519_dalek::VerifyingKey;
use serde_json::Value;

use super::{POLICY, REPORT, Summary, folder};
use crate::attest::{self, Envelope};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::evidence::{self, Evidence, Files};
use crate::files;
use crate::report::{self, Report, Stamp};

/// Mathematical libraries differ in their last digits.
const TOLERANCE: f64 = 1e-9;
const ENVELOPE_LIMIT: u64 = 16 << 20;

pub fn verify(folder: &Path, key: &VerifyingKey) -> Result<Summary> {
    let checked = signed_files(folder, key).and_then(|(files, summary)| recompute(&files, &summary).map(|()| summary));
    checked.map_err(|cause| Error::NotAuthentic(format!("{}: {cause}", folder.display())))
}

/// Reads each file once, and only by the names that the folder really holds.
fn signed_files(folder: &Path, key: &VerifyingKey) -> std::result::Result<(Files, Summary), String> {
    let read = |name: &str, limit| files::read(&folder.join(name), limit).map_err(|cause| format!("{name}: {cause}"));
    let envelope = serde_json::from_slice::<Envelope>(&read(attest::FILE_NAME, ENVELOPE_LIMIT)?)
        .map_err(|cause| cause.to_string());
    let (mut subjects, summary) =
        envelope.and_then(|envelope| envelope.open(key)).map_err(|cause| format!("{}: {cause}", attest::FILE_NAME))?;
    let mut files = Files::new();
    for name in folder::list(folder)?.into_iter().filter(|name| name != attest::FILE_NAME) {
        let signed = subjects.remove(&name).ok_or_else(|| format!("{name} was added after signing"))?;
        let bytes = read(&name, folder::FILE_LIMIT)?;
        if Digest::of(&bytes) != signed {
            return Err(format!("{name} was changed after signing"));
        }
        files.insert(name, bytes);
    }
    subjects.into_keys().next().map_or(Ok((files, summary)), |name| Err(format!("{name} is missing")))
}

fn recompute(files: &Files, summary: &Summary) -> std::result::Result<(), String> {
    let stated = evidence::file(files, REPORT)?;
    let stamp: Stamp = files::versioned_json(stated, report::FORMAT).map_err(|cause| format!("{REPORT}: {cause}"))?;
    if stamp.method != report::METHOD {
        return Err(format!(
            "it was judged by method {}, which this release does not know; upgrade fer-audit",
            stamp.method
        ));
    }
    let policy =
        serde_json::from_slice(evidence::file(files, POLICY)?).map_err(|cause| format!("{POLICY}: {cause}"))?;
    let evidence = Evidence::from_files(files)?;
    let report = Report::new(&evidence, policy, stamp);
    if Summary::of(&evidence, &report) != *summary {
        return Err(format!(
            "its statement does not agree with its evidence, which gives the verdict `{}`",
            report.judgement.verdict
        ));
    }
    let parsed: Value = serde_json::from_slice(stated).map_err(|cause| format!("{REPORT}: {cause}"))?;
    // Written again, a file with a repeated key would be shorter, and readers disagree on which value counts.
    if files::pretty_json(&parsed).len() != stated.len() {
        return Err(format!("{REPORT} is not laid out as this tool writes it, and may repeat a key"));
    }
    match difference(&parsed, &serde_json::to_value(&report).map_err(|cause| cause.to_string())?) {
        Some(place) => {
            Err(format!("{REPORT} does not follow from the evidence at `{}`", place.trim_start_matches('.')))
        }
        None => Ok(()),
    }
}

/// The path to the first place where two values differ.
fn difference(stated: &Value, computed: &Value) -> Option<String> {
    match (stated, computed) {
        (Value::Object(stated), Value::Object(computed)) if stated.keys().eq(computed.keys()) => {
            stated.iter().find_map(|(key, value)| Some(format!(".{key}{}", difference(value, &computed[key])?)))
        }
        (Value::Array(stated), Value::Array(computed)) if stated.len() == computed.len() => stated
            .iter()
            .zip(computed)
            .enumerate()
            .find_map(|(index, (one, other))| Some(format!("[{index}]{}", difference(one, other)?))),
        _ => {
            let is_close =
                stated.as_f64().zip(computed.as_f64()).is_some_and(|(one, other)| (one - other).abs() <= TOLERANCE);
            (!is_close && stated != computed).then(String::new)
        }
    }
}
