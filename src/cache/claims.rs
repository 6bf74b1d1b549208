//! What unfinished work needs of the cache, and the freeing of all else.
//!
//! While an audit is unfinished, each record that it reads or writes is listed in its claim. A running process
//! also shares a lock on the whole cache, which `clean` must have alone.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use walkdir::WalkDir;

use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::files;

const FOLDER: &str = "unfinished";
const NEEDS: &str = "needs";
pub const LOCK: &str = "lock";
pub const PLAN: &str = "plan.json";
/// A reply may have cost money, and cannot be computed again.
pub const JOURNALS: &str = "journals";

pub struct Claim {
    pub folder: PathBuf,
    /// Each process has a file of its own, since appends from several machines to one file can be lost.
    list: Mutex<(File, HashSet<Digest>)>,
}

impl Claim {
    pub fn open(cache: &Path, work: Digest) -> Result<Self> {
        let folder = cache.join(FOLDER).join(work.short());
        let open = || {
            fs::create_dir_all(&folder)?;
            Ok::<_, std::io::Error>(
                tempfile::Builder::new()
                    .prefix(NEEDS)
                    .tempfile_in(&folder)?
                    .keep()?
                    .0,
            )
        };
        let file = open().map_err(|cause| Error::writing(&folder, cause))?;
        Ok(Self {
            folder,
            list: Mutex::new((file, HashSet::new())),
        })
    }

    pub fn add(&self, key: Digest) -> Result<()> {
        let (file, listed) = &mut *self.list.lock().expect("no holder panics");
        if listed.insert(key) {
            file.write_all(format!("{key}\n").as_bytes())
                .map_err(|cause| Error::writing(&self.folder, cause))?;
        }
        Ok(())
    }

    /// The work is done. If the claim cannot be removed, it only takes up room.
    pub fn release(&self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// The plan of each unfinished audit.
pub fn plans(cache: &Path) -> Vec<PathBuf> {
    let found = WalkDir::new(cache.join(FOLDER))
        .sort_by_file_name()
        .into_iter()
        .flatten();
    found
        .filter(|entry| entry.file_name() == PLAN)
        .map(walkdir::DirEntry::into_path)
        .collect()
}

#[derive(Default)]
pub struct Usage {
    pub bytes: u64,
    pub unneeded: u64,
}

/// The room that each of the cache's folders takes. With `abandon`, unfinished audits need nothing.
pub fn clean(cache: &Path, abandon: bool, dry_run: bool) -> Result<BTreeMap<String, Usage>> {
    let busy = || {
        Error::Incomplete(format!(
            "an audit is running in {}; wait for it to end",
            cache.display()
        ))
    };
    let _alone = (!dry_run)
        .then(|| files::try_lock(&cache.join(LOCK))?.ok_or_else(busy))
        .transpose()?;
    let entries = WalkDir::new(cache)
        .min_depth(2)
        .contents_first(true)
        .into_iter();
    let entries: Vec<_> = entries
        .collect::<std::result::Result<_, _>>()
        .in_file(cache)?;
    let mut needed = HashSet::new();
    for list in entries
        .iter()
        .filter(|entry| !abandon && entry.file_name().to_string_lossy().starts_with(NEEDS))
    {
        needed.extend(
            files::read_text(list.path(), u64::MAX)?
                .lines()
                .map(str::to_owned),
        );
    }
    let (mut usage, is_planned) = (
        BTreeMap::<_, Usage>::new(),
        !abandon && !plans(cache).is_empty(),
    );
    for entry in entries {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
        let kind = path
            .ancestors()
            .nth(entry.depth() - 1)
            .and_then(Path::file_name)
            .unwrap_or_default();
        let kind = kind.to_string_lossy().into_owned();
        let is_needed = !name.starts_with(files::DRAFT)
            && match kind.as_str() {
                JOURNALS => true,
                FOLDER => !abandon,
                "hub" | "tasks" => is_planned,
                _ => needed.contains(&*name),
            };
        if entry.file_type().is_dir() {
            // Only an empty folder goes.
            let _ = (!dry_run).then(|| fs::remove_dir(path));
            continue;
        }
        let (len, usage) = (
            entry.metadata().in_file(path)?.len(),
            usage.entry(kind).or_default(),
        );
        (usage.bytes, usage.unneeded) = (
            usage.bytes + len,
            usage.unneeded + if is_needed { 0 } else { len },
        );
        if !is_needed && !dry_run {
            fs::remove_file(path).map_err(|cause| Error::writing(path, cause))?;
        }
    }
    Ok(usage)
}
