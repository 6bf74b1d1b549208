//! A suite with its corpora locked, and the images of each that may be trained, validated and tested on.

use std::marker::PhantomData;

use crate::cache::store::Store;
use crate::data::corpus::lock::{self, Mode};
use crate::data::corpus::{self, Corpus};
use crate::data::leakage::Copies;
use crate::data::suite::{Role, Suite};
use crate::record::evidence::Leak;
use crate::record::manifest::Split;
use crate::record::suite::Splits;
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::events;
use crate::util::text;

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

pub struct Parts {
    pub train: Part<Train>,
    pub validation: Part<Validation>,
    pub test: Part<Test>,
    /// The images that are in no part, for copying a test image.
    pub copies: Vec<String>,
    /// If there are any, a fit is scored on its own corpus only through them: the parts above then overlap.
    pub folds: Vec<Parts>,
}

pub struct Workspace {
    pub suite: Suite,
    pub store: Store,
    pub corpora: Vec<Corpus>,
    /// In the order of `corpora`.
    pub sides: Vec<Parts>,
    pub leaks: Vec<Leak>,
}

impl Workspace {
    pub fn open(suite: Suite, store: Store, mode: Mode) -> Result<Self> {
        let corpora = lock::open(&suite, mode)?;
        let (copies, mut all) = (Copies::find(&corpora, &store)?, Vec::new());
        for (number, corpus) in corpora.iter().enumerate() {
            let about = |cause: &str| format!("corpus `{}`: {cause}", corpus.name());
            let cutter = Cutter {
                corpus,
                number,
                copies: (suite.splits == Splits::Honest).then_some(&copies),
            };
            let sides = match corpus.spec.split {
                Role::CrossValidate => cutter
                    .cross_validated()
                    .map_err(|cause| about(&cause))
                    .in_file(&suite.path)?,
                Role::Auto | Role::Test => cutter.cut(&|index| corpus.entries()[index].split),
            };
            if !sides.copies.is_empty() && mode != Mode::Trust {
                let images = text::count(sides.copies.len(), "image");
                events::note(about(&format!(
                    "{images} left out of training, as copies of test images"
                )));
            }
            let is_bare = |sides: &Parts| {
                sides.train.indices.is_empty() || sides.validation.indices.is_empty()
            };
            if corpus.spec.split != Role::Test
                && (is_bare(&sides) || sides.folds.iter().any(is_bare))
            {
                let cause = "all its training images, or all its validation images, are copies of test images; remove the corpus that repeats it, or set `split = \"test\"`";
                return Err(Error::in_file(&suite.path, about(cause)));
            }
            all.push(sides);
        }
        let leaks = copies.leaks();
        Ok(Self {
            suite,
            store,
            corpora,
            sides: all,
            leaks,
        })
    }

    /// A corpus's place in the suite.
    pub fn place(&self, name: &str) -> usize {
        self.corpora
            .iter()
            .position(|corpus| corpus.name() == name)
            .expect("plans name only the suite's corpora")
    }
}

struct Cutter<'a> {
    corpus: &'a Corpus,
    number: usize,
    /// `None` if copies are kept.
    copies: Option<&'a Copies<'a>>,
}

impl Cutter<'_> {
    fn cut(&self, side: &dyn Fn(usize) -> Split) -> Parts {
        let all = 0..self.corpus.entries().len();
        let spoils = self
            .copies
            .map(|copies| copies.spoilers(self.number, |index| side(index) == Split::Test));
        let (spoiled, kept): (Vec<_>, Vec<_>) = all.partition(|&index| {
            side(index) != Split::Test && spoils.as_ref().is_some_and(|spoils| spoils(index))
        });
        let on = |split| {
            kept.iter()
                .copied()
                .filter(|&index| side(index) == split)
                .collect()
        };
        Parts {
            train: self.part(on(Split::Train)),
            validation: self.part(on(Split::Validation)),
            test: self.part(on(Split::Test)),
            copies: spoiled
                .iter()
                .map(|&index| self.corpus.entries()[index].path.clone())
                .collect(),
            folds: Vec::new(),
        }
    }

    /// Each fold is tested once, with the next as validation. As a source for others, the first fold validates.
    fn cross_validated(&self) -> std::result::Result<Parts, String> {
        let (count, folds) = corpus::folds(self.corpus.entries())?;
        let cut = |test: Option<usize>| {
            self.cut(&|index| match folds[index] {
                fold if Some(fold) == test => Split::Test,
                fold if fold == test.map_or(0, |test| (test + 1) % count) => Split::Validation,
                _ => Split::Train,
            })
        };
        let test = self.part((0..folds.len()).collect());
        Ok(Parts {
            test,
            folds: (0..count).map(|fold| cut(Some(fold))).collect(),
            ..cut(None)
        })
    }

    fn part<Side>(&self, indices: Vec<usize>) -> Part<Side> {
        let entries = indices.iter().map(|&index| &self.corpus.entries()[index]);
        let digest = Digest::of_parts(
            entries.map(|entry| [&entry.content()[..], &[entry.label as u8]].concat()),
        );
        Part {
            corpus: self.number,
            indices,
            digest,
            side: PhantomData,
        }
    }
}
