//! The journal of one candidate's replies: a line for each event, written as it happens.
//!
//! Each line carries a checksum. A last line that a kill cut short is dropped. Other damage is reported, and the
//! replies that it held are asked for again.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cache::claims;
use crate::record::evidence::Reply;
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::{events, files, text};

const FORMAT: u32 = 1;
/// The first line is this, and then the format's number.
const HEADER: &str = "fer-audit journal ";
/// The extension of the last finished journal that was retired.
const RETIRED_FINISHED: &str = "last";
const RETIRED_UNFINISHED: &str = "dropped";

/// One line of a journal.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A service is about to be called. The call counts against the budget whatever comes of it.
    Call,
    /// The reply to the image with this key.
    Reply(Digest, Reply),
    /// The first reply to a probe image.
    Probe(Digest, Reply),
    /// How far the replies to the probes have moved.
    Drift(f64),
    /// A version of the model, as a reply named it.
    Version(String),
    /// A command was started again.
    Restart,
    /// The replies so far no longer count.
    Forget,
    /// Every image has its reply, and every check has passed.
    Finished,
    /// An audit of these replies was signed.
    Signed,
}

/// What a journal's events add up to.
#[derive(Default)]
pub struct JournalState {
    /// The latest reply to each image, by its key.
    pub replies: HashMap<Digest, Reply>,
    /// The first reply to each probe image.
    pub probes: HashMap<Digest, Reply>,
    /// The most that the replies to the probes have moved.
    pub drift: Option<f64>,
    /// The model's versions, as its replies name them.
    pub versions: BTreeSet<String>,
    /// Every call to a service, with probes and retries.
    pub calls: usize,
    /// How often a command was started again.
    pub restarts: usize,
    /// When the replies came.
    pub reply_times: Option<TimeSpan>,
    /// Whether the run ended well, with no reply since.
    pub is_finished: bool,
    /// Whether an audit of these replies was signed.
    pub is_signed: bool,
}

/// The times of the first and the last reply.
#[derive(Clone, Copy)]
pub struct TimeSpan {
    pub(super) first: Timestamp,
    pub(super) last: Timestamp,
}

impl JournalState {
    fn apply(&mut self, time: Timestamp, event: Event) {
        match event {
            Event::Call => self.calls += 1,
            Event::Reply(image, reply) => {
                self.replies.insert(image, reply);
                let first = self.reply_times.map_or(time, |span| span.first);
                self.reply_times = Some(TimeSpan { first, last: time });
                self.is_finished = false;
            }
            Event::Probe(image, reply) => {
                self.probes.insert(image, reply);
            }
            Event::Drift(drift) => self.drift = Some(drift.max(self.drift.unwrap_or_default())),
            Event::Version(version) => {
                self.versions.insert(version);
            }
            Event::Restart => self.restarts += 1,
            Event::Forget => {
                *self = Self {
                    calls: self.calls,
                    restarts: self.restarts,
                    ..Self::default()
                }
            }
            Event::Finished => self.is_finished = true,
            Event::Signed => self.is_signed = true,
        }
    }
}

/// An open journal. Only one process at a time can hold it.
pub struct Journal {
    path: PathBuf,
    key: Digest,
    /// `None` after a failed write, which may have left half a line.
    file: Mutex<Option<File>>,
    state: Mutex<JournalState>,
    lock: File,
}

impl Journal {
    /// Opens the journal with this key in the cache, or starts it.
    pub fn open(cache: &Path, key: Digest) -> Result<Self> {
        let path = cache.join(claims::JOURNALS).join(key.to_string());
        let Some(lock) = files::try_lock(&path.with_extension("lock"))? else {
            let cause = "another process is asking this candidate; wait for it to end";
            return Err(Error::Incomplete(cause.into()));
        };
        Self::open_locked(path, key, lock)
    }

