//! `CLASS/image`, or `SPLIT/CLASS/image`.

use crate::data::corpus::listing::{Item, Listing};
use crate::data::corpus::tree::Tree;
use crate::data::suite::CorpusSpec;
use crate::record::manifest::Split;
use crate::util::error::Result;

pub fn list(spec: &CorpusSpec, tree: &Tree) -> Result<Listing> {
    let (mut listing, mut loose) = (Listing::new("class folders", None), Vec::new());
    for path in tree.images() {
        let mut folders = path.split('/').take(path.matches('/').count()).peekable();
        let split = folders.peek().and_then(|name| Split::parse(name));
        match folders.nth(usize::from(split.is_some())) {
            Some(name) => {
                let class = spec
                    .labels
                    .class(name)
                    .map_err(|cause| tree.fault(path, format!("its folder is an {cause}")))?;
                listing.add(class, |label| Item {
                    split,
                    ..Item::new(path, label)
                });
            }
            None => loose.push(path),
        }
    }
    listing.strays(&loose, "they are in no class's folder");
    match listing
        .items
        .iter()
        .find(|item| item.split.is_some() != listing.items[0].split.is_some())
    {
        Some(item) => Err(tree.fault(
            &item.path,
            "some class folders are inside a split's folder and some are not; move them",
        )),
        None => Ok(listing),
    }
}
