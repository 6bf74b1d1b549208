//! Counts the different sets of answers that have been judged on a sealed corpus.
//!
//! `private/attempts/NAME/` has a `.json` file for each set, and a `.pictures` file for each version of the corpus.
//! A corpus takes over the attempts of every other name whose pictures it shares.

use std::path::Path;

use serde::Serialize;

use super::{
    Pictures, are_one_corpus, files_ending_in, paths_in, pictures_in_manifest, pictures_of,
};
use crate::data::corpus::Corpus;
use crate::data::corpus::lock::MAX_MANIFEST_BYTES;
use crate::data::private;
use crate::util::digest::Digest;
use crate::util::error::{InFile, Result};
use crate::util::files;

const FORMAT: u32 = 1;
const ATTEMPT: &str = "json";
const PICTURES: &str = "pictures";

/// Records that these answers were judged on a sealed corpus, and returns how many different ones have been.
pub fn count_attempt(
    workspace: &Path,
    corpus: &Corpus,
    answers: &impl Serialize,
    candidate: &str,
) -> Result<usize> {
    let private = private::folder(workspace)?;
    let all = private.join("attempts");
    let own = all.join(corpus.name());
    let pictures = pictures_of(&corpus.manifest);
    save_pictures(&own, &pictures)?;
    for other in paths_in(&all)? {
        if other != own && other.is_dir() && was_made_on(&pictures, &other, &private)? {
            take_over(&other, &own)?;
        }
    }

    let path_by =
        |data: Digest| own.join(format!("{}.{ATTEMPT}", Digest::of_value(&(data, answers))));
    // Release 0.2.0 went by the manifest's digest, which changes with the corpus's name.
    if !path_by(corpus.digest).exists() {
        let attempt = serde_json::json!({
            "format": FORMAT,
            "candidate": candidate,
            "at": jiff::Timestamp::now(),
        });
        let path = path_by(corpus.manifest.tests_digest(None));
        files::publish_secret(&path, &files::pretty_json(&attempt))?;
    }
    Ok(files_ending_in(ATTEMPT, &own)?.len())
}

fn save_pictures(folder: &Path, pictures: &Pictures) -> Result<()> {
    let bytes: Vec<_> = pictures.iter().flat_map(|picture| picture.0).collect();
    let path = folder.join(format!("{}.{PICTURES}", Digest::of(&bytes).short()));
    if !path.exists() {
        files::publish_secret(&path, &bytes)?;
    }
    Ok(())
}

/// Whether the attempts in this folder were made on a version of the corpus that has these pictures.
fn was_made_on(pictures: &Pictures, folder: &Path, private: &Path) -> Result<bool> {
    if files_ending_in(PICTURES, folder)?.is_empty() {
        recover_pictures(folder, private)?;
    }
    for path in files_ending_in(PICTURES, folder)? {
        let bytes = files::read(&path, MAX_MANIFEST_BYTES).in_file(&path)?;
        let version = bytes.as_chunks().0.iter().copied().map(Digest).collect();
        if are_one_corpus(pictures, &version) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Release 0.2.0 kept no pictures with its attempts, but each of its audits' private parts has the manifest.
fn recover_pictures(folder: &Path, private: &Path) -> Result<()> {
    let name = folder.file_name().unwrap_or_default().display();
    let mut places = paths_in(&private.join("audits"))?;
    places.push(private.to_owned());
    for place in places {
        let manifest = place.join(format!("manifests/{name}.jsonl"));
        if let Some(pictures) = pictures_in_manifest(&manifest) {
            save_pictures(folder, &pictures)?;
        }
    }
    Ok(())
}

fn take_over(other: &Path, own: &Path) -> Result<()> {
    for attempt in files_ending_in(ATTEMPT, other)? {
        let copy = own.join(attempt.file_name().unwrap_or_default());
        if !copy.exists() {
            let bytes = files::read(&attempt, files::SETTINGS_LIMIT).in_file(&attempt)?;
            files::publish_secret(&copy, &bytes)?;
        }
    }
    Ok(())
}
