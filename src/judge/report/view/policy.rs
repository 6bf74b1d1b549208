//! The section "Policy": what the candidate was held to.

use serde::Serialize;

use crate::judge::policy::{Criterion, Policy};
use crate::util::text::percent;

/// The values that the section prints.
#[derive(Serialize)]
pub struct Section {
    has_author: bool,
    /// One sentence for each criterion that the policy uses, in the criterion's own words.
    requirements: Vec<String>,
}

impl Section {
    pub(super) fn new(policy: &Policy) -> Self {
        let mut requirements = Vec::new();
        for criterion in Criterion::ALL {
            let definition = criterion.definition();
            if let Some(threshold) = (definition.threshold)(policy) {
                requirements.push((definition.requirement)(policy, &percent(threshold)));
            }
        }
        Self {
            has_author: policy.author.is_some(),
            requirements,
        }
    }
}
