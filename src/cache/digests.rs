//! Remembers what was learned by reading files, such as their digests, so that an unchanged file is not read again.
//!
//! As git does, it takes a file for unchanged if its size, its inode and both its times are. The time of the last
//! change of status cannot be set by hand, so a tool that restores the other does not deceive it. A file that
//! changed just before it was read could change again within the same tick of the clock, and is not remembered.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::store;
use crate::util::digest::Digest;
use crate::util::files;

/// The cache's folder of these lists.
const FOLDER: &str = "digests";
const MAX_BYTES: u64 = 1 << 30;
/// Well over the tick of the clock by which a kernel dates files.
const TICK: Duration = Duration::from_millis(50);
/// The tick of a file system that keeps only whole seconds, or as FAT does, only even ones.
const COARSE_TICK: Duration = Duration::from_secs(2);
/// Reading less than this is quicker than storing a list.
const MIN_BYTES_TO_STORE: u64 = 1 << 20;
/// Opening a file takes about as long as reading this much of it.
const BYTES_PER_OPENING: u64 = 16 << 10;
const NANOSECONDS: i128 = 1_000_000_000;

/// What shows that a file has changed. Times are in nanoseconds since 1970.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Stamp {
    len: u64,
    inode: u64,
    modified: i128,
    changed: i128,
}

impl Stamp {
    #[cfg(unix)]
    fn of(metadata: &Metadata) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;
        let time = |seconds: i64, part: i64| i128::from(seconds) * NANOSECONDS + i128::from(part);
        Some(Self {
            len: metadata.len(),
            inode: metadata.ino(),
            modified: time(metadata.mtime(), metadata.mtime_nsec()),
            changed: time(metadata.ctime(), metadata.ctime_nsec()),
        })
    }

    /// Elsewhere every time of a file can be set, so none is trusted.
    #[cfg(not(unix))]
    fn of(_metadata: &Metadata) -> Option<Self> {
        None
    }

    /// Whether any change after `time` would give the file another stamp.
    fn is_settled(&self, time: SystemTime) -> bool {
        let is_coarse = self.changed % NANOSECONDS == 0;
        let tick = if is_coarse { COARSE_TICK } else { TICK };
        let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH);
        self.changed
            < since_1970
                .unwrap_or_default()
                .saturating_sub(tick)
                .as_nanos() as i128
    }
}

/// A value for each of some files.
pub struct DigestCache<Value> {
    /// Where the list is stored, if anywhere.
    path: Option<PathBuf>,
    /// By the file's path.
    known: HashMap<String, (Stamp, Value)>,
    /// What it would cost to learn again what is not stored yet.
    unsaved_bytes: u64,
}

impl<Value: Clone + Serialize + DeserializeOwned> DigestCache<Value> {
    /// A list that is stored nowhere.
    pub fn in_memory() -> Self {
        Self {
            path: None,
            known: HashMap::new(),
            unsaved_bytes: 0,
        }
    }

    /// The list in a workspace's cache under `key`, which must cover how the values are made. One that is missing or
    /// damaged is empty.
    pub fn open(workspace: &Path, key: Digest) -> Self {
        let path = workspace
            .join(store::FOLDER)
            .join(FOLDER)
            .join(key.to_string());
        let bytes = files::read(&path, MAX_BYTES).unwrap_or_default();
        let known = bytes
            .split_first_chunk()
            .filter(|(checksum, json)| Digest::of(json).0 == **checksum)
            .and_then(|(_, json)| serde_json::from_slice(json).ok());
        Self {
            path: Some(path),
            known: known.unwrap_or_default(),
            unsaved_bytes: 0,
        }
    }

    /// The value of a file. `read` is called unless the file is as it was.
    pub fn get(
        &mut self,
        file: &Path,
        read: impl FnOnce(&Path) -> io::Result<Value>,
    ) -> io::Result<Value> {
        let started = SystemTime::now();
        let Some((name, stamp)) = file.to_str().zip(Stamp::of(&fs::metadata(file)?)) else {
            return read(file);
        };
        if let Some((known, value)) = self.known.get(name)
            && *known == stamp
        {
            return Ok(value.clone());
        }
        let value = read(file)?;
        // If the file changed while it was read, this stamp will never match again.
        if stamp.is_settled(started) {
            self.known.insert(name.to_owned(), (stamp, value.clone()));
            self.unsaved_bytes += stamp.len + BYTES_PER_OPENING;
        }
        Ok(value)
    }

    /// Stores the list, if that is worth it. A failure only costs time later.
    pub fn save(&mut self) {
        let Some(path) = &self.path else {
            return;
        };
        if self.unsaved_bytes < MIN_BYTES_TO_STORE {
            return;
        }
        self.unsaved_bytes = 0;
        self.known.retain(|name, _| Path::new(name).exists());
        let json = serde_json::to_vec(&self.known).expect("values are plain data");
        if files::secret_folder(files::parent(files::parent(path))).is_ok() {
            let _ = files::publish(path, &[&Digest::of(&json).0[..], &json].concat());
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_again_unless_it_had_settled_and_is_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("weights");
        // Gives the file's first byte, and whether it was read. Each call is as another run's.
        let look = || {
            let mut cache = DigestCache::open(folder.path(), Digest([0; 32]));
            let mut was_read = false;
            let first = cache.get(&file, |path| {
                was_read = true;
                Ok(fs::read(path)?[0])
            });
            cache.save();
            (first.unwrap(), was_read)
        };
        fs::write(&file, vec![1; 1 << 20]).unwrap();
        let stamp = Stamp::of(&fs::metadata(&file).unwrap()).unwrap();
        let changed = SystemTime::UNIX_EPOCH + Duration::from_nanos(stamp.changed as u64);
        assert!(!stamp.is_settled(changed + Duration::from_millis(10)));
        while !stamp.is_settled(SystemTime::now()) {
            std::thread::sleep(TICK);
        }
        assert_eq!(look(), (1, true));
        assert_eq!(look(), (1, false));

        let modified = fs::metadata(&file).unwrap().modified().unwrap();
        fs::write(&file, vec![2; 1 << 20]).unwrap();
        fs::File::open(&file)
            .unwrap()
            .set_modified(modified)
            .unwrap();
        assert_eq!(look(), (2, true));
    }
}
