//! Writes a training set as files, for a program that learns.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde_json::{Value, json};

use super::sandbox::{Sandbox, image_path, write_image};
use crate::data::workspace::Part;
use crate::produce::outside::{Images, TrainingSet};
use crate::util::error::{Error, Result};
use crate::util::files;

/// One fit's training and validation images, and a table of each with their labels.
pub(super) struct TrainingFiles {
    /// The first line that the program reads. It names the two tables and the seed.
    pub request: Value,
    /// The folders of the tables and of the images.
    pub folders: Vec<PathBuf>,
}

impl TrainingFiles {
    /// Each split's images are written once, for all the fits that learn from it.
    pub fn write(sandbox: &Sandbox, images: &Images, set: &TrainingSet) -> Result<Self> {
        let tables = sandbox.scratch.path().join("lesson");
        let train = tables.join("train.csv");
        let validation = tables.join("validation.csv");
        let mut folders = vec![tables];
        folders.extend(write_split(sandbox, images, set.train, &train)?);
        folders.extend(write_split(sandbox, images, set.validation, &validation)?);
        let request = json!({
            "train": train.to_string_lossy(),
            "validation": validation.to_string_lossy(),
            "seed": set.seed,
        });
        Ok(Self { request, folders })
    }
}

/// Writes one split of every source, and a table of them all. Returns the folders of the images.
fn write_split<Split>(
    sandbox: &Sandbox,
    images: &Images,
    sources: &[&Part<Split>],
    table: &Path,
) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    let mut writer = csv::Writer::from_writer(Vec::new());
    let header = ["image", "label", "source"];
    writer.write_record(header).expect("memory takes any row");
    for (source, part) in sources.iter().enumerate() {
        let name = format!("{}-{}", part.corpus, part.digest.short());
        let folder = sandbox.scratch.path().join(name);
        // In the manifest's order, so that a seeded learner repeats itself.
        let requests: Vec<_> = images.requests(part, sandbox.salt).collect();
        if !folder.exists() {
            fs::create_dir(&folder).map_err(|cause| Error::writing(&folder, cause))?;
            requests.par_iter().try_for_each(|request| {
                write_image(images, request, &image_path(&folder, request))
            })?;
        }
        for request in &requests {
            let image = image_path(&folder, request);
            let label = images.entry(request).label.name();
            let row = [&*image.to_string_lossy(), label, &source.to_string()];
            writer.write_record(row).expect("memory takes any row");
        }
        folders.push(folder);
    }
    let bytes = writer.into_inner().expect("memory takes any row");
    files::publish_with(table, |file| file.write_all(&bytes))?;
    Ok(folders)
}
