//! The plain, versioned data that is stored and signed.

pub mod baseline;
pub mod emotion;
pub mod evidence;
pub mod protocol;
