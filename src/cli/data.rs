//! The commands that deal with corpora.

use std::path::{Path, PathBuf};

use super::terminal;
use crate::cache::claims;
use crate::cache::store::{self, Store};
use crate::data::corpus;
use crate::data::corpus::lock::{self, Mode};
use crate::data::suite::Suite;
use crate::judge::study::published;
use crate::produce::candidate::CandidateFile;
use crate::produce::outside;
use crate::produce::prepare::{Preparer, review};
use crate::record::manifest::Split;
use crate::util::error::{Error, Result};
use crate::util::{files, text};

pub fn init(suite: &Path, folders: &[PathBuf]) -> Result<()> {
    if suite.exists() {
        return Err(Error::in_file(
            suite,
            "it is already there, and is never replaced; name a new file with --suite",
        ));
    }
    files::publish(
        suite,
        corpus::init::draft(folders, files::parent(suite))?.as_bytes(),
    )?;
    terminal::print(format_args!(
        "wrote {}; check it, then run `fer-audit lock`",
        suite.display()
    ));
    Ok(())
}

pub fn init_paper(suite: &Path) -> Result<()> {
    let place = |name| {
        if name == crate::record::suite::SUITE_FILE {
            suite.to_owned()
        } else {
            files::folder_of(suite).join(name)
        }
    };
    if let Some(taken) = published::FILES
        .map(|(name, _)| place(name))
        .iter()
        .find(|path| path.exists())
    {
        return Err(Error::in_file(
            taken,
            "it is already there, and is never replaced; use an empty folder",
        ));
    }
    published::FILES
        .into_iter()
        .try_for_each(|(name, text)| files::publish(&place(name), text.as_bytes()))?;
    terminal::print(format_args!(
        "wrote {} and the paper's recipes and results; it says where each corpus goes",
        suite.display()
    ));
    Ok(())
}

pub fn blind(suite: &Path, out: &Path) -> Result<()> {
    let suite = Suite::load(suite)?;
    suite.check_upload("a blind export")?;
    let images = text::count(
        outside::blind::export(&suite, &lock::open(&suite, Mode::Use)?, out)?,
        "image",
    );
    terminal::print(format_args!(
        "wrote {images}, and answers.csv to fill in, to {}",
        out.display()
    ));
    Ok(())
}

pub fn clean(suite: &Path, abandon: bool, dry_run: bool) -> Result<()> {
    let cache = files::secret_folder(&Suite::load(suite)?.folder().join(store::FOLDER))?;
    let (usage, verb) = (
        claims::clean(&cache, abandon, dry_run)?,
        if dry_run { "can be freed" } else { "freed" },
    );
    let line = |name: &str, bytes, unneeded| {
        terminal::print(format_args!(
            "{name:<12} {:>11}, {} {verb}",
            text::size(bytes),
            text::size(unneeded)
        ))
    };
    usage
        .iter()
        .for_each(|(kind, usage)| line(kind, usage.bytes, usage.unneeded));
    line(
        "in all",
        usage.values().map(|usage| usage.bytes).sum(),
        usage.values().map(|usage| usage.unneeded).sum(),
    );
    Ok(())
}

pub fn lock(suite: &Path, check: bool) -> Result<()> {
    for corpus in lock::open(
        &Suite::load(suite)?,
        if check { Mode::Check } else { Mode::Update },
    )? {
        let count = |split| {
            format!(
                "{} {split}",
                corpus
                    .entries()
                    .iter()
                    .filter(|entry| entry.split == split)
                    .count()
            )
        };
        let sides = [Split::Train, Split::Validation, Split::Test]
            .map(count)
            .join(", ");
        let left_out = corpus.manifest.ledger.found - corpus.entries().len();
        terminal::print(format_args!(
            "{}: {sides}, {left_out} left out; manifest {}",
            corpus.name(),
            corpus.digest.short()
        ));
    }
    Ok(())
}

pub fn prepare(suite: &Path, csv: Option<&Path>, sheets: bool) -> Result<()> {
    let suite = Suite::load(suite)?;
    // Faces are cached by size. The baseline's is known now, and a candidate's is made when it is audited.
    let side = suite
        .baseline
        .as_deref()
        .map(CandidateFile::recipe)
        .transpose()?
        .map(|recipe| recipe.side());
    let store = Store::open(&suite.folder())?;
    let (preparer, corpora) = (
        Preparer::new(&suite, &store)?,
        lock::open(&suite, Mode::Use)?,
    );
    let mut found = Vec::new();
    for corpus in &corpora {
        let detections = preparer.detections(corpus)?;
        side.map(|side| preparer.faces(corpus, detections.as_deref(), side))
            .transpose()?;
        let (misses, images) = (
            Preparer::misses(corpus, detections.as_deref()),
            text::count(corpus.entries().len(), "image"),
        );
        let by_class: String = misses
            .iter()
            .map(|(class, count)| format!(", {count} of {class}"))
            .collect();
        match detections {
            Some(_) => terminal::print(format_args!(
                "{}: {images}, {} with no face found{by_class}",
                corpus.name(),
                misses.values().sum::<usize>()
            )),
            None => terminal::print(format_args!("{}: {images}, already cropped", corpus.name())),
        }
        for (kind, misses) in [("faces", false), ("misses", true)]
            .into_iter()
            .filter(|_| sheets)
        {
            if let Some(sheet) = review::contact_sheet(corpus, detections.as_deref(), misses)? {
                let path = suite
                    .folder()
                    .join(store::FOLDER)
                    .join(format!("sheets/{}-{kind}.png", corpus.name()));
                files::publish(&path, &sheet.png())?;
                terminal::print(format_args!("  {}", path.display()));
            }
        }
        found.extend(detections.map(|detections| (corpus, detections)));
    }
    csv.map_or(Ok(()), |path| {
        files::publish(
            path,
            &review::table(
                found
                    .iter()
                    .map(|(corpus, detections)| (*corpus, &detections[..])),
            ),
        )
    })
}
