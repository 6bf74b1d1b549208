//! Method 2's rule on whether a cell's model could have learned from the images that it is scored on.
//!
//! Signed audits are recomputed by it, so it never changes. Later methods use `seen`.

use super::{CorpusRecord, Header, Leak};
use crate::record::protocol::{Cell, Design, Exposure};
use crate::record::suite::Splits;

impl Header {
    /// How a cell's target relates to what its model learned from.
    pub fn exposure(&self, cell: &Cell) -> Exposure {
        let sources = match &self.design {
            Design::Learner { .. } => Some(&cell.sources),
            Design::Predictor { trained_on } => trained_on.as_ref(),
        };
        let Some(sources) = sources else {
            // Nobody outside can have trained on a secret corpus.
            if self.corpus(&cell.target).is_sealed() {
                return Exposure::HeldOut;
            }
            return Exposure::Undeclared;
        };
        if sources.contains(&cell.target) {
            return Exposure::Seen;
        }
        let test_split = format!("{}/test", cell.target);
        let mut leaks = self.leakage.iter().filter(|leak| leak.b == test_split);
        if leaks.any(|leak| self.reaches_model(leak, sources)) {
            Exposure::Overlapping
        } else {
            Exposure::HeldOut
        }
    }

    /// Whether a model that learned from `sources` may have met what this leak shares with a test split.
    fn reaches_model(&self, leak: &Leak, sources: &[String]) -> bool {
        let (corpus, split) = leak.a.split_once('/').unwrap_or_default();
        if !sources.iter().any(|source| source == corpus) {
            return false;
        }
        match self.design {
            // A predictor may have been trained on any split of its sources.
            Design::Predictor { .. } => leak.near + leak.people > 0,
            // The tool knows what a learner was given, and honest splits give it no copies.
            Design::Learner { .. } => {
                self.splits == Splits::Paper && leak.near > 0 && self.is_learned(corpus, split)
            }
        }
    }

    /// Whether a learner is given this split of a source. A cross-validated corpus has only test images, and trains on them.
    pub(super) fn is_learned(&self, corpus: &str, split: &str) -> bool {
        let is_cross_validated = |record: &CorpusRecord| {
            record.member.name == corpus && record.cross_validation.is_some()
        };
        split != "test" || self.corpora.iter().any(is_cross_validated)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::record::protocol::Condition;
    use crate::util::digest::Digest;

    /// A suite of the corpora `a` and `b`, in which `b`'s test split has a copy of an image in `copied_from`.
    fn header(design: &Design, splits: Splits, copied_from: &str) -> Header {
        let digest = Digest::of(b"");
        let corpus = |name| {
            json!({
                "member": {"name": name, "setting": "lab", "target_only": false},
                "framing": "cropped", "manifest": digest, "copies_left_out": [], "misses": {},
            })
        };
        let leak = Leak {
            a: copied_from.into(),
            b: "b/test".into(),
            near: 1,
            ..Leak::default()
        };
        let header = json!({
            "format": 2, "suite": "test", "splits": splits, "design": design,
            "candidate": {
                "name": "it", "kind": "", "digest": digest, "settings": {},
                "seeds": 1, "device": "", "precision": "",
            },
            "corpora": [corpus("a"), corpus("b")], "leakage": [leak], "fits": [], "labels_used": [],
        });
        serde_json::from_value(header).unwrap()
    }

    #[test]
    fn a_copy_counts_only_if_the_model_could_have_met_it() {
        use Exposure::{HeldOut, Overlapping, Seen, Undeclared};
        use Splits::{Honest, Paper};

        let learner = Design::Learner {
            experiments: Vec::new(),
        };
        let predictor = |source: Option<&str>| Design::Predictor {
            trained_on: source.map(|source| vec![source.to_owned()]),
        };
        let cell = Cell {
            condition: Condition::LeaveOneOut,
            sources: vec!["a".into()],
            target: "b".into(),
        };
        for (design, splits, copied_from, wanted) in [
            (&learner, Honest, "a/train", HeldOut),
            (&learner, Paper, "a/train", Overlapping),
            (&learner, Paper, "a/test", HeldOut),
            (&learner, Paper, "b/train", HeldOut),
            (&predictor(Some("a")), Honest, "a/test", Overlapping),
            (&predictor(Some("c")), Honest, "a/train", HeldOut),
            (&predictor(Some("b")), Honest, "a/train", Seen),
            (&predictor(None), Honest, "a/train", Undeclared),
        ] {
            let found = header(design, splits, copied_from).exposure(&cell);
            assert_eq!(found, wanted, "{design:?}, {splits:?}, {copied_from}");
        }
    }
}
