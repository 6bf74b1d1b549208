//! Judges evidence, and signs and publishes the result.

use std::path::{Path, PathBuf};

use ed25519_dalek::SigningKey;

use super::{POLICY, REPORT, Summary, Verified, folder};
use crate::data::private;
use crate::judge::attest::{self, Envelope, keys};
use crate::judge::policy::{Policy, Verdict};
use crate::judge::report::{self, ConditionSummary, Report, Stamp, Stated, Template};
use crate::record::evidence::{self, Evidence};
use crate::util::error::{Error, Result};
use crate::util::events;
use crate::util::{files, text};

pub struct Signer {
    pub key: SigningKey,
    pub name: Option<String>,
    pub template: Template,
}

pub struct Certified {
    pub verdict: Verdict,
    pub conditions: Vec<ConditionSummary>,
    pub folder: PathBuf,
    /// The whole evidence, if a corpus is sealed.
    pub private: Option<PathBuf>,
}

impl Signer {
    pub fn sign(
        &self,
        evidence: Evidence,
        policy: &Policy,
        workspace: &Path,
        out: &Path,
    ) -> Result<Certified> {
        let stamp = Stamp {
            format: report::FORMAT,
            method: report::METHOD,
            tool: concat!("fer-audit ", env!("CARGO_PKG_VERSION")).into(),
            issued: format!("{:.0}", jiff::Timestamp::now()),
            signer: keys::fingerprint(&self.key.verifying_key()),
            signed_by: self.name.clone(),
        };
        let (report, mut files) = rayon::join(
            || Report::new(&evidence, policy.clone(), stamp, Stated::default()),
            || evidence.to_files(),
        );
        let report = report.map_err(Error::Input)?;
        for cell in report.cells.iter().filter(|cell| {
            cell.detail
                .as_ref()
                .is_some_and(|detail| detail.better_order.is_some())
        }) {
            let advice = "check the order of the candidate's classes; the report shows the other";
            events::note(format_args!(
                "warning: on `{}`, another order of the classes would score far better; {advice}",
                cell.target
            ));
        }
        let (summary, [markdown, html]) = (
            Summary::of(&evidence, &report),
            self.template.render(&report)?,
        );
        let rendered = [
            (REPORT, files::pretty_json(&report)),
            ("report.md", markdown.into()),
            ("report.html", html.into()),
        ];
        let (conditions, mut private) = (report.conditions, None);
        if !evidence.salts.is_empty() {
            let digest = evidence::digest(&files);
            let name = format!(
                "audits/{}-{}",
                text::slug(&summary.candidate),
                digest.short()
            );
            let whole = private.insert(private::folder(workspace)?.join(name));
            files
                .iter()
                .try_for_each(|(name, bytes)| files::publish(&whole.join(name), bytes))?;
            files = evidence.withhold(digest).to_files();
        }
        files.insert(POLICY.into(), files::pretty_json(policy));
        let grounds: Vec<_> = files.keys().cloned().collect();
        files.extend(rendered.map(|(name, bytes)| (name.into(), bytes)));
        files.insert(
            attest::FILE_NAME.into(),
            files::pretty_json(&Envelope::sign(&files, &summary, &self.key)),
        );
        folder::publish(out, &files, &grounds)?;
        Ok(Certified {
            verdict: summary.verdict,
            conditions,
            folder: out.to_owned(),
            private,
        })
    }
}

/// Adds a signature to the very envelope that was verified.
pub fn co_sign(folder: &Path, verified: Verified, key: &SigningKey) -> Result<()> {
    let mut envelope = verified.envelope;
    envelope.add_signature(key);
    files::publish(
        &folder.join(attest::FILE_NAME),
        &files::pretty_json(&envelope),
    )
}
