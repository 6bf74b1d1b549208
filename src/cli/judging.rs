//! The commands that read finished audits and tables of results.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;

use super::arguments::Signing;
use super::terminal;
use crate::audit::{self, Pins, Verified};
use crate::data::corpus::lock;
use crate::judge::attest::{Trust, keys};
use crate::judge::comparison::{self, Audit, Ranking};
use crate::judge::policy::Policy;
use crate::judge::study::{published, tables};
use crate::nn::weights::Hub;
use crate::produce::candidate::Candidate;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::table::Table;
use crate::util::{files, text};

fn trust(paths: &[PathBuf], least: Option<usize>) -> Result<Trust> {
    Trust::new(
        paths
            .iter()
            .map(|path| keys::read_public(path))
            .collect::<Result<_>>()?,
        least,
    )
    .map_err(Error::Input)
}

fn number(
    range: std::ops::RangeInclusive<f64>,
) -> impl Fn(&str) -> std::result::Result<f64, String> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("use a number from {} to {}", range.start(), range.end()))
    }
}

#[derive(Args)]
pub struct Verify {
    /// The audit's folder
    dir: PathBuf,
    /// A signer's public key, which you must get from the signer; may be repeated
    #[arg(long, value_name = "PUBLIC_PEM", required = true)]
    key: Vec<PathBuf>,
    /// How many of those keys must have signed [default: all]
    #[arg(long, value_name = "N")]
    signers: Option<usize>,
    /// The candidate that it must be of: the digest of its settings, or its file
    #[arg(long, value_name = "DIGEST|FILE")]
    candidate: Option<String>,
    /// The baseline that it must have, in the same way
    #[arg(long, value_name = "DIGEST|FILE")]
    baseline: Option<String>,
    /// The policy that it must be judged by: a file, or `default`
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// A lock file that names exactly the corpora that it must be of
    #[arg(long, value_name = "LOCK")]
    manifests: Option<PathBuf>,
    /// The most days since it was issued
    #[arg(long, value_name = "DAYS", value_parser = number(0.0..=1e6))]
    max_age: Option<f64>,
    /// Exit 1 if its verdict is fail, and 3 if inconclusive
    #[arg(long)]
    require_pass: bool,
    /// The private part of an audit with a sealed corpus
    #[arg(long, value_name = "DIR")]
    private: Option<PathBuf>,
}

impl Verify {
    pub fn run(&self) -> Result<u8> {
        let digest = |named: &Option<String>| -> Result<Option<Digest>> {
            let of_file =
                |path: &String| Ok(Candidate::load(Path::new(path), &Hub::Online)?.digest());
            named
                .as_ref()
                .map(|named| named.parse().or_else(|_| of_file(named)))
                .transpose()
        };
        let policy = self
            .policy
            .as_deref()
            .map(|path| Policy::load(Some(path).filter(|&path| path != "default")));
        let pins = Pins {
            candidate: digest(&self.candidate)?,
            baseline: digest(&self.baseline)?,
            policy: policy.transpose()?,
            manifests: self.manifests.as_deref().map(lock::manifests).transpose()?,
            most_days: self.max_age,
        };
        let verified = audit::verify(
            &self.dir,
            &trust(&self.key, self.signers)?,
            self.private.as_deref(),
        )?;
        pins.check(&verified)?;
        announce(&verified);
        Ok(if self.require_pass {
            verified.summary.verdict.exit_code()
        } else {
            0
        })
    }
}

fn announce(Verified { summary, audit, .. }: &Verified) {
    let audit::Summary {
        candidate,
        issued,
        verdict,
        candidate_digest,
        ..
    } = summary;
    terminal::print(format_args!(
        "authentic: the audit of {candidate}, issued {issued}, has the verdict {verdict}"
    ));
    terminal::print(format_args!("candidate: {candidate_digest}"));
    for name in audit
        .evidence
        .header
        .corpora
        .iter()
        .map(|corpus| &corpus.member.name)
    {
        if audit.evidence.withholds(name) {
            let remedy = "its figures are taken as signed; --private recomputes them";
            terminal::print(format_args!(
                "not recomputed: the corpus `{name}` is sealed, so {remedy}"
            ));
        }
    }
}

#[derive(Args)]
pub struct CoSign {
    /// The audit's folder
    dir: PathBuf,
    /// The public key of the first signer
    #[arg(long, value_name = "PUBLIC_PEM")]
    signer: PathBuf,
    #[command(flatten)]
    signing: Signing,
    /// The private part of an audit with a sealed corpus
    #[arg(long, value_name = "DIR")]
    private: Option<PathBuf>,
}

