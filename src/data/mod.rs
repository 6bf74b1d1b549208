//! From folders of images to locked corpora.

pub mod corpus;
pub mod leakage;
pub mod picture;
pub mod private;
pub mod resample;
pub mod suite;
pub mod workspace;
