//! From a candidate to evidence.

pub mod candidate;
pub mod confine;
pub mod outside;
pub mod prepare;
pub mod run;
pub mod service;
pub mod train;
