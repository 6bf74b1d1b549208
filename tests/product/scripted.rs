//! Evidence that is made up, to sit where a test needs it.

use std::collections::BTreeMap;
use std::sync::Arc;

use fer_audit::judge::policy::Policy;
use fer_audit::judge::report::{self, Report, Stamp, Stated};
use fer_audit::record::emotion::Emotion;
use fer_audit::record::evidence::{
    self, Answer, Answers, CorpusRecord, DeviceKind, Evidence, Header, Identity, Run,
};
use fer_audit::record::manifest::{Entry, Facts, Ledger, Manifest, Split};
use fer_audit::record::protocol::{Design, Experiment, Member};
use fer_audit::record::suite::{Framing, Setting, Splits};
use fer_audit::util::digest::Digest;

pub fn right_unless(wrong: bool, label: Emotion) -> Answer {
    Answer::Ok(crate::fixtures::unless(wrong, label), Some(0.5))
}

/// Of test images, each with its person and its label. The digest comes with it.
pub fn manifest(images: &[(usize, Emotion)]) -> (Arc<Manifest>, Digest) {
    let entry = |(n, &(person, label)): (usize, &(usize, Emotion))| Entry {
        path: format!("{n:05}.png"),
        sha256: Digest([0; 32]),
        pixels: Digest([0; 32]),
        label,
        split: Split::Test,
        facts: Facts {
            person: Some(person.to_string()),
            ..Facts::default()
        },
    };
    let ledger = Ledger {
        found: images.len(),
        ..Ledger::default()
    };
    let manifest = Manifest {
        ledger,
        unreadable: vec![],
        entries: images.iter().enumerate().map(entry).collect(),
    };
    let digest = Digest::of(&manifest.to_bytes());
    (manifest.into(), digest)
}

/// A leave-one-out audit of the corpora a and b, which have one manifest, with the answers on each.
pub fn evidence(
    (manifest, digest): &(Arc<Manifest>, Digest),
    candidate: [Vec<Answer>; 2],
    baseline: Option<[Vec<Answer>; 2]>,
) -> Evidence {
    let engines = [DeviceKind {
        device: "cpu".into(),
        precision: "f32".into(),
    }]
    .into();
    let identity = |name: &str| {
        Identity::new(
            name,
            "recipe",
            &serde_json::json!({"backbone": name}),
            1,
            &engines,
        )
    };
    let corpus = |name: &str| CorpusRecord {
        member: Member {
            name: name.into(),
            setting: Setting::Lab,
            target_only: false,
        },
        framing: Framing::Scene,
        manifest: *digest,
        copies_left_out: vec![],
        misses: BTreeMap::from([(Emotion::Anger, 2), (Emotion::Fear, 1)]),
        missed_tests: Some(vec![0, 2, 7]),
        cross_validation: None,
        licence: None,
        attempts: None,
    };
    let runs = |answers: [Vec<Answer>; 2], sources: [&str; 2]| -> Answers {
        let run = |(source, target): (&str, &str)| Run {
            sources: vec![source.into()],
            seed: 0,
            target: target.into(),
        };
        sources
            .into_iter()
            .zip(["a", "b"])
            .map(run)
            .zip(answers)
            .collect()
    };
    let (leakage, fits, rules, labels_used, provenance, withheld, replies, salts) =
        Default::default();
    let header = Header {
        format: evidence::FORMAT,
        suite: "scripted".into(),
        splits: Splits::Honest,
        design: Design::Learner {
            experiments: vec![Experiment::LeaveOneOut],
        },
        candidate: identity("candidate"),
        baseline: baseline.as_ref().map(|_| identity("baseline")),
        corpora: vec![corpus("a"), corpus("b")],
        leakage,
        fits,
        rules,
        labels_used,
        provenance,
        withheld,
    };
    let (answers, baselines) = (
        runs(candidate, ["b", "a"]),
        baseline
            .map(|own| runs(own, ["a", "b"]))
            .unwrap_or_default(),
    );
    Evidence {
        header,
        manifests: vec![manifest.clone(); 2],
        answers,
        baselines,
        replies,
        salts,
    }
}

pub fn report(evidence: &Evidence) -> Report<'_> {
    let stamp = Stamp {
        format: report::FORMAT,
        method: report::METHOD,
        tool: "fer-audit".into(),
        issued: "2020-01-01T00:00:00Z".into(),
        signer: "SHA256:key".into(),
        signed_by: None,
    };
    Report::new(evidence, Policy::default(), stamp, Stated::default()).unwrap()
}
