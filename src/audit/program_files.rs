//! Tells which of a program's files are not as they were registered.
//!
//! The terms hold one digest of them all, since their names may be the vendor's secret. The list stays in `private/`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::setup::Setup;
use crate::data::private;
use crate::produce::outside::Outside;
use crate::record::terms::Terms;
use crate::util::digest::Digest;
use crate::util::error::Result;
use crate::util::{events, files, text};

/// The setting that covers a program's files.
const SETTING: &str = "files_and_env";
const FOLDER: &str = "programs";
const MAX_BYTES: u64 = 1 << 30;
const MAX_NAMED: usize = 10;

type List = BTreeMap<String, Digest>;

/// Keeps the list of the files that these terms cover, if the candidate is a program.
pub fn keep_list(setup: &Setup, terms: &Terms) -> Result<()> {
    let Some(list) = setup.candidate.outside().and_then(Outside::own_files) else {
        return Ok(());
    };
    let folder = private::folder(&setup.suite.folder())?;
    let path = list_path(&folder, &terms.candidate.settings[SETTING]);
    files::publish(&path, &files::pretty_json(list))
}

/// Says what has changed, if the candidate is a program whose files or variables are not those of the terms.
pub fn tell_changes(setup: &Setup, registered: &Terms) {
    let Some(outside) = setup.candidate.outside() else {
        return;
    };
    let setting = &registered.candidate.settings[SETTING];
    let is_changed = !setting.is_null() && *setting != outside.settings()[SETTING];
    let Some(now) = outside.own_files().filter(|_| is_changed) else {
        return;
    };
    let path = list_path(&setup.suite.folder().join(private::FOLDER), setting);
    let bytes = files::read(&path, MAX_BYTES).unwrap_or_default();
    let Ok(before) = serde_json::from_slice(&bytes) else {
        let names = latest_first(now, files::parent(&outside.path));
        return events::note(format_args!(
            "note: this workspace has no list of the program's files as they were registered; \
             they are now, the last modified first: {}",
            text::list_some(&names, MAX_NAMED)
        ));
    };
    let changes = changes(&before, now);
    if changes.is_empty() {
        return events::note("note: the program's files are as registered, but its `env` is not");
    }
    events::note(format_args!(
        "note: of the program's files, since the terms were registered: {}",
        text::list_some(&changes, MAX_NAMED)
    ));
}

fn list_path(private: &Path, setting: &Value) -> PathBuf {
    let name = format!("{}.json", Digest::of_value(setting));
    private.join(FOLDER).join(name)
}

fn changes(before: &List, now: &List) -> Vec<String> {
    let mut changes = Vec::new();
    for (name, digest) in now {
        match before.get(name) {
            None => changes.push(format!("{name} is new")),
            Some(earlier) if earlier != digest => changes.push(format!("{name} has changed")),
            Some(_) => {}
        }
    }
    let gone = before.keys().filter(|name| !now.contains_key(*name));
    changes.extend(gone.map(|name| format!("{name} is gone")));
    changes
}

fn latest_first(list: &List, folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = list.keys().cloned().collect();
    let modified = |name: &String| folder.join(name).metadata().ok()?.modified().ok();
    names.sort_by_cached_key(|name| Reverse(modified(name)));
    names
}
