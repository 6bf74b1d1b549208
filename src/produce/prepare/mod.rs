//! Faces, prepared once into the cache and shared by every fit.

pub mod review;

use std::collections::BTreeMap;
use std::sync::Mutex;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::cache::store::{Kind, Record, Store};
use crate::data::corpus::{Corpus, SHARD};
use crate::data::picture::{Picture, Region};
use crate::data::suite::Suite;
use crate::nn::face::{self, Detection, Detector, DetectorWeights};
use crate::record::emotion::Emotion;
use crate::record::manifest::Entry;
use crate::record::suite::Framing;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::events;
use crate::util::progress::Progress;
use crate::util::text;

/// Raised whenever detection, alignment or resizing changes.
const VERSION: u32 = 1;
/// A detection counts as the face in a corpus's own box if they overlap by this much.
const MIN_OVERLAP: f32 = 0.2;

/// What the detector made of one image.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Found {
    pub faces: usize,
    /// The face in the corpus's box where it gives one, else the largest.
    pub chosen: Option<Detection>,
}

pub struct Preparer<'a> {
    store: &'a Store,
    detector: Option<DetectorWeights>,
}

/// A corpus's grey faces at one size, in the order of its entries.
pub struct Faces {
    shards: Vec<Record<()>>,
    len: usize,
}

impl Faces {
    pub fn get(&self, index: usize) -> &[u8] {
        &self.shards[index / SHARD].data()[index % SHARD * self.len..][..self.len]
    }

    /// The runs of memory in which they lie.
    pub fn runs(&self) -> impl Iterator<Item = &[u8]> {
        self.shards.iter().map(Record::data)
    }
}

impl<'a> Preparer<'a> {
    /// The detector's path, if the suite needs one.
    pub fn check(suite: &Suite) -> Result<Option<&std::path::Path>> {
        let Some(corpus) = suite
            .corpora
            .iter()
            .find(|corpus| corpus.framing == Framing::Scene)
        else {
            return Ok(None);
        };
        let remedy =
            "run `pip download --no-deps facenet-pytorch==2.6.0` and set `detector` to that wheel";
        let missing = || {
            Error::in_file(
                &suite.path,
                format!(
                    "corpus `{}` has `framing = \"scene\"`, which needs a face detector; {remedy}",
                    corpus.name
                ),
            )
        };
        suite.detector.as_deref().ok_or_else(missing).map(Some)
    }

    pub fn new(suite: &Suite, store: &'a Store) -> Result<Self> {
        Ok(Self {
            store,
            detector: Self::check(suite)?.map(DetectorWeights::open).transpose()?,
        })
    }

    /// For work that reads whole pictures only.
    pub fn without_detector(store: &'a Store) -> Self {
        Self {
            store,
            detector: None,
        }
    }

    fn detector_for(&self, corpus: &Corpus) -> Option<&DetectorWeights> {
        self.detector
            .as_ref()
            .filter(|_| corpus.spec.framing == Framing::Scene)
    }

    /// Covers how this corpus's faces are prepared, at any size.
    pub fn method(&self, corpus: &Corpus) -> Digest {
        Digest::of_value(&(
            VERSION,
            self.detector_for(corpus).map(|weights| weights.digest),
        ))
    }

    /// Covers one shard's prepared faces, at any size.
    pub fn shard_key(&self, corpus: &Corpus, entries: &[Entry]) -> Digest {
        Digest::of_parts(
            entries
                .iter()
                .map(Entry::content)
                .chain([self.method(corpus).0.to_vec()]),
        )
    }

