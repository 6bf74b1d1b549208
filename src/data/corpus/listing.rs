//! What a layout finds, before any image is opened.

use std::path::PathBuf;

use crate::record::emotion::Emotion;
use crate::record::manifest::{Facts, Ledger, Split};
use crate::util::error::Error;

#[derive(Clone, Debug)]
pub struct Item {
    pub path: String,
    pub label: Emotion,
    /// The corpus's own split, if it has one.
    pub split: Option<Split>,
    pub facts: Facts,
    /// The row of the listing's table.
    pub row: Option<usize>,
    /// The bytes of an image that is not a file of its own.
    pub inline: Option<Vec<u8>>,
}

impl Item {
    pub fn new(path: impl Into<String>, label: Emotion) -> Self {
        Self {
            path: path.into(),
            label,
            split: None,
            facts: Facts::default(),
            row: None,
            inline: None,
        }
    }

    pub fn of(mut self, person: &str) -> Self {
        self.facts.person = Some(person.to_owned());
        self
    }

    pub fn within(self, split: Split) -> Self {
        Self {
            split: Some(split),
            ..self
        }
    }
}

#[derive(Default)]
pub struct Listing {
    /// Which release of the corpus this is, in words.
    pub release: &'static str,
    pub items: Vec<Item>,
    /// The counts so far.
    pub ledger: Ledger,
    /// The file that items' rows refer to.
    pub table: Option<PathBuf>,
    pub warnings: Vec<String>,
}

impl Listing {
    pub fn new(release: &'static str, expected: Option<usize>) -> Self {
        Self {
            release,
            ledger: Ledger {
                expected,
                ..Ledger::default()
            },
            ..Self::default()
        }
    }

    /// Adds the image, or counts it if its class is not one of the seven.
    pub fn add(&mut self, class: Option<Emotion>, item: impl FnOnce(Emotion) -> Item) {
        match class {
            Some(label) => self.items.push(item(label)),
            None => self.ledger.other_class += 1,
        }
    }

    /// Counts images that the layout cannot place, and names them to the user.
    pub fn strays(&mut self, paths: &[impl std::fmt::Display], why: &str) {
        if !paths.is_empty() {
            self.ledger.stray += paths.len();
            self.warnings.push(format!(
                "{} left out, as {why}: {}",
                crate::util::text::count(paths.len(), "image"),
                crate::util::text::some(paths, 20)
            ));
        }
    }

    /// An error that names the item's file and, if it came from a table, its row.
    pub fn fault(
        &self,
        root: &std::path::Path,
        item: &Item,
        cause: impl std::fmt::Display,
    ) -> Error {
        match (&self.table, item.row) {
            (Some(table), Some(row)) => {
                Error::in_file(table, format!("row {row}: {}: {cause}", item.path))
            }
            _ => Error::in_file(&root.join(&item.path), cause),
        }
    }

    /// Sorts the items and leaves one for each path. A path listed with two labels is left out altogether.
    pub fn settle(&mut self, root: &std::path::Path) -> Result<(), Error> {
        let Ledger {
            other_class,
            stray,
            missing,
            ..
        } = self.ledger;
        self.ledger.found = self.items.len() + other_class + stray + missing;
        self.items
            .sort_by_cached_key(|item| (item.path.to_lowercase(), item.row));
        let (mut keep, mut conflicts) = (Vec::with_capacity(self.items.len()), Vec::new());
        for same in self
            .items
            .chunk_by(|first, second| first.path.to_lowercase() == second.path.to_lowercase())
        {
            let first = &same[0];
            if let Some(twin) = same.iter().find(|item| item.path != first.path) {
                return Err(self.fault(
                    root,
                    twin,
                    format!(
                        "differs from {} only in letter case, which some systems cannot hold; rename one",
                        first.path
                    ),
                ));
            }
            if let Some(other) = same
                .iter()
                .find(|item| item.split != first.split || item.facts.person != first.facts.person)
            {
                return Err(self.fault(
                    root,
                    other,
                    "is listed twice, with different splits or people; remove one row",
                ));
            }
            let agreed = same.iter().all(|item| item.label == first.label);
            if agreed {
                self.ledger.stray += same.len() - 1;
            } else {
                self.ledger.conflicting_labels += same.len();
                conflicts.push(first.path.clone());
            }
            // The least facts win, so that the order of the rows does not matter.
            let chosen = (0..same.len())
                .min_by_key(|&index| &same[index].facts)
                .filter(|_| agreed);
            keep.extend((0..same.len()).map(|index| Some(index) == chosen));
        }
        let mut keep = keep.into_iter();
        self.items.retain(|_| keep.next().unwrap_or_default());
        self.items
            .sort_by(|first, second| first.path.cmp(&second.path));
        if !conflicts.is_empty() {
            self.warnings.push(format!(
                "left out, as listed with different labels: {}",
                crate::util::text::some(&conflicts, 20)
            ));
        }
        Ok(())
    }
}
