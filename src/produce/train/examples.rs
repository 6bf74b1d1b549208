//! The images of one split of some corpora, as batches for a network.

use std::collections::HashMap;
use std::marker::PhantomData;

use super::Standardiser;
use crate::cache::store::Record;
use crate::data::corpus::{Corpus, SHARD_LEN};
use crate::data::workspace::{Part, Train};
use crate::nn::model::Input;
use crate::nn::training::sampler::Example;
use crate::produce::prepare::Faces;

/// A corpus's features, in the order of its entries.
pub struct Features {
    /// For each shard, the rows of its images and then those of their mirrors.
    shards: Vec<[Option<Record<()>>; 2]>,
    /// The features of one image.
    width: usize,
}

impl Features {
    /// Starts with no shards.
    pub fn new(width: usize) -> Self {
        Self {
            shards: Vec::new(),
            width,
        }
    }

    /// Adds the rows of one shard's images, or of their mirrors. Shards must come in order.
    pub fn insert(&mut self, shard: usize, mirrored: bool, rows: Record<()>) {
        self.shards.resize_with(shard + 1, Default::default);
        self.shards[shard][usize::from(mirrored)] = Some(rows);
    }

    fn get(&self, index: usize, mirrored: bool) -> &[f32] {
        let rows = self.shards[index / SHARD_LEN][usize::from(mirrored)]
            .as_ref()
            .expect("mirrors are computed for recipes that flip");
        &rows.data()[index % SHARD_LEN * self.width..][..self.width]
    }
}

/// What fits read, by each corpus's place in the suite.
pub enum Inputs {
    /// For a network with a trunk.
    Faces(HashMap<usize, Faces>),
    /// For a classifier alone.
    Features(HashMap<usize, Features>),
}

impl Inputs {
    /// The runs of memory in which all the faces lie.
    pub fn face_runs(&self) -> Vec<&[u8]> {
        match self {
            Self::Faces(faces) => faces.values().flat_map(Faces::runs).collect(),
            Self::Features(_) => Vec::new(),
        }
    }
}

/// One image of a batch.
#[derive(Clone, Copy)]
pub struct Pick {
    /// Its place in [`Examples::list`].
    pub place: usize,
    /// Whether it is flipped from left to right.
    pub mirrored: bool,
}

/// The images of one split of some corpora. `Split` keeps test images out of training.
pub struct Examples<'a, Split> {
    /// One corpus after another.
    pub list: Vec<Example>,
    inputs: &'a Inputs,
    split: PhantomData<Split>,
}

impl<'a, Split> Examples<'a, Split> {
    /// Each of `parts` is one domain. `inputs` must cover their corpora.
    pub fn new<'p>(
        parts: impl IntoIterator<Item = &'p Part<Split>>,
        corpora: &[Corpus],
        inputs: &'a Inputs,
    ) -> Self
    where
        Split: 'p,
    {
        let mut list = Vec::new();
        for (domain, part) in parts.into_iter().enumerate() {
            let entries = corpora[part.corpus].entries();
            list.extend(part.indices().iter().map(|&index| Example {
                corpus: part.corpus,
                index,
                domain,
                label: entries[index].label,
            }));
        }
        Self {
            list,
            inputs,
            split: PhantomData,
        }
    }

    /// Every example in order and unmirrored, `batch` at a time. `advance` is told the size of each batch.
    pub fn batches(
        &self,
        batch: usize,
        standardiser: Option<&Standardiser>,
        advance: impl Fn(usize),
    ) -> impl Iterator<Item = Input<'a>> {
        (0..self.list.len()).step_by(batch).map(move |first| {
            let places = first..self.list.len().min(first + batch);
            advance(places.len());
            let picks = places.map(|place| Pick {
                place,
                mirrored: false,
            });
            self.batch(picks, standardiser)
        })
    }

    /// These images, as a network reads them.
    pub fn batch(
        &self,
        picks: impl ExactSizeIterator<Item = Pick>,
        standardiser: Option<&Standardiser>,
    ) -> Input<'a> {
        match self.inputs {
            Inputs::Faces(faces) => {
                let face = |pick: Pick| {
                    let example = self.list[pick.place];
                    (faces[&example.corpus].get(example.index), pick.mirrored)
                };
                Input::Faces(picks.map(face).collect())
            }
            Inputs::Features(features) => {
                let width = width(features).unwrap_or(0);
                let mut rows = Vec::with_capacity(picks.len() * width);
                for pick in picks {
                    let example = self.list[pick.place];
                    let row = features[&example.corpus].get(example.index, pick.mirrored);
                    match standardiser {
                        Some(standardiser) => rows.extend(standardiser.apply(row)),
                        None => rows.extend_from_slice(row),
                    }
                }
                Input::Features(rows)
            }
        }
    }
}

impl Examples<'_, Train> {
    /// A standardiser from the training images alone. `None` unless the inputs are features.
    pub fn standardiser(&self) -> Option<Standardiser> {
        let Inputs::Features(features) = self.inputs else {
            return None;
        };
        let row = |example: &Example| features[&example.corpus].get(example.index, false);
        Some(Standardiser::of(
            self.list.iter().map(row),
            width(features)?,
        ))
    }

    /// The number of images in each source.
    pub fn source_sizes(&self) -> Vec<usize> {
        let sources = self.list.chunk_by(|one, other| one.domain == other.domain);
        sources.map(<[_]>::len).collect()
    }
}

/// The features of one image, which are as many in every corpus.
fn width(features: &HashMap<usize, Features>) -> Option<usize> {
    features.values().next().map(|features| features.width)
}
