//! The images of one side of some corpora, as batches for a network.

use std::collections::HashMap;
use std::marker::PhantomData;

use crate::cache::store::Record;
use crate::data::corpus::{Corpus, SHARD};
use crate::data::workspace::{Part, Train};
use crate::nn::model::Input;
use crate::nn::training::sampler::Example;
use crate::produce::prepare::Faces;

/// A corpus's features, in the order of its entries. Each shard holds its images' rows, then their mirrors'.
pub struct Features {
    pub shards: Vec<[Option<Record<()>>; 2]>,
    pub width: usize,
}

impl Features {
    fn get(&self, index: usize, mirrored: bool) -> &[f32] {
        let shard = self.shards[index / SHARD][usize::from(mirrored)]
            .as_ref()
            .expect("mirrors are computed for recipes that flip");
        &shard.data()[index % SHARD * self.width..][..self.width]
    }
}

/// What fits read, by each corpus's place in the suite.
pub enum Inputs {
    Faces(HashMap<usize, Faces>),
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

/// Puts features on one scale, so that one learning rate suits any backbone.
pub struct Standardiser {
    pub mean: Vec<f32>,
    pub gain: Vec<f32>,
}

pub struct Examples<'a, Side> {
    pub list: Vec<Example>,
    inputs: &'a Inputs,
    side: PhantomData<Side>,
}

impl<'a, Side> Examples<'a, Side> {
    pub fn new<'p>(
        parts: impl IntoIterator<Item = &'p Part<Side>>,
        corpora: &[Corpus],
        inputs: &'a Inputs,
    ) -> Self
    where
        Side: 'p,
    {
        let places = parts.into_iter().enumerate().flat_map(|(domain, part)| {
            part.indices()
                .iter()
                .map(move |&index| (part.corpus, index, domain))
        });
        let list = places
            .map(|(corpus, index, domain)| Example {
                corpus,
                index,
                domain,
                label: corpora[corpus].entries()[index].label,
            })
            .collect();
        Self {
            list,
            inputs,
            side: PhantomData,
        }
    }

    /// Every example in order and unmirrored, `size` at a time, with the number of images in each batch.
    pub fn batches(
        &self,
        size: usize,
        standardiser: Option<&Standardiser>,
    ) -> impl Iterator<Item = (Input<'a>, usize)> {
        (0..self.list.len()).step_by(size).map(move |first| {
            let places = first..self.list.len().min(first + size);
            let images = places.len();
            (
                self.batch(places.map(|place| (place, false)), standardiser),
                images,
            )
        })
    }

    /// A batch of examples, each by its place in the list and whether to mirror it.
    pub fn batch(
        &self,
        picks: impl ExactSizeIterator<Item = (usize, bool)>,
        standardiser: Option<&Standardiser>,
    ) -> Input<'a> {
        let picks = picks.map(|(place, mirrored)| (self.list[place], mirrored));
        match self.inputs {
            Inputs::Faces(faces) => Input::Faces(
                picks
                    .map(|(example, mirrored)| {
                        (faces[&example.corpus].get(example.index), mirrored)
                    })
                    .collect(),
            ),
            Inputs::Features(features) => {
                let mut rows = Vec::with_capacity(
                    picks.len()
                        * features
                            .values()
                            .next()
                            .map_or(0, |features| features.width),
                );
                for row in picks.map(|(example, mirrored)| {
                    features[&example.corpus].get(example.index, mirrored)
                }) {
                    match standardiser {
                        Some(Standardiser { mean, gain }) => rows.extend(
                            row.iter()
                                .zip(mean)
                                .zip(gain)
                                .map(|((value, mean), gain)| (value - mean) * gain),
                        ),
                        None => rows.extend_from_slice(row),
                    }
                }
                Input::Features(rows)
            }
        }
    }
}

impl Examples<'_, Train> {
    /// From the training images alone. `None` unless the inputs are features.
    pub fn standardiser(&self) -> Option<Standardiser> {
        let Inputs::Features(features) = self.inputs else {
            return None;
        };
        let mut moments = vec![(0.0, 0.0); features.values().next()?.width];
        for example in &self.list {
            for (moment, &value) in moments
                .iter_mut()
                .zip(features[&example.corpus].get(example.index, false))
            {
                *moment = (
                    moment.0 + f64::from(value),
                    moment.1 + f64::from(value).powi(2),
                );
            }
        }
        let count = self.list.len() as f64;
        let variances = moments
            .iter()
            .map(|(sum, square)| (square / count - (sum / count).powi(2)).max(0.0));
        // A feature that hardly varies in the sources may vary in a target, where a large gain would let it decide.
        let floor = 0.01 * variances.clone().sum::<f64>() / moments.len() as f64 + 1e-12;
        let gain = variances
            .map(|variance| (variance + floor).sqrt().recip() as f32)
            .collect();
        Some(Standardiser {
            mean: moments
                .iter()
                .map(|(sum, _)| (sum / count) as f32)
                .collect(),
            gain,
        })
    }
}

impl Standardiser {
    /// Turns a classifier of standardised features into the same classifier of raw ones.
    pub fn fold_into(&self, head: &mut [f32]) {
        let (weights, biases) = head.split_at_mut(head.len() - crate::record::emotion::CLASSES);
        for (weights, bias) in weights.chunks_mut(self.gain.len()).zip(biases) {
            weights
                .iter_mut()
                .zip(&self.gain)
                .for_each(|(weight, gain)| *weight *= gain);
            *bias -= weights
                .iter()
                .zip(&self.mean)
                .map(|(&weight, &mean)| f64::from(weight) * f64::from(mean))
                .sum::<f64>() as f32;
        }
    }
}
