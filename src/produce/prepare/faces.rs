//! Cuts each image's face out as a square, and keeps the grey faces in the cache.

use rayon::prelude::*;

use super::{Found, Preparer};
use crate::cache::store::{Kind, Record};
use crate::data::corpus::{Corpus, SHARD_LEN};
use crate::data::picture::{Picture, Region};
use crate::nn::face::{self, Crop};
use crate::record::manifest::Entry;
use crate::util::digest::Digest;
use crate::util::error::Result;
use crate::util::progress::Progress;

/// A corpus's grey faces at one size, in the order of its entries.
pub struct Faces {
    shards: Vec<Record<()>>,
    bytes_per_face: usize,
}

impl Faces {
    /// The pixels of the face of the entry at this index.
    pub fn get(&self, index: usize) -> &[u8] {
        let shard: &[u8] = self.shards[index / SHARD_LEN].data();
        let start = index % SHARD_LEN * self.bytes_per_face;
        &shard[start..][..self.bytes_per_face]
    }

    /// The pixels of all the faces, one shard at a time.
    pub fn runs(&self) -> impl Iterator<Item = &[u8]> {
        self.shards.iter().map(Record::data)
    }
}

impl Preparer<'_> {
    /// A corpus's faces, `size` pixels square. `detections` is what [`Self::detections`] gave for it.
    pub fn faces(
        &self,
        corpus: &Corpus,
        detections: Option<&[Found]>,
        size: usize,
    ) -> Result<Faces> {
        let title = format!("preparing {}", corpus.name());
        let progress = Progress::new(title, corpus.entries().len() as f64);
        let mut shards = Vec::new();
        for (shard, entries) in corpus.entries().chunks(SHARD_LEN).enumerate() {
            let key = Digest::of_value(&(self.shard_key(corpus, entries), size));
            let record = self.store.get_or_make(Kind::Faces, key, || {
                let first = shard * SHARD_LEN;
                let faces = (first..first + entries.len())
                    .into_par_iter()
                    .map(|index| Ok(grey_face(corpus, detections, index, size)?.pixels))
                    .collect::<Result<Vec<_>>>()?;
                Ok(((), faces.concat()))
            })?;
            shards.push(record);
            progress.advance(entries.len() as f64);
        }
        Ok(Faces {
            shards,
            bytes_per_face: size * size,
        })
    }
}

/// Decodes the corpus's entry at this index, and cuts out its face in grey.
pub fn grey_face(
    corpus: &Corpus,
    detections: Option<&[Found]>,
    index: usize,
    size: usize,
) -> Result<Picture> {
    let entry = &corpus.entries()[index];
    let found = detections.map(|detections| detections[index]);
    let grey = corpus.picture(entry)?.into_grey();
    Ok(face_in(&grey, entry, found, Crop::default(), size))
}

/// The aligned face in a picture, `size` pixels square. `found` is `None` for a cropped corpus, whose pictures are
/// used whole.
///
/// No image is dropped. Where the detector missed, the face is the corpus's box if there is one, and else the
/// whole picture.
pub fn face_in(
    picture: &Picture,
    entry: &Entry,
    found: Option<Found>,
    crop: Crop,
    size: usize,
) -> Picture {
    let Some(found) = found else {
        return picture.resized(size, size);
    };
    let frame = match (found.chosen, crop.template()) {
        (Some(face), Some(template)) => return face::align(picture, &face, template, size),
        (Some(face), None) => Some(face.frame.map(f64::from)),
        (None, _) => entry.facts.face.map(|given| given.map(f64::from)),
    };
    let region = frame.and_then(|frame| inside(picture, frame));
    picture.resampled(region.unwrap_or(picture.whole()), size, size)
}

/// The part of a box that lies inside the picture, if there is any. Its edges are moved to whole pixels.
fn inside(picture: &Picture, [left, top, right, bottom]: [f64; 4]) -> Option<Region> {
    let clamp = |edge: f64, limit: usize| edge.round().clamp(0.0, limit as f64);
    let left = clamp(left, picture.width);
    let top = clamp(top, picture.height);
    let width = clamp(right, picture.width) - left;
    let height = clamp(bottom, picture.height) - top;
    (width > 0.0 && height > 0.0).then_some(Region {
        left,
        top,
        width,
        height,
    })
}
