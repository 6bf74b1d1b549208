//! SFEW 2.0. Its test labels are not public, so its validation set is the test.

use super::{Importer, Layout, Published};
use crate::data::corpus::listing::{Item, Listing};
use crate::data::corpus::tree::{IMAGE_ENDING, Tree};
use crate::record::emotion::Emotion;
use crate::record::manifest::Split;
use crate::record::suite::Setting;
use crate::util::error::Result;

/// The importer for [`Layout::Sfew`].
pub const IMPORTER: Importer = Importer {
    layout: Layout::Sfew,
    list: |_, tree| list(tree),
    reads_labels: false,
    reads_pattern: false,
    published: Some(Published {
        is_in: |tree| tree.has(MARKER),
        setting: Setting::Wild,
    }),
};

const MARKER: &str = r"(?:^|/)(?:Train|Val)(?:_Aligned_Faces[^/]*\.zip|[^/]*/(?:.*/)?(?:Angry|Fear|Happy|Sad)/[^/]+_\d{9}_\d{8}\.[a-z]+)$";
const IMAGE_STEM: &str = r"(?:^|/)(?<split>Train|Val)[^/]*/(?:.*/)?(?<class>Angry|Disgust|Fear|Happy|Neutral|Sad|Surprise)/(?<film>[^/]+)_\d+_\d+";
/// Whole frames, in Train and in Val.
const EXPECTED: Option<usize> = Some(958 + 436);

fn list(tree: &Tree) -> Result<Listing> {
    let mut frames = Listing::new("SFEW 2.0, whole frames", EXPECTED);
    let mut crops = Listing::new("SFEW 2.0, aligned faces", None);
    for (path, groups) in tree.captures(&format!("{IMAGE_STEM}{IMAGE_ENDING}")) {
        let Some(label) = Emotion::parse(&groups["class"]) else {
            continue;
        };
        let is_test = groups["split"].eq_ignore_ascii_case("val");
        let split = if is_test { Split::Test } else { Split::Train };
        let item = Item::new(path, label)
            .with_split(split)
            .with_video(&groups["film"]);
        if path.to_lowercase().contains("aligned_faces") {
            crops.items.push(item);
        } else {
            frames.items.push(item);
        }
    }

    // Frames and crops share their names, so exactly one of the two is read.
    if let Some(listing) = [frames, crops].into_iter().find(is_complete) {
        return Ok(listing);
    }
    if let Some(archive) = tree.find(r"\.zip$") {
        let cause = "SFEW's inner archives are still packed; unpack each where it lies";
        return Err(tree.error_in(archive, cause));
    }
    Err(tree.error("SFEW needs Train and Val folders that each hold the seven class folders"))
}

/// Whether both splits have every class.
fn is_complete(listing: &Listing) -> bool {
    let has = |split, label| {
        listing
            .items
            .iter()
            .any(|item| item.split == Some(split) && item.label == label)
    };
    Emotion::ALL
        .into_iter()
        .all(|label| has(Split::Train, label) && has(Split::Test, label))
}
