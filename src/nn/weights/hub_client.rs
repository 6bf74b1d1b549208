//! Speaks to the Hugging Face hub as its own library does.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use ureq::Body;
use ureq::config::RedirectAuthHeaders;
use ureq::http::{Method, Request, Response};

use crate::util::http;
use crate::util::progress::Progress;

const QUESTION_TIMEOUT: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// No download takes longer than this.
pub(super) const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_REDIRECTS: u32 = 10;
const COMMIT_HEADER: &str = "x-repo-commit";
const COMMIT_DIGITS: usize = 40;
const CHUNK_BYTES: usize = 1 << 16;

/// Why the hub gave no answer.
#[derive(Debug, thiserror::Error)]
pub(super) enum HubError {
    #[error("HTTP {0}")]
    Status(u16),
    #[error("HF_HUB_OFFLINE is set")]
    Offline,
    #[error("the model changed while it was being downloaded")]
    Moved,
    #[error("it is larger than the limit of {} GiB", super::LIMIT >> 30)]
    TooLarge,
    #[error(transparent)]
    Transport(#[from] ureq::Error),
    /// The fault is this machine's, and not the hub's.
    #[error(transparent)]
    Writing(io::Error),
}

impl HubError {
    /// Whether the hub itself says that there is no such file for this user.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Status(401 | 403 | 404))
    }
}

/// Whether a revision is the full name of a commit, and so cannot move.
pub(super) fn is_commit(revision: &str) -> bool {
    revision.len() == COMMIT_DIGITS && revision.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// The commit that a revision is at now, if the server says.
pub(super) fn commit_of(
    name: &str,
    revision: &str,
    file: &str,
) -> Result<Option<String>, HubError> {
    let mut address = address(name, revision, file);
    for _ in 0..MAX_REDIRECTS {
        // The hub names the commit as it redirects to its storage, which does not. So no redirect is followed unseen.
        let response = match send(Method::HEAD, &address, 0, QUESTION_TIMEOUT) {
            Err(HubError::Status(405 | 501)) => send(Method::GET, &address, 0, QUESTION_TIMEOUT)?,
            response => response?,
        };
        if let Some(commit) = named_commit(&response) {
            return Ok(Some(commit.to_owned()));
        }
        // A renamed model redirects within the hub.
        let endpoint = endpoint();
        address = match header(&response, "location") {
            Some(path) if path.starts_with('/') => format!("{}{path}", origin(&endpoint)),
            Some(whole) if origin(whole) == origin(&endpoint) => whole.to_owned(),
            _ => break,
        };
    }
    Ok(None)
}

/// Writes out a file as it is at a commit. Some mirrors serve only branches, and then the revision must still be at
/// that commit. After an error, what was written must be thrown away.
pub(super) fn download(
    name: &str,
    revision: &str,
    commit: Option<&str>,
    file: &str,
    writer: &mut impl Write,
) -> Result<(), HubError> {
    let mut get = |version: &str| {
        let address = address(name, version, file);
        let response = send(Method::GET, &address, MAX_REDIRECTS, DOWNLOAD_TIMEOUT)?;
        copy(response.into_body(), file, writer)
    };
    let Some(commit) = commit else {
        return get(revision);
    };
    match get(commit) {
        Err(cause) if cause.is_refusal() && commit != revision => {}
        result => return result,
    }
    get(revision)?;
    if commit_of(name, revision, file)?.as_deref() != Some(commit) {
        return Err(HubError::Moved);
    }
    Ok(())
}

/// Passes a body on as it arrives. One that ends before its stated length is an error.
fn copy(body: Body, file: &str, writer: &mut impl Write) -> Result<(), HubError> {
    let length = body.content_length();
    if length.is_some_and(|length| length > super::LIMIT) {
        return Err(HubError::TooLarge);
    }
    let progress = length.map(|length| Progress::new(format!("downloading {file}"), length as f64));
    let mut reader = body.into_reader();
    let mut chunk = vec![0; CHUNK_BYTES];
    let mut total = 0;
    loop {
        let count = match reader.read(&mut chunk) {
            Ok(0) => return Ok(()),
            Ok(count) => count,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            Err(cause) => return Err(HubError::Transport(cause.into())),
        };
        total += count as u64;
        if total > super::LIMIT {
            return Err(HubError::TooLarge);
        }
        writer
            .write_all(&chunk[..count])
            .map_err(HubError::Writing)?;
        if let Some(progress) = &progress {
            progress.reach(total as f64);
        }
    }
}

fn send(
    method: Method,
    address: &str,
    max_redirects: u32,
    timeout: Duration,
) -> Result<Response<Body>, HubError> {
    let is_true =
        |value: String| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str());
    if variable("HF_HUB_OFFLINE").is_some_and(is_true) {
        return Err(HubError::Offline);
    }
    let agent = http::client()
        .max_redirects(max_redirects)
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_global(Some(timeout))
        .build()
        .new_agent();
    let mut request = Request::builder().method(method).uri(address);
    if let Some(token) = token() {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    match agent.run(request.body(()).map_err(ureq::Error::from)?) {
        Err(ureq::Error::StatusCode(status)) => Err(HubError::Status(status)),
        response => Ok(response?),
    }
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn named_commit(response: &Response<Body>) -> Option<&str> {
    header(response, COMMIT_HEADER).filter(|commit| is_commit(commit))
}

fn address(name: &str, revision: &str, file: &str) -> String {
    let revision = revision.replace('/', "%2F");
    format!("{}/{name}/resolve/{revision}/{file}", endpoint())
}

fn endpoint() -> String {
    let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
    endpoint.trim_end_matches('/').to_owned()
}

/// An address up to its path.
fn origin(address: &str) -> &str {
    let path = address.match_indices('/').nth(2);
    path.map_or(address, |(start, _)| &address[..start])
}

/// `HF_TOKEN`, or else the token that `hf auth login` stored.
fn token() -> Option<String> {
    variable("HF_TOKEN").or_else(|| {
        let path = match variable("HF_TOKEN_PATH") {
            Some(path) => PathBuf::from(path),
            None => library_home()?.join("token"),
        };
        not_blank(&fs::read_to_string(path).ok()?)
    })
}

fn library_home() -> Option<PathBuf> {
    if let Some(home) = variable("HF_HOME") {
        return Some(home.into());
    }
    let cache = match variable("XDG_CACHE_HOME") {
        Some(cache) => PathBuf::from(cache),
        None => dirs::home_dir()?.join(".cache"),
    };
    Some(cache.join("huggingface"))
}

/// CI sets a variable to nothing for a secret that is missing, so that counts as not set.
fn variable(name: &str) -> Option<String> {
    not_blank(&env::var(name).ok()?)
}

fn not_blank(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
