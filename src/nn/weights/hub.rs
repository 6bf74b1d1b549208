//! Files from the Hugging Face hub, kept in the user's cache folder.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::util::error::{Error, InFile, Result};
use crate::util::events;
use crate::util::{files, http};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(3600);

/// Where the files of an `hf:` model come from.
#[derive(Clone, Default)]
pub enum Hub {
    /// Downloads each file once, into the cache folder.
    #[default]
    Online,
    /// Also copies each file into this folder, for workers that share no home folder and have no network.
    Mirrored(PathBuf),
    /// Reads only those copies.
    Offline(PathBuf),
}

impl Hub {
    /// The local copy of one of a model's files. `model` is `OWNER/NAME`, with `@REVISION` to pin one.
    pub fn fetch(&self, model: &str, file: &str) -> Result<PathBuf> {
        let (name, revision) = model.split_once('@').unwrap_or((model, "main"));

        if !(name.split('/').all(is_plain) && is_plain(revision)) {
            return Err(Error::Input(format!(
                "`hf:{model}` is not a model's name; write it as `hf:OWNER/NAME`"
            )));
        }
        let relative = Path::new(name).join(revision).join(file);
        if let Self::Offline(mirror) = self {
            return Ok(mirror.join(relative));
        }
        let cache = dirs::cache_dir().ok_or_else(|| {
            Error::Input("there is no cache folder for downloads; set HOME".into())
        })?;
        let path = cache.join("fer-audit/hub").join(&relative);
        if !path.is_file() {
            events::note(format_args!(
                "downloading {file} of {name} to {}",
                path.display()
            ));
            let bytes = download(&format!("{name}/resolve/{revision}/{file}"))
                .map_err(|cause| download_error(&cause, model, file))?;
            files::publish(&path, &bytes)?;
        }
        if let Self::Mirrored(mirror) = self {
            let bytes = files::read(&path, super::LIMIT).in_file(&path)?;
            files::publish(&mirror.join(relative), &bytes)?;
        }
        Ok(path)
    }
}

/// Whether a part of a name is safe in both a path and an address.
fn is_plain(part: &str) -> bool {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    part.starts_with(|first: char| first.is_ascii_alphanumeric()) && part.chars().all(is_allowed)
}

/// A refusal is the user's to mend. Any other failure may pass.
fn download_error(cause: &ureq::Error, model: &str, file: &str) -> Error {
    match cause {
        ureq::Error::StatusCode(401 | 403 | 404) => Error::Input(format!(
            "the hub has no {file} for `hf:{model}` ({cause}); check the name, or set HF_TOKEN for a gated model"
        )),
        _ => Error::Incomplete(format!("cannot download {file} of `hf:{model}`: {cause}")),
    }
}

fn download(address: &str) -> std::result::Result<Vec<u8>, ureq::Error> {
    let endpoint = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    let agent = http::client()
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_global(Some(DOWNLOAD_TIMEOUT))
        .build()
        .new_agent();
    let mut request = agent.get(format!("{}/{address}", endpoint.trim_end_matches('/')));
    if let Ok(token) = std::env::var("HF_TOKEN") {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    request
        .call()?
        .body_mut()
        .with_config()
        .limit(super::LIMIT)
        .read_to_vec()
}
