//! The test images under opaque ids, for a vendor to answer offline.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use rayon::prelude::*;

use super::exam::opaque_id;
use crate::data::corpus::Corpus;
use crate::data::private;
use crate::data::suite::Suite;
use crate::record::emotion::Emotion;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::files;
use crate::util::progress::Progress;

const ANSWERS: &str = "answers.csv";

pub(super) fn salt(suite: &Suite) -> Result<Digest> {
    private::salt(&suite.folder(), "blind")
}

/// Returns the number of images. They are written in the order of their ids, so their times tell nothing.
pub fn export(suite: &Suite, corpora: &[Corpus], out: &Path) -> Result<usize> {
    if out.join(ANSWERS).exists() {
        return Err(Error::in_file(
            &out.join(ANSWERS),
            "it may hold answers, and is never replaced; choose another folder",
        ));
    }
    let salt = salt(suite)?;
    let images = corpora
        .iter()
        .flat_map(|corpus| corpus.manifest.tests().map(move |entry| (corpus, entry)));
    let images: BTreeMap<_, _> = images
        .map(|image| (opaque_id(salt, image.1.sha256), image))
        .collect();
    let (folder, progress) = (
        files::secret_folder(out)?,
        Progress::new("exporting".into(), images.len() as f64),
    );
    images.par_iter().try_for_each(|(id, (corpus, entry))| {
        let png = corpus.picture(entry)?.png();
        progress.advance(1.0);
        files::publish_with(&folder.join(format!("images/{id}.png")), |writer| {
            writer.write_all(&png)
        })
    })?;
    let (head, blanks) = (
        Emotion::ALL.map(Emotion::name).join(","),
        ",".repeat(1 + Emotion::ALL.len()),
    );
    let rows: String = images.keys().map(|id| format!("{id}{blanks}\n")).collect();
    files::publish(
        &folder.join(ANSWERS),
        format!("id,status,{head}\n{rows}").as_bytes(),
    )?;
    Ok(images.len())
}
