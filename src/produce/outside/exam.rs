//! All that an outside candidate is given: pixels, under opaque ids.

use super::journal::{Event, Journal};
use super::{Outside, Shown, View};
use crate::data::picture::Picture;
use crate::data::workspace::{Part, Workspace};
use crate::produce::prepare::{self, Found, Preparer};
use crate::record::evidence::Reply;
use crate::record::manifest::Entry;
use crate::util::digest::Digest;
use crate::util::error::Result;
use crate::util::progress::Progress;

const DEFAULT_SIZE: usize = 224;

pub struct Question {
    pub id: String,
    /// Covers the pixels that are shown, and not the label.
    pub key: Digest,
    corpus: usize,
    index: usize,
}

/// Without the salt, an id cannot be traced to its image.
pub fn opaque_id(salt: Digest, image: Digest) -> String {
    // The letter keeps a spreadsheet from reading it as a number.
    format!(
        "i{}",
        hex::encode(&Digest::of_parts([salt.0, image.0]).0[..12])
    )
}

/// A suite's images, as one candidate sees them.
pub struct TrainingSet<'a> {
    pub workspace: &'a Workspace,
    pub preparer: &'a Preparer<'a>,
    pub detections: &'a [Option<Vec<Found>>],
    pub view: View,
}

impl TrainingSet<'_> {
    pub fn questions<Side>(
        &self,
        part: &Part<Side>,
        salt: Digest,
    ) -> impl Iterator<Item = Question> {
        let (corpus, held) = (part.corpus, &self.workspace.corpora[part.corpus]);
        let method = (self.view.input == Shown::Aligned).then(|| self.preparer.method(held));
        part.indices().iter().map(move |&index| {
            let entry = &held.entries()[index];
            let key = method.map_or(entry.sha256, |method| {
                Digest::of_parts([&entry.content()[..], &method.0])
            });
            Question {
                id: opaque_id(salt, key),
                key,
                corpus,
                index,
            }
        })
    }

    pub fn entry(&self, question: &Question) -> &Entry {
        &self.workspace.corpora[question.corpus].entries()[question.index]
    }

    /// How a message names the image. It is never for the candidate.
    pub fn name(&self, question: &Question) -> String {
        format!(
            "{}/{}",
            self.workspace.corpora[question.corpus].name(),
            self.entry(question).path
        )
    }

    /// From exactly the bytes that were hashed.
    pub fn picture(&self, question: &Question) -> Result<Picture> {
        let (
            entry,
            View {
                input,
                aligned_size,
            },
        ) = (self.entry(question), self.view);
        let picture = self.workspace.corpora[question.corpus].picture(entry)?;
        let found = self.detections[question.corpus]
            .as_ref()
            .map(|all| all[question.index]);
        if input == Shown::Original || (found.is_none() && aligned_size.is_none()) {
            return Ok(picture);
        }
        Ok(prepare::face_in(
            &picture,
            entry,
            found,
            aligned_size.unwrap_or(DEFAULT_SIZE),
        ))
    }
}

pub struct Exam<'a> {
    pub gallery: &'a TrainingSet<'a>,
    /// In the order of their ids.
    pub questions: &'a [Question],
    pub journal: &'a Journal,
    pub outside: &'a Outside,
    pub progress: &'a Progress,
}

impl Exam<'_> {
    pub fn pending(&self) -> Vec<&Question> {
        let state = self.journal.state();
        self.questions
            .iter()
            .filter(|question| !state.replies.contains_key(&question.key))
            .collect()
    }

    /// An unknown label stops the run, once the reply is safe.
    pub fn record(&self, question: &Question, reply: Reply) -> Result<()> {
        let known = self.outside.check_labels(reply.labels());
        self.journal.add(Event::Reply(question.key, reply))?;
        self.progress.advance(1.0);
        known
    }
}
