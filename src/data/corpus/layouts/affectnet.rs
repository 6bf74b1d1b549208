//! AffectNet's manually annotated images, in its CSV release or its npy release. Its validation set is the test.

use std::collections::HashMap;

use rayon::prelude::*;

use super::Numbering;
use crate::data::corpus::listing::{Item, Listing};
use crate::data::corpus::tree::{IMAGE, Tree};
use crate::record::manifest::Split;
use crate::util::error::{InFile, Result};
use crate::util::files;
use crate::util::table::Table;

pub const MARKER: &str =
    r"(?:^|/)(?:Manually_Annotated[^/]*/|(?:train|val)_set/annotations/\d+_exp\.npy$)";
const NUMBERING: Numbering = Numbering(&[
    "neutral",
    "happiness",
    "sadness",
    "surprise",
    "fear",
    "disgust",
    "anger",
    "contempt",
    "none",
    "uncertain",
    "no face",
]);
const COLUMNS: [&str; 9] = [
    "subDirectory_filePath",
    "face_x",
    "face_y",
    "face_width",
    "face_height",
    "facial_landmarks",
    "expression",
    "valence",
    "arousal",
];
const EXPECTED: Option<usize> = Some(287_401);

fn is_manual(path: &&str) -> bool {
    !path.to_lowercase().contains("automatically_annotated")
}

pub fn list(tree: &Tree) -> Result<Listing> {
    let lists = ["training", "validation"]
        .map(|name| tree.named(&format!(r"(?:^|/){name}\.csv$")).find(is_manual));
    match lists {
        [Some(training), Some(validation)] => csv_release(tree, [(training, Split::Train), (validation, Split::Test)]),
        _ if tree.has(r"_exp\.npy$") => npy_release(tree),
        _ => Err(tree.fault("", "AffectNet needs training.csv and validation.csv, or the `annotations` folders; unpack them beside the images")),
    }
}

fn csv_release(tree: &Tree, lists: [(&str, Split); 2]) -> Result<Listing> {
    // The lists give the last two parts of each path.
    let tail = |path: &str| {
        path[path
            .rmatch_indices('/')
            .nth(1)
            .map_or(0, |(slash, _)| slash + 1)..]
            .to_lowercase()
    };
    let images: HashMap<_, _> = tree
        .images()
        .filter(is_manual)
        .map(|path| (tail(path), path))
        .collect();
    let mut listing = Listing::new("AffectNet, the CSV release", EXPECTED);
    for (list, split) in lists {
        let table = Table::read_known(&tree.root.join(list), &COLUMNS)?;
        let columns = COLUMNS[..7]
            .iter()
            .map(|name| table.need(name))
            .collect::<Result<Vec<_>>>()?;
        for row in &table.rows {
            let class = NUMBERING
                .class(row.cell(columns[6]))
                .map_err(|cause| table.fault(row, cause))?;
            match images.get(&row.cell(columns[0]).to_lowercase()) {
                None if class.is_some() => listing.ledger.missing += 1,
                path => listing.add(class, |label| {
                    let mut item =
                        Item::new(path.copied().unwrap_or_default(), label).within(split);
                    let numbers = columns[1..5].iter().map(|&column| row.cell(column));
                    item.facts.face = super::face_box(numbers, |[x, y, width, height]| {
                        [x, y, x + width, y + height]
                    });
                    item
                }),
            }
        }
    }
    Ok(listing)
}

fn npy_release(tree: &Tree) -> Result<Listing> {
    let images: Vec<_> = tree
        .matching(&format!(
            r"^(?<set>(?:.*/)?(?<split>train|val)_set)/images/(?<id>\d+){IMAGE}"
        ))
        .collect();
    let class = |(_, name): &(&str, regex::Captures)| {
        let path = tree.root.join(format!(
            "{}/annotations/{}_exp.npy",
            &name["set"], &name["id"]
        ));
        let value = npy_scalar(&files::read(&path, 1 << 20).in_file(&path)?)
            .ok_or("not a NumPy file of one string or integer");
        NUMBERING.class(&value.in_file(&path)?).in_file(&path)
    };
    let mut listing = Listing::new("AffectNet, the npy release", EXPECTED);
    for ((path, name), class) in images
        .iter()
        .zip(images.par_iter().map(class).collect::<Vec<_>>())
    {
        let split = if name["split"].eq_ignore_ascii_case("val") {
            Split::Test
        } else {
            Split::Train
        };
        listing.add(class?, |label| Item::new(*path, label).within(split));
    }
    Ok(listing)
}

/// The one small value of an npy file, as text. The release stores the label as a string, whose first byte
/// would read as 48 more than the label.
fn npy_scalar(bytes: &[u8]) -> Option<String> {
    let rest = bytes.strip_prefix(b"\x93NUMPY")?;
    let (header, data) = rest.get(4..)?.split_at_checked(
        rest.get(4..)?
            .iter()
            .skip(2)
            .position(|&byte| byte == b'\n')?
            + 3,
    )?;
    let header = String::from_utf8_lossy(header);
    let digits = data.iter().filter(|&&byte| byte != 0);
    match header.split("'descr': '").nth(1)?.as_bytes().get(1)? {
        b'U' | b'S' => Some(digits.map(|&byte| char::from(byte)).collect()),
        b'i' | b'u' if digits.clone().count() <= 1 => Some(digits.sum::<u8>().to_string()),
        _ => None,
    }
}
