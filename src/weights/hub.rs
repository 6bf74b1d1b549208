//! Files from the Hugging Face hub, kept in the user's cache folder.

use std::path::PathBuf;
use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};

use crate::error::{Error, Result};
use crate::{files, text};

/// The local copy of one of a model's files. `model` is `OWNER/NAME`, with `@REVISION` to pin one.
pub fn fetch(model: &str, file: &str) -> Result<PathBuf> {
    let (name, revision) = model.split_once('@').unwrap_or((model, "main"));
    let is_plain = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|character| character.is_ascii_alphanumeric() || "._-".contains(character))
    };
    if !(name.split('/').all(is_plain) && is_plain(revision)) {
        return Err(Error::Input(format!("`hf:{model}` is not a model's name; write it as `hf:OWNER/NAME`")));
    }
    let cache =
        dirs::cache_dir().ok_or_else(|| Error::Input("there is no cache folder for downloads; set HOME".into()))?;
    let path = cache.join("fer-audit/hub").join(name).join(revision).join(file);
    if path.is_file() {
        return Ok(path);
    }

    let endpoint = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    text::note(format_args!("downloading {file} of {name} to {}", path.display()));
    let agent = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_global(Some(Duration::from_secs(3600)))
        .build()
        .new_agent();
    let mut request = agent.get(format!("{}/{name}/resolve/{revision}/{file}", endpoint.trim_end_matches('/')));
    if let Ok(token) = std::env::var("HF_TOKEN") {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let download =
        request.call().and_then(|mut reply| reply.body_mut().with_config().limit(super::LIMIT).read_to_vec());
    let bytes = download.map_err(|cause| match cause {
        ureq::Error::StatusCode(401 | 403 | 404) => Error::Input(format!(
            "the hub has no {file} for `hf:{model}` ({cause}); check the name, or set HF_TOKEN for a gated model"
        )),
        _ => Error::Incomplete(format!("cannot download {file} of `hf:{model}`: {cause}")),
    })?;
    files::publish(&path, &bytes)?;
    Ok(path)
}
