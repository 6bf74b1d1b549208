//! Ways for a person to check what the detector did: a table of detections, and contact sheets.

use super::{Found, grey_face};
use crate::data::corpus::Corpus;
use crate::data::picture::Picture;
use crate::util::error::Result;
use crate::util::table::guard;

const COLUMNS: &str =
    "corpus,path,faces,prob,x1,y1,x2,y2,left_eye_x,left_eye_y,right_eye_x,right_eye_y";
const SIDE: usize = 96;
const ACROSS: usize = 12;
const MAX_FACES: usize = 96;

/// A row for each image of these corpora.
pub fn table<'a>(corpora: impl Iterator<Item = (&'a Corpus, &'a [Found])>) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer
        .write_record(COLUMNS.split(','))
        .expect("memory takes any row");
    for (corpus, detections) in corpora {
        for (entry, found) in corpus.entries().iter().zip(detections) {
            let mut row = vec![
                corpus.name().to_owned(),
                guard(&entry.path).into_owned(),
                found.faces.to_string(),
            ];
            let numbers = found.chosen.iter().flat_map(|face| {
                [
                    &[face.probability][..],
                    &face.frame,
                    face.eyes.as_flattened(),
                ]
                .concat()
            });
            row.extend(numbers.map(|number| format!("{number:.2}")));
            row.resize(COLUMNS.split(',').count(), String::new());
            writer.write_record(row).expect("memory takes any row");
        }
    }
    writer.into_inner().expect("memory takes any row")
}

/// An even sample of the prepared faces: of the images with no face found if `misses`, else of the others.
pub fn contact_sheet(
    corpus: &Corpus,
    detections: Option<&[Found]>,
    misses: bool,
) -> Result<Option<Picture>> {
    let found = |index: usize| detections.map(|all| all[index]);
    let chosen: Vec<_> = (0..corpus.entries().len())
        .filter(|&index| found(index).is_some_and(|found| found.chosen.is_none()) == misses)
        .collect();
    let count = chosen.len().min(MAX_FACES);
    let (width, height) = (ACROSS * SIDE, count.div_ceil(ACROSS) * SIDE);
    let mut pixels = vec![u8::MAX; width * height];
    for place in 0..count {
        let index = chosen[place * chosen.len() / count];
        let face = grey_face(corpus, &corpus.entries()[index], found(index), SIDE)?;
        for (y, row) in face.pixels.chunks(SIDE).enumerate() {
            pixels[(place / ACROSS * SIDE + y) * width + place % ACROSS * SIDE..][..SIDE]
                .copy_from_slice(row);
        }
    }
    Ok((count > 0).then_some(Picture {
        width,
        height,
        channels: 1,
        pixels,
    }))
}
