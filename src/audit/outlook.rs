//! Says, before any answer, which corpora can decide a verdict.

use crate::judge::policy::Policy;
use crate::record::evidence::Evidence;

pub(super) fn lines(_: &Evidence, _: &Policy) -> Vec<String> {
    Vec::new()
}
