//! Unfinished and reusable work.

pub mod claims;
pub mod store;
pub mod tasks;
