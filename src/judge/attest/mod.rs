//! Signing: one DSSE envelope around an in-toto statement whose subjects are an audit's files, or its terms.
//!
//! The statement gives each file's digest. The [`Envelope`] holds the statement's bytes and any number of signatures
//! over them. A verifier says in a [`Trust`] whose signatures it requires.

mod envelope;
pub mod keys;
mod signature;
mod statement;
mod trust;

pub use self::envelope::{Envelope, OpenError};
pub use self::signature::Signer;
pub use self::statement::Attested;
pub use self::trust::Trust;

/// The envelope's name in an audit's folder.
pub const FILE_NAME: &str = "attestation.dsse.json";
