//! Exports the test images under opaque ids, for a vendor to answer offline.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use rayon::prelude::*;

use super::images::opaque_id;
use crate::data::corpus::Corpus;
use crate::data::private;
use crate::data::suite::Suite;
use crate::record::emotion::Emotion;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::files;
use crate::util::progress::Progress;

const ANSWERS_FILE: &str = "answers.csv";

/// The workspace's lasting salt for these ids, by which the answers are later matched to their images.
pub(super) fn salt(suite: &Suite) -> Result<Digest> {
    private::salt(&suite.folder(), "blind")
}

/// Writes the test images and a blank table of answers to `out`, and returns the number of images.
///
/// The images are written in the order of their ids, so the files' times tell nothing.
pub fn export(suite: &Suite, corpora: &[Corpus], out: &Path) -> Result<usize> {
    let answers = out.join(ANSWERS_FILE);
    if answers.exists() {
        let cause = "it may hold answers, and is never replaced; choose another folder";
        return Err(Error::in_file(&answers, cause));
    }
    let salt = salt(suite)?;
    let mut images = BTreeMap::new();
    for corpus in corpora {
        for entry in corpus.manifest.tests() {
            images.insert(opaque_id(salt, entry.sha256), (corpus, entry));
        }
    }

    let folder = files::secret_folder(out)?;
    let progress = Progress::new("exporting".into(), images.len() as f64);
    images.par_iter().try_for_each(|(id, (corpus, entry))| {
        let png = corpus.picture(entry)?.png();
        progress.advance(1.0);
        let path = folder.join(format!("images/{id}.png"));
        files::publish_with(&path, |writer| writer.write_all(&png))
    })?;
    files::publish(&answers, blank_table(images.keys()).as_bytes())?;
    Ok(images.len())
}

/// A row for each id, with empty cells for a status and for each class's score.
fn blank_table<'a>(ids: impl Iterator<Item = &'a String>) -> String {
    let classes = Emotion::ALL.map(Emotion::name).join(",");
    let blanks = ",".repeat(1 + Emotion::ALL.len());
    let rows: String = ids.map(|id| format!("{id}{blanks}\n")).collect();
    format!("id,status,{classes}\n{rows}")
}
