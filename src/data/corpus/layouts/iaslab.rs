//! The IASLab face set. Its naming is not documented, so the tokens can be overridden under `labels`.

use std::collections::BTreeMap;

use crate::data::corpus::listing::{Item, Listing};
use crate::data::corpus::tree::{Tree, file_name, folder_name};
use crate::data::suite::CorpusSpec;
use crate::record::emotion::Emotion;

pub const MARKER: &str = r"IASLab[^/]*/";

pub fn list(spec: &CorpusSpec, tree: &Tree) -> Listing {
    let classes = ["ang", "disg", "fear", "hap", "sad", "sur", "neut"]
        .into_iter()
        .zip(Emotion::ALL.map(Some));
    let mut tokens: BTreeMap<_, _> = classes.chain([("calm", None), ("exc", None)]).collect();
    tokens.extend(
        spec.labels
            .0
            .iter()
            .map(|(token, &class)| (token.as_str(), class)),
    );
    // Sibling folders may hold the same pictures in another arrangement.
    let only = if tree.has("by identity") {
        "by identity"
    } else {
        ""
    };
    let (mut listing, mut unmatched) = (Listing::new("IASLab", Some(1440)), Vec::new());
    for path in tree
        .images()
        .filter(|path| path.to_lowercase().contains(only))
    {
        let name = file_name(path).to_lowercase();
        let mut found: Vec<_> = tokens
            .iter()
            .filter(|(token, _)| name.contains(**token))
            .map(|(_, &class)| class)
            .collect();
        found.dedup();
        match (&found[..], folder_name(path)) {
            (&[class], person) if !person.is_empty() => {
                listing.add(class, |label| Item::new(path, label).of(person))
            }
            _ => unmatched.push(path),
        }
    }
    listing.strays(&unmatched, "they are in no person's folder or their names hold no single known token (add it under `labels`, or use a table)");
    listing
}
