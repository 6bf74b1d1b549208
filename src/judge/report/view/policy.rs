//! The section "Policy": what the candidate was held to.

use serde::Serialize;

use super::Report;
use super::figures::list;
use crate::judge::policy::Criterion;
use crate::util::text::percent;

/// The values that the section prints.
#[derive(Serialize)]
pub struct Section {
    has_author: bool,
    /// One sentence for each criterion that the policy uses and some corpus has, in the criterion's own words.
    requirements: Vec<String>,
    /// Whether any corpus can be trained on, and so has a gap.
    has_gap: bool,
    /// The names of the corpora that cannot.
    targets_only: String,
}

impl Section {
    pub(super) fn new(report: &Report) -> Self {
        let policy = &report.policy;
        let members = report.corpora.iter().map(|corpus| &corpus.member);
        let targets_only: Vec<_> = members.filter(|member| member.target_only).collect();
        let has_gap = targets_only.len() < report.corpora.len();
        let mut requirements = Vec::new();
        for criterion in Criterion::ALL {
            let definition = criterion.definition();
            if let Some(threshold) = (definition.threshold)(policy)
                && (has_gap || criterion != Criterion::Gap)
            {
                requirements.push((definition.requirement)(policy, &percent(threshold)));
            }
        }
        Self {
            has_author: policy.author.is_some(),
            requirements,
            has_gap,
            targets_only: list(targets_only.iter().map(|member| &member.name)),
        }
    }
}
