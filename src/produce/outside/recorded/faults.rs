//! All that is wrong with a file of recorded replies, in one message of bounded length.

use std::fmt::Display;
use std::path::Path;

use crate::util::error::{Error, Result};
use crate::util::text;

/// How many different faults a message lists.
const MAX_LISTED: usize = 12;
/// How many of the rows or images with one fault it names.
const MAX_NAMED: usize = 5;
/// A cell can be of any length, and a fault may quote one.
const MAX_FAULT_CHARS: usize = 240;

/// The faults of one file.
#[derive(Default)]
pub struct Faults {
    /// Each with its row's line.
    in_rows: Vec<(usize, String)>,
    /// The test images that have no row.
    pub missing: Vec<String>,
}

impl Faults {
    /// Notes a fault of the row on this line.
    pub fn add(&mut self, line: usize, fault: impl Display) {
        let fault = fault.to_string().replace('\n', " ");
        self.in_rows
            .push((line, fault.chars().take(MAX_FAULT_CHARS).collect()));
    }

    /// Fails with all of them, if there are any. Rows with the same fault are named together.
    pub fn check(mut self, file: &Path) -> Result<()> {
        self.in_rows.sort();
        self.in_rows.dedup();
        let mut groups: Vec<(&str, Vec<usize>)> = Vec::new();
        let mut unlisted = 0;
        for (line, fault) in &self.in_rows {
            if let Some((_, lines)) = groups.iter_mut().find(|(listed, _)| listed == fault) {
                lines.push(*line);
            } else if groups.len() < MAX_LISTED {
                groups.push((fault, vec![*line]));
            } else {
                unlisted += 1;
            }
        }
        let mut faults = Vec::new();
        for (fault, lines) in groups {
            let noun = if lines.len() == 1 { "row" } else { "rows" };
            faults.push(format!(
                "{noun} {}: {fault}",
                text::list_some(&lines, MAX_NAMED)
            ));
        }
        if unlisted > 0 {
            faults.push(format!("and {}", text::count(unlisted, "more fault")));
        }
        // These come last, since a faulty row may be why an image has none.
        faults.extend(self.describe_missing());
        match &faults[..] {
            [] => Ok(()),
            [only] => Err(Error::in_file(file, only)),
            _ => {
                let cause = format!("it has these faults:\n  {}", faults.join("\n  "));
                Err(Error::in_file(file, cause))
            }
        }
    }

    fn describe_missing(&self) -> Option<String> {
        if self.missing.is_empty() {
            return None;
        }
        let count = text::count(self.missing.len(), "test image");
        let some = text::list_some(&self.missing, MAX_NAMED);
        let remedy = "give each a row, with the `status` no_face or refused if it got no answer";
        Some(format!("it has no row for {count} ({some}); {remedy}"))
    }
}
