//! The same audit in pieces: a frozen plan, workers that each run one task, and the schedulers that run those.

mod indices;
mod job;
pub mod kubernetes;
mod plan;
pub mod slurm;
mod worker;

pub use self::indices::Indices;
pub use self::job::{Remaining, Resources};
pub use self::plan::{PlanFile, freeze};
pub use self::worker::work;
