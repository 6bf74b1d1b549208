//! The policy: which criteria each deciding cell is held to.

mod findings;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::findings::{Criterion, Doubt, Finding, Judgement, Test, Verdict};
use crate::judge::analysis::interval::Estimate;
use crate::judge::analysis::{MIN_PEOPLE, Results, Subset};
use crate::record::evidence::{Header, Origin};
use crate::record::protocol::Exposure;
use crate::util::error::{Error, Result};
use crate::util::files;

/// Thresholds, as fractions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// The most that accuracy may lie under the baseline's.
    pub gap: f64,
    /// The least share of the way from chance to perfect that balanced accuracy must reach.
    pub floor: f64,
    /// The least share of images that must be answered.
    pub coverage: f64,
    /// The least recall of each class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worst_class: Option<f64>,
    /// The least accuracy in each group of each attribute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worst_group: Option<f64>,
    /// The attributes that `worst_group` is about, if not all that a corpus has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attributes: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            gap: 0.1,
            floor: 0.4,
            coverage: 0.9,
            worst_class: None,
            worst_group: None,
            attributes: None,
            author: None,
        }
    }
}

impl Policy {
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else {
            return Ok(Self::default());
        };
        let policy: Self = files::read_toml(path)?;
        let Self {
            gap,
            floor,
            coverage,
            worst_class,
            worst_group,
            ..
        } = policy;
        let values = [
            Some(gap),
            Some(floor),
            Some(coverage),
            worst_class,
            worst_group,
        ];
        for (key, value) in ["gap", "floor", "coverage", "worst_class", "worst_group"]
            .into_iter()
            .zip(values)
        {
            if let Some(value) = value.filter(|value| !(0.0..1.0).contains(value)) {
                let remedy = "write a fraction from 0 up to 1, such as 0.1 for 10 points";
                return Err(Error::in_file(
                    path,
                    format!("`{key}` is {value}; {remedy}"),
                ));
            }
        }
        if policy
            .attributes
            .as_ref()
            .is_some_and(|attributes| attributes.is_empty() || worst_group.is_none())
        {
            return Err(Error::in_file(
                path,
                "`attributes` lists at least one attribute, and needs `worst_group`",
            ));
        }
        Ok(policy)
    }

    /// The criteria on one deciding cell.
    pub fn tests(&self, results: &Results, header: &Header) -> Vec<Test> {
        let (target, exposure) = (results.target, results.exposure);
        let by_path = header
            .provenance
            .as_ref()
            .is_some_and(|provenance| provenance.origin == Origin::ImportedByPath);
        let always = [
            (exposure == Exposure::Undeclared).then_some(Doubt::Undeclared),
            by_path.then_some(Doubt::ByPath),
        ];
        let test =
            |criterion, threshold, estimate: Option<Box<dyn Estimate>>, doubt: Option<Doubt>| {
                let few = target
                    .people
                    .is_some_and(|people| people < MIN_PEOPLE)
                    .then_some(Doubt::FewPeople);
                let doubts = [doubt]
                    .into_iter()
                    .chain(always)
                    .chain([few])
                    .flatten()
                    .collect();
                let (corpus, units) = (target.name.clone(), target.units());
                Test {
                    corpus,
                    part: None,
                    exposure,
                    criterion,
                    threshold,
                    estimate,
                    doubts,
                    units,
                    people: units,
                }
            };
        let within = |criterion, threshold, name: String, subset: &Subset| {
            let estimate = (!subset.is_hidden).then(|| Box::new(subset.share(&results.right)) as _);
            let doubt = (subset.is_hidden || subset.is_too_few()).then_some(Doubt::SmallGroup);
            let people = if subset.is_hidden { 0 } else { subset.people };
            Test {
                part: (!subset.is_hidden).then_some(name),
                people,
                ..test(criterion, threshold, estimate, doubt)
            }
        };

        let chance = (target.classes.len() as f64).recip();
        let gap_doubt = target
            .baseline_accuracy()
            .map_or(Some(Doubt::NoBaseline), |accuracy| {
                (accuracy.low <= target.majority()).then_some(Doubt::WeakBaseline)
            });
        let mut tests = Vec::new();
        if !header.corpora[header.place(&target.name)]
            .member
            .target_only
        {
            tests.push(test(
                Criterion::Gap,
                self.gap,
                results.gap().map(|gap| Box::new(gap) as _),
                gap_doubt,
            ));
        }
        let balanced = (chance < 1.0).then(|| Box::new(results.balanced_accuracy()) as _);
        let floor = chance + self.floor * (1.0 - chance);
        tests.push(test(
            Criterion::Floor,
            floor,
            balanced,
            (chance == 1.0).then_some(Doubt::OneClass),
        ));
        tests.push(test(
            Criterion::Coverage,
            self.coverage,
            Some(Box::new(results.coverage())),
            None,
        ));
        if let Some(least) = self.worst_class {
            tests.extend(
                target.classes.iter().map(|(class, subset)| {
                    within(Criterion::Class, least, class.to_string(), subset)
                }),
            );
        }
        if let Some(least) = self.worst_group {
            let usable = target
                .attributes
                .iter()
                .filter(|(_, groups)| !groups.is_empty())
                .map(|(name, _)| name.clone());
            let attributes = self.attributes.clone().unwrap_or_else(|| usable.collect());
            let unassessed = |part| Test {
                part,
                ..test(Criterion::Group, least, None, Some(Doubt::NoGroups))
            };
            tests.extend(attributes.is_empty().then(|| unassessed(None)));
            for attribute in attributes {
                let named = target
                    .attributes
                    .iter()
                    .find(|(name, _)| name.to_lowercase() == attribute.to_lowercase());
                let groups = named.map_or(&[][..], |(_, groups)| groups);
                tests.extend(groups.iter().map(|(value, subset)| {
                    within(
                        Criterion::Group,
                        least,
                        format!("{attribute}: {value}"),
                        subset,
                    )
                }));
                tests.extend(groups.is_empty().then(|| unassessed(Some(attribute))));
            }
        }
        tests
    }
}
