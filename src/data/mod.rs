//! From folders of images to locked corpora.
//!
//! A [`suite`] names the corpora. [`corpus`] lists, hashes, splits and locks each, and [`leakage`] finds the copies
//! among them. A [`workspace`] joins these into the sets of images that may be trained, validated and tested on.

pub mod corpus;
pub mod leakage;
pub mod picture;
pub mod private;
pub mod resample;
pub mod suite;
pub mod workspace;
