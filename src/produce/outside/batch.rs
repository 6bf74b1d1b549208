//! The work that an outside candidate is handed for one fit, and where its replies go.

use super::candidate::Outside;
use super::command::LazySandbox;
use super::images::{ImageRequest, Images};
use super::journal::{Event, Journal};
use crate::data::workspace::{Part, Train, Validation};
use crate::record::evidence::Reply;
use crate::util::error::Result;
use crate::util::progress::Progress;

/// All the test images of one fit, or of a predictor.
pub struct Batch<'a> {
    /// The candidate that answers.
    pub candidate: &'a Outside,
    /// Gives the pixels of each request.
    pub images: &'a Images<'a>,
    /// In the order of their ids. An earlier run may have answered some.
    pub requests: &'a [ImageRequest],
    /// What a learner trains on first. A predictor has none.
    pub training: Option<TrainingSet<'a>>,
    /// Where a program runs. All the fits of a run share it.
    pub sandbox: &'a LazySandbox<'a>,
    /// Keeps the replies.
    pub journal: &'a Journal,
    /// Counts the replies.
    pub progress: &'a Progress,
}

/// What a learner is given for one fit.
pub struct TrainingSet<'a> {
    /// The training split of each source.
    pub train: &'a [&'a Part<Train>],
    /// The validation split of each source.
    pub validation: &'a [&'a Part<Validation>],
    /// The fit's seed.
    pub seed: u32,
}

impl Batch<'_> {
    /// The requests that have no reply yet.
    pub fn pending(&self) -> Vec<&ImageRequest> {
        let state = self.journal.state();
        self.requests
            .iter()
            .filter(|request| !state.replies.contains_key(&request.key))
            .collect()
    }

    /// Keeps a reply. An unknown label stops the run, but only once the reply is safe in the journal.
    pub fn record(&self, request: &ImageRequest, reply: Reply) -> Result<()> {
        let label_check = self.candidate.check_labels(reply.labels());
        self.journal.add(Event::Reply(request.key, reply))?;
        self.progress.advance(1.0);
        label_check
    }
}
