//! Oulu-CASIA in strong visible light: the last frame of each sequence, and each person's first as neutral.

use std::collections::{BTreeMap, BTreeSet};

use crate::data::corpus::listing::{Item, Listing};
use crate::data::corpus::tree::Tree;
use crate::record::emotion::Emotion;
use crate::util::error::Result;

pub const MARKER: &str = r"^(?<set>(?:.*/)?)VL/Strong/(?<person>P\d{3})/(?<class>[a-z]+)/(?<frame>\d{1,9})\.(?:jpe?g|png|bmp)$";

pub fn list(tree: &Tree) -> Result<Listing> {
    let frames: Vec<_> = tree.matching(MARKER).collect();
    // A preprocessed set has the same inner tree, and the two must never be merged.
    let mut sets: BTreeSet<_> = frames.iter().map(|(_, name)| &name["set"]).collect();
    if sets
        .iter()
        .any(|set| set.to_lowercase().contains("originalimg"))
    {
        sets.retain(|set| set.to_lowercase().contains("originalimg"));
    }
    if sets.len() > 1 {
        return Err(tree.fault(
            "",
            format!(
                "it holds several sets ({}); point `root` at one",
                Vec::from_iter(sets).join(", ")
            ),
        ));
    }
    let mut people = BTreeMap::<String, BTreeMap<Emotion, BTreeMap<u32, &str>>>::new();
    for (path, name) in frames
        .iter()
        .filter(|(_, name)| sets.contains(&name["set"]))
    {
        let label = Emotion::parse(&name["class"]).ok_or_else(|| {
            tree.fault(
                path,
                "its folder is not one of Oulu-CASIA's six expressions",
            )
        })?;
        let sequence = people
            .entry(name["person"].to_uppercase())
            .or_default()
            .entry(label)
            .or_default();
        sequence.insert(name["frame"].parse().unwrap_or_default(), path);
    }
    let mut listing = Listing::new("Oulu-CASIA, visible light, strong", Some(560));
    for (person, sequences) in &people {
        let first = sequences
            .values()
            .flat_map(BTreeMap::values)
            .next()
            .map(|path| (Emotion::Neutral, path));
        let peaks = sequences
            .iter()
            .filter_map(|(&label, frames)| Some((label, frames.values().next_back()?)));
        listing.items.extend(
            first
                .into_iter()
                .chain(peaks)
                .map(|(label, &path)| Item::new(path, label).of(person)),
        );
    }
    Ok(listing)
}
