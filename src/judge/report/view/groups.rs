//! The section "Groups": accuracy for each value of each attribute, such as age or sex.

use serde::Serialize;

use super::DecidingCell;
use super::figures::{list, optional_percent, with_interval};
use crate::util::text::percent;

/// The values that the section prints.
#[derive(Serialize)]
pub struct Section {
    /// The names of the corpora that have no attributes.
    without_attributes: String,
    /// The others.
    corpora: Vec<CorpusGroups>,
}

impl Section {
    pub(super) fn new(deciding: &[DecidingCell]) -> Self {
        let mut without_attributes = Vec::new();
        let mut corpora = Vec::new();
        for cell in deciding {
            if cell.detail.attributes.is_empty() {
                without_attributes.push(cell.corpus_name());
            } else {
                corpora.push(CorpusGroups::new(cell));
            }
        }
        Self {
            without_attributes: list(without_attributes),
            corpora,
        }
    }
}

#[derive(Serialize)]
struct CorpusGroups {
    name: String,
    /// Whether the tool looked for faces in it.
    is_aligned: bool,
    groups: Vec<GroupRow>,
    has_unassessed: bool,
    /// The attributes of which no group can be shown.
    unassessed: String,
}

#[derive(Serialize)]
struct GroupRow {
    attribute: String,
    name: String,
    images: usize,
    /// `None` where the corpus names no people.
    people: Option<usize>,
    accuracy: String,
    has_too_few: bool,
    unanswered: String,
    /// The share in which the tool's own detector found no face.
    undetected: String,
}

impl CorpusGroups {
    fn new(cell: &DecidingCell) -> Self {
        let mut rows = Vec::new();
        let mut unassessed = Vec::new();
        for (attribute, groups) in &cell.detail.attributes {
            if groups.is_empty() {
                unassessed.push(attribute);
            }
            for group in groups {
                rows.push(GroupRow {
                    attribute: attribute.clone(),
                    name: group.name.clone(),
                    images: group.images,
                    people: cell.corpus.test_people.and(Some(group.people)),
                    accuracy: with_interval(Some(group.accuracy)),
                    has_too_few: group.too_few,
                    unanswered: percent(group.unanswered),
                    undetected: optional_percent(group.undetected),
                });
            }
        }
        Self {
            name: cell.corpus_name(),
            is_aligned: cell.corpus.aligned,
            groups: rows,
            has_unassessed: !unassessed.is_empty(),
            unassessed: list(unassessed),
        }
    }
}