    fn open_locked(path: PathBuf, key: Digest, lock: File) -> Result<Self> {
        if !path.exists() {
            files::publish(&path, format!("{HEADER}{FORMAT}\n").as_bytes())?;
        }
        let opened = File::options().read(true).append(true).open(&path);
        let mut file = opened.in_file(&path)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).in_file(&path)?;
        let last_newline = bytes.iter().rposition(|&byte| byte == b'\n');
        bytes.truncate(last_newline.map_or(0, |index| index + 1));

        let text = String::from_utf8_lossy(&bytes);
        let mut lines = text.lines();
        check_header(&path, lines.next().unwrap_or_default())?;
        file.set_len(bytes.len() as u64)
            .map_err(|cause| Error::writing(&path, cause))?;
        let state = replay(&path, key, lines);
        Ok(Self {
            path,
            key,
            file: Mutex::new(Some(file)),
            state: Mutex::new(state),
            lock,
        })
    }

    /// What the events so far add up to. Drop it before calling [`Self::add`].
    pub fn state(&self) -> MutexGuard<'_, JournalState> {
        self.state.lock().expect("no holder panics")
    }

    /// Writes an event, and then applies it to the state.
    pub fn add(&self, event: Event) -> Result<()> {
        let mut slot = self.file.lock().expect("no holder panics");
        let time = Timestamp::now();
        let json = serde_json::to_string(&(time, &event)).expect("an event is plain data");
        let line = format!("{} {json}\n", checksum(self.key, &json));
        let Some(mut file) = slot.take() else {
            return Err(Error::writing(&self.path, "an earlier write failed"));
        };
        file.write_all(line.as_bytes())
            .map_err(|cause| Error::writing(&self.path, cause))?;
        *slot = Some(file);
        self.state().apply(time, event);
        Ok(())
    }

    /// Makes what is written outlast a power cut.
    pub fn sync(&self) -> Result<()> {
        File::open(&self.path)
            .and_then(|file| file.sync_data())
            .map_err(|cause| Error::writing(&self.path, cause))
    }

    /// Makes room for new replies. Those of a finished run stay within reach of `--rejudge`.
    pub fn retire(self) -> Result<()> {
        let extension = if self.state().is_finished {
            RETIRED_FINISHED
        } else {
            RETIRED_UNFINISHED
        };
        fs::rename(&self.path, self.path.with_extension(extension))
            .map_err(|cause| Error::writing(&self.path, cause))
    }

    /// The last finished journal that was retired, which is empty if there is none.
    pub fn retired(self) -> Result<Self> {
        let path = self.path.with_extension(RETIRED_FINISHED);
        Self::open_locked(path, self.key, self.lock)
    }
}

fn check_header(path: &Path, line: &str) -> Result<()> {
    let number = line.strip_prefix(HEADER);
    let Some(format) = number.and_then(|number| number.parse().ok()) else {
        let cause = "its first line is damaged; restore it, or delete it";
        return Err(Error::in_file(path, cause));
    };
    files::check_format(format, FORMAT).in_file(path)
}

/// Adds up the events of these lines, and warns of any line that is damaged.
fn replay<'a>(path: &Path, key: Digest, lines: impl Iterator<Item = &'a str>) -> JournalState {
    let mut state = JournalState::default();
    let mut damaged = 0;
    for line in lines {
        if let Some((time, event)) = parse_line(key, line) {
            state.apply(time, event);
        } else {
            damaged += 1;
            // It may have been a call, and the budget must not be overspent.
            state.calls += 1;
        }
    }
    if damaged > 0 {
        events::note(format_args!(
            "warning: {} has {}, whose replies do not count",
            path.display(),
            text::count(damaged, "damaged line")
        ));
    }
    state
}

/// An event and its time, or `None` for a damaged line.
fn parse_line(key: Digest, line: &str) -> Option<(Timestamp, Event)> {
    let (sum, json) = line.split_once(' ')?;
    if sum != checksum(key, json) {
        return None;
    }
    serde_json::from_str(json).ok()
}

fn checksum(key: Digest, json: &str) -> String {
    Digest::of_parts([&key.0[..], json.as_bytes()]).short()
}
