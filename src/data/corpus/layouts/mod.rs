//! The ways that corpora lie on disk. Each layout turns a folder into a listing.

mod aff_wild2;
mod affectnet;
mod ckplus;
mod emotionet;
mod fer2013;
mod folders;
mod gemep;
mod iaslab;
mod named;
mod oulu_casia;
pub mod pattern;
mod raf_db;
mod sfew;
mod table;

use super::listing::Listing;
use super::tree::Tree;
use crate::data::suite::{CorpusSpec, Layout};
use crate::record::emotion::Emotion;
use crate::record::suite::Setting;
use crate::util::error::Result;

pub fn list(spec: &CorpusSpec) -> Result<Listing> {
    if spec.layout == Layout::Table {
        table::list(spec)
    } else {
        list_in(spec, &Tree::walk(&spec.root)?)
    }
}

pub fn list_in(spec: &CorpusSpec, tree: &Tree) -> Result<Listing> {
    match spec.layout {
        Layout::Table => table::list(spec),
        Layout::Folders => folders::list(spec, tree),
        Layout::Pattern => pattern::list(spec, tree),
        Layout::Jaffe => Ok(named::jaffe(tree)),
        Layout::Gemep => gemep::list(spec, tree),
        Layout::Ckplus => ckplus::list(tree),
        Layout::OuluCasia => oulu_casia::list(tree),
        Layout::Kdef => Ok(named::kdef(tree)),
        Layout::Iaslab => Ok(iaslab::list(spec, tree)),
        Layout::Emotionet => emotionet::list(tree),
        Layout::Sfew => sfew::list(tree),
        Layout::RafDb => raf_db::list(tree),
        Layout::AffWild2 => aff_wild2::list(tree),
        Layout::Fer2013 => fer2013::list(tree),
        Layout::Ferplus => fer2013::list_plus(tree),
        Layout::Affectnet => affectnet::list(tree),
    }
}

/// The published corpus that a folder holds, if it holds one.
pub fn recognise(tree: &Tree) -> Option<(Layout, Setting)> {
    let markers = [
        (Layout::Ckplus, Setting::Lab, ckplus::MARKER),
        (Layout::OuluCasia, Setting::Lab, oulu_casia::MARKER),
        (Layout::Kdef, Setting::Lab, named::KDEF),
        (Layout::Jaffe, Setting::Lab, named::JAFFE),
        (Layout::Iaslab, Setting::Lab, iaslab::MARKER),
        (Layout::Gemep, Setting::Lab, gemep::MARKER),
        (Layout::Emotionet, Setting::Wild, emotionet::MARKER),
        (Layout::RafDb, Setting::Wild, raf_db::MARKER),
        (Layout::AffWild2, Setting::Wild, aff_wild2::MARKER),
        (Layout::Affectnet, Setting::Wild, affectnet::MARKER),
        (Layout::Ferplus, Setting::Wild, fer2013::PLUS_MARKER),
        (Layout::Fer2013, Setting::Wild, fer2013::MARKER),
        (Layout::Sfew, Setting::Wild, sfew::MARKER),
    ];
    let root = tree.root.to_string_lossy().to_lowercase();
    let found = markers.into_iter().find(|&(layout, _, marker)| {
        tree.has(marker) || (layout == Layout::Iaslab && root.contains("iaslab"))
    });
    found.map(|(layout, setting, _)| (layout, setting))
}

/// A corpus's own numbers for its classes: the name at each place, from 0. Other names are left out.
struct Numbering(&'static [&'static str]);

impl Numbering {
    fn class(&self, text: &str) -> std::result::Result<Option<Emotion>, String> {
        let number = text
            .trim()
            .parse::<f64>()
            .ok()
            .filter(|number| number.fract() == 0.0 && *number >= 0.0);
        match number
            .and_then(|number| self.0.get(number as usize))
            .filter(|name| !name.is_empty())
        {
            Some(name) => Ok(Emotion::parse(name)),
            None => Err(format!(
                "`{}` is not one of this corpus's label numbers",
                text.trim()
            )),
        }
    }
}

/// A face's box from four numbers, which `corners` turns into left, top, right and bottom.
/// Corpora hold a few boxes that make no sense, and those images are treated as having none.
fn face_box<'a>(
    numbers: impl Iterator<Item = &'a str>,
    corners: fn([f64; 4]) -> [f64; 4],
) -> Option<[i32; 4]> {
    let numbers: Vec<f64> = numbers
        .take(4)
        .map(|number| number.parse().ok())
        .collect::<Option<_>>()?;
    let [left, top, right, bottom] =
        corners(numbers.try_into().ok()?).map(|edge| edge.round() as i32);
    (left < right && top < bottom).then_some([left, top, right, bottom])
}
