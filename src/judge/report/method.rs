//! The released ways of judging evidence.

use serde::{Deserialize, Serialize};

/// A way of judging evidence. A report names its method by number, and `verify` recomputes it by that same method.
///
/// A released method never changes, or the audits that it judged would stop verifying. Whatever would change a figure
/// or a verdict is a new variant. Each `match` on a method then says what the new one does, and leaves the earlier
/// arms as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
pub enum Method {
    /// The method of release 0.2.0. No earlier one was released.
    V2,
    /// It tells decisive corpora from advisory ones, and counts each piece of evidence once.
    V3,
}

/// A report names a method that this release does not have.
#[derive(Debug, thiserror::Error)]
#[error("it was judged by method {0}, which this release does not know")]
pub struct UnknownMethod(u32);

impl Method {
    /// The method by which new audits are judged.
    pub const CURRENT: Self = Self::V3;

    /// The one format of evidence that it judges.
    pub fn evidence_format(self) -> u32 {
        match self {
            Self::V2 => 2,
            Self::V3 => 3,
        }
    }
}

impl From<Method> for u32 {
    fn from(method: Method) -> Self {
        match method {
            Method::V2 => 2,
            Method::V3 => 3,
        }
    }
}

impl TryFrom<u32> for Method {
    type Error = UnknownMethod;

    fn try_from(number: u32) -> Result<Self, UnknownMethod> {
        match number {
            2 => Ok(Self::V2),
            3 => Ok(Self::V3),
            _ => Err(UnknownMethod(number)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::evidence;

    #[test]
    fn a_method_is_stored_as_its_number() {
        assert_eq!(serde_json::to_string(&Method::V2).unwrap(), "2");
        for (number, method) in [
            ("0", None),
            ("1", None),
            ("2", Some(Method::V2)),
            ("3", Some(Method::V3)),
            ("4", None),
        ] {
            assert_eq!(serde_json::from_str(number).ok(), method);
        }
    }

    #[test]
    fn the_current_method_judges_the_evidence_that_is_written_now() {
        assert_eq!(Method::CURRENT.evidence_format(), evidence::FORMAT);
    }
}
