//! A list of tasks as one short word, such as `0-5,9`.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// The indices of some of a plan's tasks, in order.
#[derive(Clone)]
pub struct Indices(Vec<RangeInclusive<usize>>);

/// Text that is no list of [`Indices`].
#[derive(Debug, thiserror::Error)]
#[error("write numbers and rising ranges, such as 0-5,9")]
pub struct InvalidIndices;

impl Indices {
    /// Joins each run of consecutive indices into a range.
    pub fn new(indices: &[usize]) -> Self {
        let runs = indices.chunk_by(|one, next| one + 1 == *next);
        Self(runs.map(|run| run[0]..=run[run.len() - 1]).collect())
    }

    /// The index at this place in the list, counted from 0.
    pub fn get(&self, mut place: usize) -> Option<usize> {
        for range in &self.0 {
            let last_place = range.end() - range.start();
            if place <= last_place {
                return Some(range.start() + place);
            }
            place -= last_place + 1;
        }
        None
    }
}

impl fmt::Display for Indices {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (place, range) in self.0.iter().enumerate() {
            let separator = if place == 0 { "" } else { "," };
            write!(formatter, "{separator}{}", range.start())?;
            if range.end() > range.start() {
                write!(formatter, "-{}", range.end())?;
            }
        }
        Ok(())
    }
}

impl FromStr for Indices {
    type Err = InvalidIndices;

    fn from_str(text: &str) -> Result<Self, InvalidIndices> {
        let mut ranges = Vec::new();
        for part in text.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (first.parse(), last.parse()) {
                (Ok(first), Ok(last)) if first <= last => ranges.push(first..=last),
                _ => return Err(InvalidIndices),
            }
        }
        Ok(Self(ranges))
    }
}
