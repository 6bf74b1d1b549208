//! The commands that deal with signatures: `verify`, `co-sign` and `keygen`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::arguments::KeyArg;
use super::values::number;
use super::{SUCCESS, terminal};
use crate::audit::{self, Pins, Verified};
use crate::data::corpus::lock;
use crate::judge::attest::{Trust, keys};
use crate::judge::policy::Policy;
use crate::nn::weights::Hub;
use crate::produce::candidate::Candidate;
use crate::util::digest::Digest;
use crate::util::error::Result;

/// The arguments of `verify`.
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
    /// Returns success, or with `--require-pass`, the verdict's exit code.
    pub fn run(&self) -> Result<u8> {
        let pins = Pins {
            candidate: self
                .candidate
                .as_deref()
                .map(candidate_digest)
                .transpose()?,
            baseline: self.baseline.as_deref().map(candidate_digest).transpose()?,
            policy: self.policy.as_deref().map(policy).transpose()?,
            manifests: self.manifests.as_deref().map(lock::manifests).transpose()?,
            max_days: self.max_age,
        };
        let trust = trust(&self.key, self.signers)?;
        let verified = audit::verify(&self.dir, &trust, self.private.as_deref())?;
        pins.check(&verified)?;
        print_verified(&verified);
        if self.require_pass {
            return Ok(verified.summary.verdict.exit_code());
        }
        Ok(SUCCESS)
    }
}

/// Reads an argument that is either a candidate's digest or the path of its file.
fn candidate_digest(argument: &str) -> Result<Digest> {
    match argument.parse() {
        Ok(digest) => Ok(digest),
        Err(_) => Ok(Candidate::load(Path::new(argument), &Hub::Online)?.digest()),
    }
}

/// Reads an argument that is either the word `default` or the path of a policy.
fn policy(argument: &Path) -> Result<Policy> {
    if argument == "default" {
        return Ok(Policy::default());
    }
    Policy::load(Some(argument))
}

/// Trust in the public keys in these files. `min_signers` of them must have signed, or by default, all.
pub fn trust(paths: &[PathBuf], min_signers: Option<usize>) -> Result<Trust> {
    let keys = paths
        .iter()
        .map(|path| keys::read_public(path))
        .collect::<Result<_>>()?;
    Trust::new(keys, min_signers)
}

fn print_verified(verified: &Verified) {
    let summary = &verified.summary;
    terminal::print(format_args!(
        "authentic: the audit of {}, issued {}, has the verdict {}",
        summary.candidate, summary.issued, summary.verdict
    ));
    terminal::print(format_args!("candidate: {}", summary.candidate_digest));
    let evidence = &verified.audit.evidence;
    for corpus in &evidence.header.corpora {
        let name = &corpus.member.name;
        if evidence.withholds(name) {
            terminal::print(format_args!(
                "not recomputed: the corpus `{name}` is sealed, so its figures are taken as signed; \
                 --private recomputes them"
            ));
        }
    }
}

/// The arguments of `co-sign`.
#[derive(Args)]
pub struct CoSign {
    /// The audit's folder
    dir: PathBuf,
    /// The public key of the first signer
    #[arg(long, value_name = "PUBLIC_PEM")]
    signer: PathBuf,
    #[command(flatten)]
    signing: KeyArg,
    /// The private part of an audit with a sealed corpus
    #[arg(long, value_name = "DIR")]
    private: Option<PathBuf>,
}

impl CoSign {
    /// Verifies the audit, and only then signs it.
    pub fn run(&self) -> Result<()> {
        let trust = trust(std::slice::from_ref(&self.signer), None)?;
        let verified = audit::verify(&self.dir, &trust, self.private.as_deref())?;
        print_verified(&verified);
        let key = keys::signing_key(self.signing.key.as_deref())?;
        audit::co_sign(&self.dir, verified, &key)?;
        let fingerprint = keys::fingerprint(&key.verifying_key());
        terminal::print(format_args!("co-signed with {fingerprint}"));
        Ok(())
    }
}

/// Makes a signing key, and prints where its two halves are.
pub fn keygen(out: Option<&Path>) -> Result<()> {
    let private = keys::generate(out)?;
    terminal::print(format_args!(
        "private key: {}\npublic key: {}",
        private.display(),
        keys::public_path(&private).display()
    ));
    Ok(())
}
