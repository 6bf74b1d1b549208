//! Tells an audit of a later release from a false one. Its signatures and digests are good by now.

use serde::Deserialize;

use super::Fault;
use super::contents::Signed;
use crate::audit::REPORT;
use crate::judge::report::{self, Method};
use crate::record::evidence;

/// The numbers by which a file says how it is to be read.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Versions {
    format: u32,
    method: u32,
}

/// The fault as it is, unless the audit says that it is of a release that this one cannot be expected to read.
pub fn excuse(fault: Fault, signed: &Signed) -> Fault {
    match later_version(signed) {
        Some(version) => Fault::LaterRelease(version),
        None => fault,
    }
}

fn later_version(signed: &Signed) -> Option<String> {
    let versions = |name: &str| -> Versions {
        let bytes = signed.files.get(name).map_or(&[][..], Vec::as_slice);
        serde_json::from_slice(bytes).unwrap_or_default()
    };
    let of_report = versions(REPORT);
    if of_report.method > Method::CURRENT.into() {
        return Some(format!("it was judged by method {}", of_report.method));
    }
    if of_report.format > report::FORMAT {
        return Some(format!("its report has format {}", of_report.format));
    }
    let format = versions(evidence::HEADER).format;
    if format > evidence::FORMAT {
        return Some(format!("its evidence has format {format}"));
    }
    let tool = signed.predicate["tool"].as_str()?;
    let is_later = numbers(tool.strip_prefix("fer-audit ")?) > numbers(env!("CARGO_PKG_VERSION"));
    is_later.then(|| format!("it was made by {tool}"))
}

/// The numbers of a version such as `0.2.0`.
fn numbers(version: &str) -> Vec<u64> {
    let parts = version.split(['.', '-']);
    parts.map_while(|part| part.parse().ok()).collect()
}
