//! SFEW 2.0. Its test labels are not public, so its validation set is the test.

use crate::data::corpus::listing::{Item, Listing};
use crate::data::corpus::tree::{IMAGE, Tree};
use crate::record::emotion::Emotion;
use crate::record::manifest::Split;
use crate::util::error::Result;

pub const MARKER: &str = r"(?:^|/)(?:Train|Val)(?:_Aligned_Faces[^/]*\.zip|[^/]*/(?:.*/)?(?:Angry|Fear|Happy|Sad)/[^/]+_\d{9}_\d{8}\.[a-z]+)$";

pub fn list(tree: &Tree) -> Result<Listing> {
    let names = r"(?:^|/)(?<split>Train|Val)[^/]*/(?:.*/)?(?<class>Angry|Disgust|Fear|Happy|Neutral|Sad|Surprise)/(?<film>[^/]+)_\d+_\d+";
    let (mut frames, mut crops) = (Vec::new(), Vec::new());
    for (path, name) in tree.matching(&format!("{names}{IMAGE}")) {
        let Some(label) = Emotion::parse(&name["class"]) else {
            continue;
        };
        let mut item =
            Item::new(path, label).within(if name["split"].eq_ignore_ascii_case("val") {
                Split::Test
            } else {
                Split::Train
            });
        item.facts.video = Some(name["film"].to_owned());
        if path.to_lowercase().contains("aligned_faces") {
            &mut crops
        } else {
            &mut frames
        }
        .push(item);
    }
    // Frames and crops share their names, so exactly one variant is read, and it must have every class's folder.
    let is_whole = |items: &[Item]| {
        [Split::Train, Split::Test].iter().all(|&split| {
            Emotion::ALL.iter().all(|&label| {
                items
                    .iter()
                    .any(|item| item.split == Some(split) && item.label == label)
            })
        })
    };
    for (items, release, expected) in [
        (frames, "SFEW 2.0, whole frames", Some(958 + 436)),
        (crops, "SFEW 2.0, aligned faces", None),
    ] {
        if is_whole(&items) {
            return Ok(Listing {
                items,
                ..Listing::new(release, expected)
            });
        }
    }
    Err(match tree.named(r"\.zip$").next() {
        Some(archive) => tree.fault(
            archive,
            "SFEW's inner archives are still packed; unpack each where it lies",
        ),
        None => tree.fault(
            "",
            "SFEW needs Train and Val folders that each hold the seven class folders",
        ),
    })
}
