//! A suite with its corpora locked, and the images of each that may be trained, validated and tested on.

use std::marker::PhantomData;

use crate::cache::store::Store;
use crate::data::corpus::lock::{self, Mode};
use crate::data::corpus::{Corpus, Folds};
use crate::data::leakage::Copies;
use crate::data::suite::{Role, Suite};
use crate::record::evidence::Leak;
use crate::record::manifest::Split;
use crate::record::suite::Splits;
use crate::record::test_set::TestSet;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::{events, text};

/// Marks a [`Part`] as training images.
pub struct Train;
/// Marks a [`Part`] as validation images.
pub struct Validation;
/// Marks a [`Part`] as test images.
pub struct Test;

/// The usable images of one split of a corpus. `S` is [`Train`], [`Validation`] or [`Test`].
///
/// Only this module makes parts, and training takes no `Part<Test>`, so training cannot reach a test image.
pub struct Part<S> {
    /// The corpus's index in the suite.
    pub corpus: usize,
    indices: Vec<usize>,
    /// Covers the images' bytes, labels and boxes, in order.
    pub digest: Digest,
    split: PhantomData<S>,
}

impl<S> Part<S> {
    /// The images' indices among the corpus's entries.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }
}

/// One corpus's images, by what they may be used for.
pub struct Parts {
    /// What a model learns from.
    pub train: Part<Train>,
    /// What chooses its checkpoint.
    pub validation: Part<Validation>,
    /// What it is scored on.
    pub test: Part<Test>,
    /// The paths of the images that are in no part, because they copy a test image.
    pub copies: Vec<String>,
    /// The folds of a cross-validated corpus. Its parts above overlap, since every image is a test image, so a fit
    /// is scored on its own corpus only through these.
    pub folds: Vec<Parts>,
}

impl Parts {
    /// Whether it, and each of its folds, has both training and validation images.
    fn can_be_trained_on(&self) -> bool {
        !self.train.indices.is_empty()
            && !self.validation.indices.is_empty()
            && self.folds.iter().all(Self::can_be_trained_on)
    }
}

/// All the data that an audit runs on.
pub struct Workspace {
    /// The suite file.
    pub suite: Suite,
    /// The cache.
    pub store: Store,
    /// In the suite's order.
    pub corpora: Vec<Corpus>,
    /// The parts of each corpus, in the same order.
    pub parts: Vec<Parts>,
    /// The pictures and people that splits share.
    pub leaks: Vec<Leak>,
    /// For each corpus, the family of each entry. Images of one family are copies of each other.
    pub families: Vec<Vec<usize>>,
}

impl Workspace {
    /// Locks the suite's corpora as `mode` says, finds the copies among them, and divides each into its parts.
    pub fn open(suite: Suite, store: Store, mode: Mode) -> Result<Self> {
        let corpora = lock::open(&suite, mode)?;
        let copies = Copies::find(&corpora, &store)?;
        let families: Vec<_> = (0..corpora.len())
            .map(|corpus| copies.families(corpus))
            .collect();
        let mut all_parts = Vec::new();
        for (corpus_index, corpus) in corpora.iter().enumerate() {
            let name = corpus.name();
            let error =
                |cause: &str| Error::in_file(&suite.path, format!("corpus `{name}`: {cause}"));
            let builder = PartsBuilder {
                corpus,
                corpus_index,
                copies: (suite.splits == Splits::Honest).then_some(&copies),
            };
            let parts = match corpus.spec.split {
                Role::Auto | Role::Test => builder.parts(&|index| corpus.entries()[index].split),
                Role::CrossValidate => {
                    let folds = Folds::of(corpus.entries(), &families[corpus_index])
                        .map_err(|cause| error(&cause.to_string()))?;
                    builder.cross_validated(&folds)
                }
            };
            if !parts.copies.is_empty() && mode != Mode::Trust {
                let images = text::count(parts.copies.len(), "image");
                events::note(format_args!(
                    "corpus `{name}`: {images} left out of training, as copies of test images"
                ));
            }
            if corpus.spec.split != Role::Test && !parts.can_be_trained_on() {
                return Err(error(
                    "all its training images, or all its validation images, are copies of test images; \
                     remove the corpus that repeats it, or set `split = \"test\"`",
                ));
            }
            all_parts.push(parts);
        }
        let leaks = copies.leaks();
        Ok(Self {
            suite,
            store,
            corpora,
            parts: all_parts,
            leaks,
            families,
        })
    }

    /// What an audit lists of the corpus at this index.
    pub fn test_set(&self, index: usize) -> TestSet {
        let parts = &self.parts[index];
        let mut test_set = TestSet::new(&self.corpora[index].manifest, &parts.copies);
        let tests = parts.test.indices.iter();
        test_set.mark_copies(tests.map(|&entry| self.families[index][entry]));
        test_set
    }

    /// The index in the suite of the corpus with this name.
    pub fn place(&self, name: &str) -> usize {
        self.corpora
            .iter()
            .position(|corpus| corpus.name() == name)
            .expect("plans name only the suite's corpora")
    }
}

/// Divides one corpus into its parts.
struct PartsBuilder<'a> {
    corpus: &'a Corpus,
    corpus_index: usize,
    /// `None` if copies of test images are kept.
    copies: Option<&'a Copies<'a>>,
}

impl PartsBuilder<'_> {
    /// The parts, given the split of the entry at each index.
    fn parts(&self, split_of: &dyn Fn(usize) -> Split) -> Parts {
        let is_test = |index| split_of(index) == Split::Test;
        let test_copies = self
            .copies
            .map(|copies| copies.of_test_images(self.corpus_index, is_test));
        let copies_a_test_image = |index| {
            test_copies
                .as_ref()
                .is_some_and(|copies| copies.contains(index))
        };

        let mut train = Vec::new();
        let mut validation = Vec::new();
        let mut test = Vec::new();
        let mut copies = Vec::new();
        for (index, entry) in self.corpus.entries().iter().enumerate() {
            match split_of(index) {
                Split::Test => test.push(index),
                _ if copies_a_test_image(index) => copies.push(entry.path.clone()),
                Split::Train => train.push(index),
                Split::Validation => validation.push(index),
            }
        }
        Parts {
            train: self.part(train),
            validation: self.part(validation),
            test: self.part(test),
            copies,
            folds: Vec::new(),
        }
    }

    /// Each fold is tested once, with the next as validation. As a source for other corpora, the first fold validates.
    fn cross_validated(&self, folds: &Folds) -> Parts {
        let parts_by_fold = |test: Option<usize>, validation: usize| {
            self.parts(&|index| match folds.of_entry[index] {
                fold if Some(fold) == test => Split::Test,
                fold if fold == validation => Split::Validation,
                _ => Split::Train,
            })
        };
        let mut parts = parts_by_fold(None, 0);
        parts.test = self.part((0..folds.of_entry.len()).collect());
        for fold in 0..folds.count {
            let next = (fold + 1) % folds.count;
            parts.folds.push(parts_by_fold(Some(fold), next));
        }
        parts
    }

    fn part<S>(&self, indices: Vec<usize>) -> Part<S> {
        let labelled_contents = indices.iter().map(|&index| {
            let entry = &self.corpus.entries()[index];
            [&entry.content()[..], &[entry.label as u8]].concat()
        });
        let digest = Digest::of_parts(labelled_contents);
        Part {
            corpus: self.corpus_index,
            indices,
            digest,
            split: PhantomData,
        }
    }
}
