//! A manifest: every image of a corpus with its digests, label and split. One JSON object a line.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::record::emotion::Emotion;
use crate::util::digest::Digest;
use crate::util::files;

const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    Train,
    Validation,
    Test,
}

impl Split {
    pub fn parse(text: &str) -> Option<Self> {
        match text.trim().to_lowercase().as_str() {
            "train" | "training" => Some(Self::Train),
            "validation" | "val" | "valid" | "dev" | "publictest" => Some(Self::Validation),
            "test" | "testing" | "privatetest" => Some(Self::Test),
            _ => None,
        }
    }
}

impl fmt::Display for Split {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(["train", "validation", "test"][*self as usize])
    }
}

/// What a corpus says of an image besides its label.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Facts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub video: Option<String>,
    /// The labelled face: left, top, right, bottom.
    #[serde(rename = "box", skip_serializing_if = "Option::is_none")]
    pub face: Option<[i32; 4]>,
    /// Names and values, in order of name. A list is a tenth of the size of a map.
    #[serde(skip_serializing_if = "Vec::is_empty", with = "as_map")]
    pub attributes: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// From the corpus's root, with `/`. A row of a file or a frame of a video follows `#`.
    pub path: String,
    pub sha256: Digest,
    /// The digest of the decoded picture.
    pub pixels: Digest,
    pub label: Emotion,
    pub split: Split,
    #[serde(default, skip_serializing_if = "is_default")]
    pub facts: Facts,
}

impl Entry {
    /// All that its prepared face depends on: the image's bytes, and the box if there is one.
    pub fn content(&self) -> Vec<u8> {
        self.sha256
            .0
            .into_iter()
            .chain(
                self.facts
                    .face
                    .unwrap_or_default()
                    .into_iter()
                    .flat_map(i32::to_le_bytes),
            )
            .collect()
    }
}

fn is_default(facts: &Facts) -> bool {
    *facts == Facts::default()
}

/// What became of every image that was found: `found` is the entries plus all that is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    /// The images of the seven classes that this release of the corpus should have, where that is known.
    pub expected: Option<usize>,
    pub found: usize,
    pub other_class: usize,
    /// Named unlike the rest, or listed a second time.
    pub stray: usize,
    pub conflicting_labels: usize,
    /// Listed by a corpus whose downloads are known to have gaps.
    pub missing: usize,
    pub unreadable: usize,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    pub ledger: Ledger,
    pub unreadable: Vec<String>,
    /// In order of path.
    pub entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    format: u32,
    ledger: Ledger,
    unreadable: Vec<String>,
}

impl Manifest {
    /// With a salt, it tells nothing to someone who can guess the images and tries each label.
    pub fn digest(bytes: &[u8], salt: Option<&Digest>) -> Digest {
        Digest::of_parts(salt.map(|salt| &salt.0[..]).into_iter().chain([bytes]))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let header = Header {
            format: FORMAT,
            ledger: self.ledger.clone(),
            unreadable: self.unreadable.clone(),
        };
        let mut bytes = serde_json::to_vec(&header).expect("a header is plain data");
        for entry in &self.entries {
            bytes.push(b'\n');
            serde_json::to_writer(&mut bytes, entry).expect("an entry is plain data");
        }
        bytes.push(b'\n');
        bytes
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        use rayon::prelude::*;
        let lines: Vec<_> = str::from_utf8(bytes)
            .map_err(|cause| cause.to_string())?
            .lines()
            .collect();
        let header: Header =
            files::versioned_json(lines.first().unwrap_or(&"").as_bytes(), FORMAT)?;
        let parse = |(index, line): (usize, &&str)| {
            serde_json::from_str(line).map_err(|cause| format!("line {}: {cause}", index + 1))
        };
        let entries = lines
            .par_iter()
            .enumerate()
            .skip(1)
            .map(parse)
            .collect::<Result<_, _>>()?;
        Ok(Self {
            ledger: header.ledger,
            unreadable: header.unreadable,
            entries,
        })
    }

    pub fn find(&self, path: &str) -> Option<&Entry> {
        self.entries
            .binary_search_by(|entry| entry.path.as_str().cmp(path))
            .ok()
            .map(|index| &self.entries[index])
    }

    pub fn tests(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.entries
            .iter()
            .filter(|entry| entry.split == Split::Test)
    }

    /// Each way in which `self` differs from the `locked` manifest, as a line for the user.
    pub fn changes_from(&self, locked: &Self) -> Vec<String> {
        let gone = locked
            .entries
            .iter()
            .filter(|entry| self.find(&entry.path).is_none());
        let mut changes: Vec<_> = gone
            .map(|entry| format!("{} is gone or unreadable", entry.path))
            .collect();
        let mut moved = Vec::new();
        for entry in &self.entries {
            match locked.find(&entry.path) {
                None => changes.push(format!("{} is new", entry.path)),
                Some(old) if old.sha256 != entry.sha256 => {
                    changes.push(format!("{} has other bytes", entry.path))
                }
                Some(old) if old.label != entry.label => changes.push(format!(
                    "{} was {} and is {}",
                    entry.path, old.label, entry.label
                )),
                Some(old) if old.facts != entry.facts => changes.push(format!(
                    "{} has another person, box or attribute",
                    entry.path
                )),
                Some(old) if old != entry => {
                    moved.push(format!("{} is in another split", entry.path))
                }
                Some(_) => {}
            }
        }
        // One new image moves others, which would bury the cause.
        if changes.is_empty() {
            changes = moved;
        }
        let newly_unreadable = self
            .unreadable
            .iter()
            .filter(|path| !locked.unreadable.contains(path) && locked.find(path).is_none());
        changes.extend(newly_unreadable.map(|path| format!("{path} is new and unreadable")));
        if changes.is_empty() && self != locked {
            changes.push("the images that are left out differ".into());
        }
        changes
    }
}

mod as_map {
    use super::{BTreeMap, Deserialize};

    pub fn serialize<S: serde::Serializer>(
        pairs: &[(String, String)],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<(String, String)>, D::Error> {
        Ok(BTreeMap::deserialize(deserializer)?.into_iter().collect())
    }
}
