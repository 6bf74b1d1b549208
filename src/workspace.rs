//! A suite with its corpora locked, and the images of each that may be trained, validated and tested on.

use std::marker::PhantomData;

use crate::corpus::lock::{self, Mode};
use crate::corpus::{Corpus, Split};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::evidence::Leak;
use crate::leakage::Copies;
use crate::store::Store;
use crate::suite::{Role, Splits, Suite};
use crate::text;

pub struct Train;
pub struct Validation;
pub struct Test;

/// One side of a corpus. Only this module makes parts, and training takes no `Part<Test>`.
pub struct Part<Side> {
    /// The corpus's place in the suite.
    pub corpus: usize,
    indices: Vec<usize>,
    /// Covers the images' bytes, labels and boxes, in order.
    pub digest: Digest,
    side: PhantomData<Side>,
}

impl<Side> Part<Side> {
    /// Places among the corpus's entries.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }
}

pub struct Sides {
    pub train: Part<Train>,
    pub validation: Part<Validation>,
    pub test: Part<Test>,
    /// The images that are in no part, for copying a test image.
    pub copies: Vec<String>,
}

pub struct Workspace {
    pub suite: Suite,
    pub store: Store,
    pub corpora: Vec<Corpus>,
    /// In the order of `corpora`.
    pub sides: Vec<Sides>,
    pub leaks: Vec<Leak>,
}

impl Workspace {
    pub fn open(suite: Suite) -> Result<Self> {
        let corpora = lock::open(&suite, Mode::Use)?;
        let store = Store::open(&suite.folder())?;
        let copies = Copies::find(&corpora, &store)?;
        let sides = corpora.iter().enumerate().map(|(number, corpus)| {
            let spoils = |index: &usize| suite.splits == Splits::Honest && copies.spoils_a_test(number, *index);
            let (spoiled, kept): (Vec<_>, Vec<_>) = (0..corpus.entries().len()).partition(spoils);
            if !spoiled.is_empty() {
                let images = text::count(spoiled.len(), "image");
                text::note(format_args!(
                    "corpus `{}`: {images} left out of training, as copies of test images",
                    corpus.name()
                ));
            }
            Sides {
                train: part(corpus, number, &kept, Split::Train),
                validation: part(corpus, number, &kept, Split::Validation),
                test: part(corpus, number, &kept, Split::Test),
                copies: spoiled.iter().map(|&index| corpus.entries()[index].path.clone()).collect(),
            }
        });
        let (sides, leaks): (Vec<_>, _) = (sides.collect(), copies.leaks());
        for (corpus, sides) in corpora.iter().zip(&sides).filter(|(corpus, _)| corpus.spec.split != Role::Test) {
            if sides.train.indices.is_empty() || sides.validation.indices.is_empty() {
                let cause = "all its training images, or all its validation images, are copies of test images; remove the corpus that repeats it, or set `split = \"test\"`";
                return Err(Error::in_file(&suite.path, format!("corpus `{}`: {cause}", corpus.name())));
            }
        }
        Ok(Self { suite, store, corpora, sides, leaks })
    }

    /// A corpus's place in the suite.
    pub fn place(&self, name: &str) -> usize {
        self.corpora.iter().position(|corpus| corpus.name() == name).expect("plans name only the suite's corpora")
    }
}

fn part<Side>(corpus: &Corpus, number: usize, kept: &[usize], split: Split) -> Part<Side> {
    let indices: Vec<_> = kept.iter().copied().filter(|&index| corpus.entries()[index].split == split).collect();
    let entries = indices.iter().map(|&index| &corpus.entries()[index]);
    let digest = Digest::of_parts(entries.map(|entry| [&entry.content()[..], &[entry.label as u8]].concat()));
    Part { corpus: number, indices, digest, side: PhantomData }
}
