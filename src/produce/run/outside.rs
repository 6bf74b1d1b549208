//! Puts the test images to someone else's model, and reads back its replies.

use std::collections::HashSet;
use std::path::PathBuf;

use super::fit::Runs;
use super::{Fit, Outcome, Runner, Workload};
use crate::cache::store::Kind;
use crate::cache::tasks::Task;
use crate::produce::confine::Secrets;
use crate::produce::outside::{Event, Exam, Journal, Outside, Question, Source, TrainingSet};
use crate::record::evidence::{Provenance, Replies, Reply};
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::events;
use crate::util::progress::Progress;
use crate::util::{random, text};

#[derive(Default)]
pub struct ReplyOptions {
    /// Judge the replies of the last signed audit, and ask nothing.
    pub rejudge: bool,
    /// Set aside every earlier reply.
    pub afresh: bool,
    /// What a command must not read, besides the workspace's own secrets.
    pub hidden: Vec<PathBuf>,
}

impl Runner<'_> {
    fn gallery<'g>(&'g self, outside: &'g Outside) -> TrainingSet<'g> {
        TrainingSet {
            workspace: self.workspace,
            preparer: &self.preparer,
            detections: &self.detections,
            view: outside.view,
        }
    }

    fn journal(&self, task: &Task) -> Result<Journal> {
        Journal::open(&self.workspace.store.root, task.id)
    }

    /// Starts an audit. Replies that cannot be tied to a model's content serve only the audit that they were for.
    pub fn begin(&self, workload: &Workload, reply_options: &ReplyOptions) -> Result<()> {
        let Some(outside) = workload
            .candidate
            .outside()
            .filter(|_| !reply_options.rejudge)
        else {
            return Ok(());
        };
        for task in workload.tasks() {
            let journal = self.journal(&task)?;
            if reply_options.afresh || (journal.state().is_signed && !outside.is_hashed()) {
                task.results
                    .iter()
                    .for_each(|&key| self.workspace.store.discard(Kind::Receipts, key));
                journal.retire()?;
            }
        }
        Ok(())
    }

    /// Notes that an audit of these replies has been signed.
    pub fn close(&self, workload: &Workload, reply_options: &ReplyOptions) -> Result<()> {
        if reply_options.rejudge || workload.candidate.outside().is_none_or(Outside::is_hashed) {
            return Ok(());
        }
        workload
            .tasks()
            .iter()
            .try_for_each(|task| self.journal(task)?.add(Event::Signed))
    }

    /// Each distinct test image once, in an order and under ids that tell nothing.
    fn questions(&self, gallery: &TrainingSet, fit: &Fit) -> Result<Vec<Question>> {
        let (salt, mut seen) = (random::secret()?, HashSet::new());
        let images = fit
            .targets
            .iter()
            .flat_map(|part| gallery.questions(part, salt));
        let mut questions: Vec<_> = images
            .filter(|question| seen.insert(question.key))
            .collect();
        questions.sort_by(|one, other| one.id.cmp(&other.id));
        Ok(questions)
    }

    /// What asking would take, in words. Nothing is asked, and no reply is set aside.
    pub fn dry_run(
        &self,
        workload: &Workload,
        reply_options: &ReplyOptions,
    ) -> Result<Vec<String>> {
        let Some(outside) = workload.candidate.outside() else {
            return Ok(Vec::new());
        };
        let (gallery, mut lines, mut left) = (self.gallery(outside), Vec::new(), 0);
        if let Source::Recorded(_) = outside.source {
            self.replies(outside, workload, reply_options)?;
            return Ok(vec!["its file accounts for every test image".into()]);
        }
        for (fit, task) in workload.fits.iter().zip(workload.tasks()) {
            let (journal, mut questions) = (self.journal(&task)?, self.questions(&gallery, fit)?);
            let state = journal.state();
            if reply_options.rejudge
                || !(reply_options.afresh || (state.is_signed && !outside.is_hashed()))
            {
                questions.retain(|question| {
                    !reply_options.rejudge && !state.replies.contains_key(&question.key)
                });
            }
            left += questions.len();
            if let Source::Vendor(vendor) = &outside.source {
                lines.extend(vendor.dry_run(&gallery, &questions)?);
            }
        }
        lines.insert(0, format!("{} to ask about", text::count(left, "image")));
        Ok(lines)
    }

    pub(super) fn ask(
        &self,
        outside: &Outside,
        workload: &Workload,
        reply_options: &ReplyOptions,
    ) -> Result<()> {
        let (gallery, store) = (self.gallery(outside), &self.workspace.store);
        let mut stage = None;
        for (fit, task) in workload
            .fits
            .iter()
            .zip(workload.tasks())
            .filter(|_| !reply_options.rejudge)
        {
            let mut sit = || {
                let (journal, questions) = (&self.journal(&task)?, &self.questions(&gallery, fit)?);
                let progress =
                    &Progress::new(format!("asking {}", task.name), questions.len() as f64);
                let exam = Exam {
                    gallery: &gallery,
                    questions,
                    journal,
                    outside,
                    progress,
                };
                if journal.state().is_finished && exam.pending().is_empty() {
                    return Ok(());
                }
                progress.reach((questions.len() - exam.pending().len()) as f64);
                match &outside.source {
                    Source::Recorded(recorded) => {
                        return recorded.read(self.workspace, outside).map(drop);
                    }
                    Source::Classifier(classifier) => classifier.sit(&exam)?,
                    Source::Vendor(vendor) => vendor.sit(&exam)?,
                    Source::Command(command) => {
                        let stage = match &mut stage {
                            Some(stage) => stage,
                            empty => empty.insert(command.stage(Secrets::of(
                                &self.workspace.suite,
                                &reply_options.hidden,
                            ))?),
                        };
                        let Fit {
                            train,
                            validation,
                            seed,
                            ..
                        } = fit;
                        let lesson = (!train.is_empty())
                            .then(|| stage.lesson(&gallery, train, validation, *seed));
                        command.sit(&exam, stage, lesson.transpose()?.as_ref())?;
                    }
                }
                events::note(format_args!(
                    "asked {} about {}",
                    task.name,
                    text::count(questions.len(), "image")
                ));
                journal.add(Event::Finished)
            };
            task.run(store, || {
                sit().and_then(|()| self.confirm(&task, &outside.device_kind()))
            })?;
        }
        Ok(())
    }

    pub(super) fn replies(
        &self,
        outside: &Outside,
        workload: &Workload,
        reply_options: &ReplyOptions,
    ) -> Result<Outcome> {
        let (gallery, mut runs) = (
            self.gallery(outside),
            Runs::new(|replies: Vec<Reply>| Replies::write(&replies)),
        );
        let mut provenance = Provenance::default();
        for (fit, task) in workload.fits.iter().zip(workload.tasks()) {
            if let Source::Recorded(recorded) = &outside.source {
                let mut replies;
                (replies, provenance) = recorded.read(self.workspace, outside)?;
                for target in &fit.targets {
                    runs.add(
                        self.workspace,
                        fit,
                        target,
                        std::mem::take(&mut replies[target.corpus]),
                    );
                }
                continue;
            }
            let mut journal = self.journal(&task)?;
            if reply_options.rejudge && !journal.state().is_finished {
                journal = journal.retired()?;
            }
            let state = journal.state();
            let unfinished = || match reply_options.rejudge {
                true => Error::in_file(
                    &outside.path,
                    "no finished audit has asked it about these images; drop --rejudge",
                ),
                false => Error::Incomplete(format!(
                    "the replies of {} are missing or damaged",
                    task.name
                )),
            };
            for target in &fit.targets {
                let reply = |question: Question| {
                    state
                        .replies
                        .get(&question.key)
                        .filter(|_| state.is_finished)
                        .cloned()
                };
                let Some(replies) = gallery
                    .questions(target, Digest([0; 32]))
                    .map(reply)
                    .collect()
                else {
                    task.results
                        .iter()
                        .for_each(|&key| self.workspace.store.discard(Kind::Receipts, key));
                    return Err(unfinished());
                };
                runs.add(self.workspace, fit, target, replies);
            }
            outside.account(&state, &mut provenance);
        }
        let names = self
            .workspace
            .corpora
            .iter()
            .map(|corpus| corpus.name().to_owned());
        let device_kinds = names
            .map(|name| (name, [outside.device_kind()].into()))
            .collect();
        Ok(Outcome {
            replies: Vec::from_iter(runs.finish()),
            device_kinds,
            provenance: Some(provenance),
            ..Outcome::default()
        })
    }
}