impl CoSign {
    pub fn run(&self) -> Result<()> {
        let verified = audit::verify(
            &self.dir,
            &trust(std::slice::from_ref(&self.signer), None)?,
            self.private.as_deref(),
        )?;
        announce(&verified);
        let key = keys::signing_key(self.signing.key.as_deref())?;
        audit::co_sign(&self.dir, verified, &key)?;
        terminal::print(format_args!(
            "co-signed with {}",
            keys::fingerprint(&key.verifying_key())
        ));
        Ok(())
    }
}

#[derive(Args)]
pub struct Reading {
    /// A public key that must have signed each audit [default: check the digests and figures only]
    #[arg(long, value_name = "PUBLIC_PEM")]
    key: Vec<PathBuf>,
    #[arg(long)]
    json: bool,
}

impl Reading {
    fn audit(&self, folder: &Path) -> Result<Audit> {
        let trust = if self.key.is_empty() {
            Trust::anyone()
        } else {
            trust(&self.key, None)?
        };
        Ok(audit::verify(folder, &trust, None)?.audit)
    }

    fn show(&self, value: &impl serde::Serialize, words: &str) {
        if self.json {
            terminal::print_json(value)
        } else {
            terminal::print(words.trim_end())
        }
    }
}

#[derive(Args)]
pub struct Diff {
    old: PathBuf,
    new: PathBuf,
    /// Also fail on any drop in accuracy over this fraction, such as 0.01 for one point
    #[arg(long, value_name = "FRACTION", value_parser = number(0.0..=0.999))]
    tolerance: Option<f64>,
    /// Write a test case for each cell
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the summary
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

impl Diff {
    pub fn run(&self) -> Result<u8> {
        let (old, new) = (
            self.reading.audit(&self.old)?,
            self.reading.audit(&self.new)?,
        );
        let diff = comparison::Diff::new(&old, &new, self.tolerance).map_err(Error::Input)?;
        let markdown = diff.markdown();
        self.junit
            .iter()
            .try_for_each(|path| files::publish(path, diff.junit().as_bytes()))?;
        self.markdown
            .iter()
            .try_for_each(|path| files::publish(path, markdown.as_bytes()))?;
        self.reading.show(&diff, &markdown);
        Ok(diff.regressed.into())
    }
}

#[derive(Args)]
pub struct Compare {
    /// The audits' folders
    #[arg(required = true, num_args = 2..=100)]
    dirs: Vec<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

impl Compare {
    pub fn run(&self) -> Result<()> {
        let audits: Vec<_> = self
            .dirs
            .iter()
            .map(|folder| self.reading.audit(folder))
            .collect::<Result<_>>()?;
        let ranking = Ranking::new(&audits).map_err(Error::Input)?;
        self.reading.show(&ranking, &ranking.markdown());
        Ok(())
    }
}

#[derive(Args)]
pub struct Analyse {
    /// A table with the columns model, condition, sources, target and accuracy, or an audit's folder [default: the
    /// paper's results]
    results: Option<PathBuf>,
    /// A table with the columns corpus, setting and train [default: the paper's corpora]
    #[arg(long, value_name = "FILE", requires = "results")]
    corpora: Option<PathBuf>,
    #[arg(long)]
    json: bool,
}

impl Analyse {
    pub fn run(&self) -> Result<()> {
        let (studies, vendors) = match &self.results {
            None => (published::studies(), Some(published::describe_vendors())),
            Some(folder) if folder.is_dir() => {
                let Verified {
                    summary,
                    audit,
                    study,
                    ..
                } = audit::verify(folder, &Trust::anyone(), None)?;
                (
                    BTreeMap::from([(summary.candidate, study)]),
                    audit.describe_failures(),
                )
            }
            Some(results) => {
                let corpora = self
                    .corpora
                    .as_ref()
                    .map(|path| Table::read(path, &tables::CORPUS_COLUMNS))
                    .transpose()?;
                let results = Table::read(results, &tables::RESULT_COLUMNS)?;
                (
                    tables::studies(&results, &corpora.unwrap_or_else(published::corpora))?,
                    None,
                )
            }
        };
        if self.json {
            terminal::print_json(&studies);
            return Ok(());
        }
        let parts = studies.iter().map(|(model, study)| {
            format!("## {}\n\n{}", text::as_markdown(model), study.describe())
        });
        let vendors = vendors.map(|table| {
            format!("## Images with no face found, and neutral images (%)\n\n{table}")
        });
        terminal::print(parts.chain(vendors).collect::<Vec<_>>().join("\n\n"));
        Ok(())
    }
}
