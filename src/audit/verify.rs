//! Checks an audit's signature and digests, and recomputes its report from its evidence.

use std::path::Path;

use rayon::prelude::*;
use serde_json::Value;

use super::{POLICY, REPORT, Summary, folder};
use crate::judge::attest::{self, Envelope, Trust};
use crate::judge::comparison::Audit;
use crate::judge::policy::Policy;
use crate::judge::report::{self, Report, Stamp};
use crate::judge::study::Study;
use crate::record::evidence::{self, Evidence, Files};
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::files;

/// Mathematical libraries differ in their last digits.
const TOLERANCE: f64 = 1e-9;
/// The mixed model is found by a search, which such a digit can send another way.
const SEARCHED: (&str, f64) = ("size_effect", 1e-3);

pub struct Verified {
    pub audit: Audit,
    pub summary: Summary,
    pub policy: Policy,
    pub study: Study,
    pub(super) envelope: Envelope,
}

type Checked<T> = std::result::Result<T, String>;

/// With `private`, the private part of a sealed audit, every figure is recomputed.
pub fn verify(folder: &Path, trust: &Trust, private: Option<&Path>) -> Result<Verified> {
    let check = || {
        let envelope =
            folder::envelope(folder).map_err(|cause| format!("{}: {cause}", attest::FILE_NAME))?;
        let (files, summary) = signed_files(folder, &envelope, trust)?;
        let policy: Policy = serde_json::from_slice(evidence::file(&files, POLICY)?)
            .map_err(|cause| format!("{POLICY}: {cause}"))?;
        let mut evidence = Evidence::from_files(&files)?;
        if let Some(private) = private {
            evidence = unseal(&evidence, private)
                .map_err(|cause| format!("its private part, {}: {cause}", private.display()))?;
        }
        let Report {
            judgement,
            cells,
            study,
            ..
        } = recompute(&files, &evidence, &policy, &summary)?;
        let audit = Audit {
            folder: folder.display().to_string(),
            evidence,
            verdict: judgement.verdict,
            cells,
        };
        Ok(Verified {
            audit,
            summary,
            policy,
            study,
            envelope,
        })
    };
    check().map_err(|cause: String| Error::NotAuthentic(format!("{}: {cause}", folder.display())))
}

fn read(folder: &Path, name: &str) -> Checked<Vec<u8>> {
    files::read(&folder.join(name), folder::FILE_LIMIT).map_err(|cause| format!("{name}: {cause}"))
}

/// Reads each file once, and only by the names that the folder really holds.
fn signed_files(folder: &Path, envelope: &Envelope, trust: &Trust) -> Checked<(Files, Summary)> {
    let (subjects, summary) = envelope
        .open(trust)
        .map_err(|cause| format!("{}: {cause}", attest::FILE_NAME))?;
    let check = |name: String| {
        let signed = subjects
            .get(&name)
            .ok_or_else(|| format!("{name} was added after signing"))?;
        let bytes = read(folder, &name)?;
        if Digest::of(&bytes) == *signed {
            Ok((name, bytes))
        } else {
            Err(format!("{name} was changed after signing"))
        }
    };
    let checked: Vec<_> = folder::list(folder)?
        .into_par_iter()
        .filter(|name| name != attest::FILE_NAME)
        .map(check)
        .collect();
    let files: Files = checked.into_iter().collect::<Checked<_>>()?;
    subjects
        .keys()
        .find(|&name| !files.contains_key(name))
        .map_or(Ok((files, summary)), |name| {
            Err(format!("{name} is missing"))
        })
}

/// The whole evidence, if it is what the published part was cut from.
fn unseal(published: &Evidence, folder: &Path) -> Checked<Evidence> {
    let wanted = published
        .header
        .withheld
        .ok_or("this audit has no sealed corpus")?;
    let files: Files = folder::list(folder)?
        .into_iter()
        .map(|name| Ok((name.clone(), read(folder, &name)?)))
        .collect::<Checked<_>>()?;
    if evidence::digest(&files) != wanted {
        return Err(format!(
            "it is not the one that the audit names, {}",
            wanted.short()
        ));
    }
    if Evidence::from_files(&files)?.withhold(wanted).to_files() != published.to_files() {
        return Err("it disagrees with the published evidence".into());
    }
    Evidence::from_files(&files)
}

