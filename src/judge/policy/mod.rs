//! The rules by which scores become a verdict.
//!
//! The deciding cells are a learner's leave-one-out cells and a predictor's fixed cells. A corpus has at most
//! one, and the verdict follows from them in three steps:
//!
//! 1. `criteria`: the [`Policy`] holds each deciding cell to each [`Criterion`]. That gives [`Check`]s: an estimate,
//!    a threshold, and any [`Doubt`] about the evidence.
//! 2. `finding`: each check's confidence interval is compared with its threshold. That gives a [`Finding`], which
//!    passes, fails or is inconclusive.
//! 3. `verdict`: the findings together give the [`Judgement`]. One failure fails the audit. A pass needs every
//!    finding to pass on the corpora that the candidate has not seen, and at least two such corpora.

mod check;
mod criteria;
mod direction;
mod doubt;
mod file;
mod finding;
mod verdict;

pub use self::check::Check;
pub use self::criteria::{Criterion, Policy};
pub use self::direction::Direction;
pub use self::doubt::Doubt;
pub use self::finding::Finding;
pub use self::verdict::{Judgement, MIN_CORPORA, Verdict};
