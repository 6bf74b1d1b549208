//! `CLASS/image`, or `SPLIT/CLASS/image`.

use super::{Importer, Layout};
use crate::data::corpus::listing::{Item, Listing};
use crate::data::corpus::tree::{Tree, folder_names};
use crate::data::suite::CorpusSpec;
use crate::record::manifest::Split;
use crate::util::error::Result;

/// The importer for [`Layout::Folders`].
pub const IMPORTER: Importer = Importer {
    layout: Layout::Folders,
    list,
    reads_labels: true,
    reads_pattern: false,
    published: None,
};

fn list(spec: &CorpusSpec, tree: &Tree) -> Result<Listing> {
    let mut listing = Listing::new("class folders", None);
    let mut loose = Vec::new();
    for path in tree.images() {
        let mut folders = folder_names(path);
        let top_folder = folders.next();
        let split = top_folder.and_then(Split::parse);
        let class_folder = if split.is_some() {
            folders.next()
        } else {
            top_folder
        };
        let Some(class_folder) = class_folder else {
            loose.push(path);
            continue;
        };
        let class = spec
            .labels
            .class(class_folder)
            .map_err(|cause| tree.error_in(path, format!("its folder is an {cause}")))?;
        listing.add(class, |label| Item {
            split,
            ..Item::new(path, label)
        });
    }
    listing.leave_out(&loose, "they are in no class's folder");

    let items = &listing.items;
    if let Some(item) = items
        .iter()
        .find(|item| item.split.is_some() != items[0].split.is_some())
    {
        let cause = "some class folders are inside a split's folder and some are not; move them";
        return Err(tree.error_in(&item.path, cause));
    }
    Ok(listing)
}