fn recompute<'a>(
    files: &Files,
    evidence: &'a Evidence,
    policy: &Policy,
    summary: &Summary,
) -> Checked<Report<'a>> {
    let (bytes, in_report) = (evidence::file(files, REPORT)?, |cause: &dyn ToString| {
        format!("{REPORT}: {}", cause.to_string())
    });
    let stamp: Stamp =
        files::versioned_json(bytes, report::FORMAT).map_err(|cause| in_report(&cause))?;
    let method = stamp.method;
    if !(1..=report::METHOD).contains(&method) {
        return Err(format!(
            "it was judged by method {method}, which this release does not know; upgrade fer-audit"
        ));
    }
    if (method == 1) != (evidence.header.format == 1) {
        return Err(format!(
            "method {method} does not judge evidence of format {}",
            evidence.header.format
        ));
    }
    let stated = evidence
        .header
        .withheld
        .map(|_| serde_json::from_slice(bytes))
        .transpose()
        .map_err(|cause| in_report(&cause))?;
    let report = Report::new(evidence, policy.clone(), stamp, stated.unwrap_or_default())
        .map_err(|cause| in_report(&cause))?;
    if Summary::of(evidence, &report) != *summary {
        let verdict = report.judgement.verdict;
        return Err(format!(
            "its statement does not agree with its evidence, which gives the verdict `{verdict}`"
        ));
    }
    let parsed: Value = serde_json::from_slice(bytes).map_err(|cause| in_report(&cause))?;
    // Written again, a file with a repeated key would be shorter, and readers disagree on which value counts.
    if files::pretty_json(&parsed).len() != bytes.len() {
        return Err(format!(
            "{REPORT} is not laid out as this tool writes it, and may repeat a key"
        ));
    }
    let rule = Agreement {
        tolerance: TOLERANCE,
        may_lack_keys: method < report::METHOD,
    };
    match rule.difference(
        &parsed,
        &serde_json::to_value(&report).map_err(|cause| cause.to_string())?,
    ) {
        Some(place) => Err(format!(
            "{REPORT} does not follow from the evidence at `{}`",
            place.trim_start_matches('.')
        )),
        None => Ok(report),
    }
}

#[derive(Clone, Copy)]
struct Agreement {
    tolerance: f64,
    /// An earlier method stated less.
    may_lack_keys: bool,
}

impl Agreement {
    /// The path to the first place where two values differ.
    fn difference(self, stated: &Value, computed: &Value) -> Option<String> {
        match (stated, computed) {
            (Value::Object(stated), Value::Object(computed))
                if self.may_lack_keys || stated.len() == computed.len() =>
            {
                stated.iter().find_map(|(key, value)| {
                    let rule = if key == SEARCHED.0 {
                        Self {
                            tolerance: SEARCHED.1,
                            ..self
                        }
                    } else {
                        self
                    };
                    let within = computed.get(key).map_or(Some(String::new()), |computed| {
                        rule.difference(value, computed)
                    });
                    Some(format!(".{key}{}", within?))
                })
            }
            (Value::Array(stated), Value::Array(computed)) if stated.len() == computed.len() => {
                let mut pairs = stated.iter().zip(computed).enumerate();
                pairs.find_map(|(index, (one, other))| {
                    Some(format!("[{index}]{}", self.difference(one, other)?))
                })
            }
            _ => {
                let is_close = |(one, other): (f64, f64)| {
                    (one - other).abs() <= self.tolerance * other.abs().max(1.0)
                };
                (!stated.as_f64().zip(computed.as_f64()).is_some_and(is_close)
                    && stated != computed)
                    .then(String::new)
            }
        }
    }
}
