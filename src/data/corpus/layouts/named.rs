//! JAFFE and KDEF, whose file names say everything.

use std::collections::HashSet;

use crate::data::corpus::listing::{Item, Listing};
use crate::data::corpus::tree::{IMAGE, Tree};
use crate::record::emotion::Emotion;

pub const JAFFE: &str =
    r"(?:^|/)(?<subject>[a-z]{2})[.-](?<code>AN|DI|FE|HA|NE|SA|SU)(?<take>\d)(?:\.\d+)?\.[a-z]+$";
/// Frontal views only. The averaged faces have no series and no number, so they do not match.
pub const KDEF: &str =
    r"(?:^|/)(?<take>[AB])(?<subject>[FM]\d\d)(?<code>AF|AN|DI|HA|NE|SA|SU)S\.[a-z]+$";

pub fn jaffe(tree: &Tree) -> Listing {
    list(tree, JAFFE, Listing::new("JAFFE", Some(213)))
}

/// A person is the sex and the number: the two series show the same people.
pub fn kdef(tree: &Tree) -> Listing {
    let mut listing = list(tree, KDEF, Listing::new("KDEF, frontal views", Some(980)));
    for facts in listing.items.iter_mut().map(|item| &mut item.facts) {
        let is_female = facts
            .person
            .as_ref()
            .is_some_and(|person| person.starts_with('F'));
        facts.attributes.push((
            "sex".into(),
            if is_female { "female" } else { "male" }.into(),
        ));
    }
    listing
}

fn list(tree: &Tree, names: &str, mut listing: Listing) -> Listing {
    let is_image = crate::data::corpus::tree::expression(IMAGE);
    let mut images: Vec<_> = tree
        .matching(names)
        .filter(|(path, _)| is_image.is_match(path))
        .collect();
    // Converted copies circulate beside JAFFE's original TIFFs.
    images.sort_by_key(|(path, _)| !path.to_lowercase().contains(".tif"));
    let (mut seen, mut copies) = (HashSet::new(), Vec::new());
    for (path, name) in images {
        let [subject, code, take] =
            ["subject", "code", "take"].map(|group| name[group].to_uppercase());
        let label = match code.as_str() {
            "AN" => Emotion::Anger,
            "DI" => Emotion::Disgust,
            "FE" | "AF" => Emotion::Fear,
            "HA" => Emotion::Happiness,
            "SA" => Emotion::Sadness,
            "SU" => Emotion::Surprise,
            _ => Emotion::Neutral,
        };
        if seen.insert((subject.clone(), label, take)) {
            listing.items.push(Item::new(path, label).of(&subject));
        } else {
            copies.push(path);
        }
    }
    listing.strays(&copies, "they repeat another file's shot");
    listing
}