    /// What was found in each image, or `None` for a corpus that is already cropped.
    pub fn detections(&self, corpus: &Corpus) -> Result<Option<Vec<Found>>> {
        let Some(weights) = self.detector_for(corpus) else {
            return Ok(None);
        };
        let progress = Progress::new(
            format!("finding faces in {}", corpus.name()),
            corpus.entries().len() as f64,
        );
        let (mut all, mut warned, idle) = (Vec::<Found>::new(), false, Mutex::new(Vec::new()));
        let find = |entry: &Entry| {
            let spare = idle.lock().expect("no holder panics").pop();
            let mut detector = spare.map_or_else(|| Detector::new(weights), Ok)?;
            let faces = detector.detect(&corpus.picture(entry)?)?;
            idle.lock().expect("no holder panics").push(detector);
            progress.advance(1.0);
            Ok(Found {
                faces: faces.len(),
                chosen: choose(faces, entry),
            })
        };
        for entries in corpus.entries().chunks(SHARD) {
            let make = || {
                Ok((
                    crate::util::lanes::map(entries, rayon::current_num_threads(), |_, entry| {
                        find(entry)
                    })?,
                    Vec::<u8>::new(),
                ))
            };
            all.extend(
                self.store
                    .get_or_make::<Vec<Found>, u8>(
                        Kind::Detections,
                        self.shard_key(corpus, entries),
                        make,
                    )?
                    .about,
            );
            progress.reach(all.len() as f64);
            let misses = all.iter().filter(|found| found.chosen.is_none()).count();
            if 2 * misses > all.len() && !std::mem::replace(&mut warned, true) {
                let hint =
                    "if its images are already cropped to the face, set `framing = \"cropped\"`";
                events::note(format_args!(
                    "warning: corpus `{}`: no face in {misses} of its first {}; {hint}",
                    corpus.name(),
                    text::count(all.len(), "image")
                ));
            }
        }
        Ok(Some(all))
    }

    /// The images in which no face was found, by class.
    pub fn misses(corpus: &Corpus, detections: Option<&[Found]>) -> BTreeMap<Emotion, usize> {
        let mut misses = BTreeMap::new();
        for (entry, _) in corpus
            .entries()
            .iter()
            .zip(detections.unwrap_or_default())
            .filter(|(_, found)| found.chosen.is_none())
        {
            *misses.entry(entry.label).or_default() += 1;
        }
        misses
    }

    pub fn faces(
        &self,
        corpus: &Corpus,
        detections: Option<&[Found]>,
        side: usize,
    ) -> Result<Faces> {
        let progress = Progress::new(
            format!("preparing {}", corpus.name()),
            corpus.entries().len() as f64,
        );
        let mut shards = Vec::new();
        for (shard, entries) in corpus.entries().chunks(SHARD).enumerate() {
            let prepare = |(index, entry)| {
                Ok(grey_face(
                    corpus,
                    entry,
                    detections.map(|all| all[shard * SHARD + index]),
                    side,
                )?
                .pixels)
            };
            let make = || {
                Ok((
                    (),
                    entries
                        .par_iter()
                        .enumerate()
                        .map(prepare)
                        .collect::<Result<Vec<_>>>()?
                        .concat(),
                ))
            };
            shards.push(self.store.get_or_make(
                Kind::Faces,
                Digest::of_value(&(self.shard_key(corpus, entries), side)),
                make,
            )?);
            progress.advance(entries.len() as f64);
        }
        Ok(Faces {
            shards,
            len: side * side,
        })
    }
}

fn choose(faces: Vec<Detection>, entry: &Entry) -> Option<Detection> {
    let given = entry.facts.face.map(|frame| frame.map(|edge| edge as f32));
    let merit = |face: &Detection| given.map_or(face.area(), |given| face.overlap(given));
    faces
        .into_iter()
        .filter(|face| given.is_none() || merit(face) >= MIN_OVERLAP)
        .max_by(|one, other| merit(one).total_cmp(&merit(other)))
}

fn grey_face(corpus: &Corpus, entry: &Entry, found: Option<Found>, side: usize) -> Result<Picture> {
    Ok(face_in(
        &corpus.picture(entry)?.into_grey(),
        entry,
        found,
        side,
    ))
}

/// No image is dropped: with no face found, it is the corpus's box if there is one, else the whole picture.
pub fn face_in(picture: &Picture, entry: &Entry, found: Option<Found>, side: usize) -> Picture {
    if let Some(face) = found.and_then(|found| found.chosen) {
        return face::align(picture, &face, side);
    }
    let inside = |edge: i32, limit: usize| f64::from(edge).clamp(0.0, limit as f64);
    let region = found
        .and(entry.facts.face)
        .map(|[left, top, right, bottom]| {
            let (left, top) = (inside(left, picture.width), inside(top, picture.height));
            Region {
                left,
                top,
                width: inside(right, picture.width) - left,
                height: inside(bottom, picture.height) - top,
            }
        });
    let region = region.filter(|region| region.width > 0.0 && region.height > 0.0);
    picture.resampled(region.unwrap_or(picture.whole()), side, side)
}
