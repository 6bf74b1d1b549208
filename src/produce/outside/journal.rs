//! The journal of one candidate's replies: a line for each event, written as it happens.
//!
//! Each line carries a checksum. A last line that a kill cut short is dropped; other damage is named, and
//! what it held is asked again.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cache::claims;
use crate::record::evidence::Reply;
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::events;
use crate::util::{files, text};

const FORMAT: u32 = 1;
const HEAD: &str = "fer-audit journal ";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// About to call a vendor. It counts against the budget whatever comes of it.
    Call,
    Reply(Digest, Reply),
    /// The first reply to a probe image.
    Probe(Digest, Reply),
    /// How far the replies to the probes have moved.
    Drift(f64),
    Version(String),
    Restart,
    /// The replies so far no longer count.
    Forget,
    Finished,
    Signed,
}

#[derive(Default)]
pub struct State {
    pub replies: HashMap<Digest, Reply>,
    pub probes: HashMap<Digest, Reply>,
    pub drift: Option<f64>,
    pub versions: BTreeSet<String>,
    pub calls: usize,
    pub restarts: usize,
    /// The times of the first and the last reply.
    pub asked: Option<[Timestamp; 2]>,
    pub is_finished: bool,
    pub is_signed: bool,
}

impl State {
    fn apply(&mut self, time: Timestamp, event: Event) {
        match event {
            Event::Call => self.calls += 1,
            Event::Reply(image, reply) => {
                self.replies.insert(image, reply);
                self.asked = Some([self.asked.map_or(time, |[first, _]| first), time]);
                self.is_finished = false;
            }
            Event::Probe(image, reply) => drop(self.probes.insert(image, reply)),
            Event::Drift(drift) => self.drift = Some(drift.max(self.drift.unwrap_or_default())),
            Event::Version(version) => drop(self.versions.insert(version)),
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

pub struct Journal {
    path: PathBuf,
    key: Digest,
    /// `None` after a failed write, which may have left half a line.
    file: Mutex<Option<File>>,
    state: Mutex<State>,
    lock: File,
}

impl Journal {
    pub fn open(cache: &Path, key: Digest) -> Result<Self> {
        let path = cache.join(claims::JOURNALS).join(key.to_string());
        let lock = files::try_lock(&path.with_extension("lock"))?.ok_or_else(|| {
            Error::Incomplete("another process is asking this candidate; wait for it to end".into())
        })?;
        Self::at(path, key, lock)
    }

    fn at(path: PathBuf, key: Digest, lock: File) -> Result<Self> {
        if !path.exists() {
            files::publish(&path, format!("{HEAD}{FORMAT}\n").as_bytes())?;
        }
        let (mut file, mut bytes) = (
            File::options()
                .read(true)
                .append(true)
                .open(&path)
                .in_file(&path)?,
            Vec::new(),
        );
        file.read_to_end(&mut bytes).in_file(&path)?;
        bytes.truncate(
            bytes
                .iter()
                .rposition(|&byte| byte == b'\n')
                .map_or(0, |last| last + 1),
        );
        let text = String::from_utf8_lossy(&bytes);
        let mut lines = text.lines();
        let format = lines
            .next()
            .and_then(|head| head.strip_prefix(HEAD)?.parse().ok());
        let format = format.ok_or_else(|| {
            Error::in_file(&path, "its first line is damaged; restore it, or delete it")
        })?;
        files::check_format(format, FORMAT).in_file(&path)?;
        file.set_len(bytes.len() as u64)
            .map_err(|cause| Error::writing(&path, cause))?;

        let (mut state, mut damaged) = (State::default(), 0);
        for line in lines {
            let whole = line
                .split_once(' ')
                .filter(|(sum, json)| *sum == checksum(key, json));
            match whole.and_then(|(_, json)| serde_json::from_str(json).ok()) {
                Some((time, event)) => state.apply(time, event),
                // It may have been a call.
                None => (damaged, state.calls) = (damaged + 1, state.calls + 1),
            }
        }
        if damaged > 0 {
            let lines = text::count(damaged, "damaged line");
            events::note(format_args!(
                "warning: {} has {lines}, whose replies do not count",
                path.display()
            ));
        }
        Ok(Self {
            path,
            key,
            file: Mutex::new(Some(file)),
            state: Mutex::new(state),
            lock,
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    pub fn add(&self, event: Event) -> Result<()> {
        let (mut file, time) = (
            self.file.lock().expect("no holder panics"),
            Timestamp::now(),
        );
        let json = serde_json::to_string(&(time, &event)).expect("an event is plain data");
        let line = format!("{} {json}\n", checksum(self.key, &json));
        let mut open = file
            .take()
            .ok_or_else(|| Error::writing(&self.path, "an earlier write failed"))?;
        open.write_all(line.as_bytes())
            .map_err(|cause| Error::writing(&self.path, cause))?;
        *file = Some(open);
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
        let aside = self.path.with_extension(if self.state().is_finished {
            "last"
        } else {
            "dropped"
        });
        fs::rename(&self.path, aside).map_err(|cause: io::Error| Error::writing(&self.path, cause))
    }

    /// The last finished journal that was retired, which is empty if there is none.
    pub fn retired(self) -> Result<Self> {
        Self::at(self.path.with_extension("last"), self.key, self.lock)
    }
}

fn checksum(key: Digest, json: &str) -> String {
    Digest::of_parts([&key.0[..], json.as_bytes()]).short()
}
