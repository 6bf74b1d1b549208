//! From evidence to a signed verdict.

pub mod analysis;
pub mod attest;
pub mod comparison;
pub mod policy;
pub mod report;
pub mod study;
