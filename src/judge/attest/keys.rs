//! Ed25519 keys, as PKCS#8 and SPKI PEM files.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{
    DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, KeypairBytes,
};
use ed25519_dalek::{SigningKey, VerifyingKey};

use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::events;
use crate::util::{files, random};

/// OpenSSH's fingerprint, the one form of key id that every DSSE verifier takes.
pub fn fingerprint(key: &VerifyingKey) -> String {
    let wire = Digest::of_parts([&b"\0\0\0\x0bssh-ed25519\0\0\0\x20"[..], key.as_bytes()]);
    format!("SHA256:{}", STANDARD_NO_PAD.encode(wire.0))
}

pub fn default_path() -> Result<PathBuf> {
    let folder = dirs::config_dir().ok_or_else(|| {
        Error::Input("there is no configuration folder for a key; set HOME, or name a key".into())
    })?;
    Ok(folder.join("fer-audit").join("key.pem"))
}

/// Where the public half of a private key is kept.
pub fn public_path(private: &Path) -> PathBuf {
    private.with_extension("pub.pem")
}

pub fn read_public(path: &Path) -> Result<VerifyingKey> {
    let pem = files::read_text(path, files::SETTINGS_LIMIT)?;
    VerifyingKey::from_public_key_pem(pem.trim()).map_err(|_| {
        Error::in_file(
            path,
            "not an Ed25519 public key in PEM (`BEGIN PUBLIC KEY`)",
        )
    })
}

/// The named key, or the user's own, which is made on first use.
pub fn signing_key(named: Option<&Path>) -> Result<SigningKey> {
    let path = named.map_or_else(default_path, |path| Ok(path.to_owned()))?;
    if named.is_none() {
        // Another process may make it first, and then that key serves.
        let is_new = !path.exists() && write_new(&path)?;
        let verb = if is_new {
            "made a signing key at"
        } else {
            "signing with"
        };
        events::note(format_args!(
            "{verb} {}; its public half is {}",
            path.display(),
            public_path(&path).display()
        ));
    } else if let Some(workspace) = workspace_of(&path) {
        events::note(format_args!(
            "warning: the private key {} lies in the workspace {}; move it out",
            path.display(),
            workspace.display()
        ));
    }
    let pem = files::read_text(&path, files::SETTINGS_LIMIT)?;
    SigningKey::from_pkcs8_pem(pem.trim()).map_err(|_| {
        Error::in_file(
            &path,
            "not an Ed25519 private key in PEM (`BEGIN PRIVATE KEY`); make one with `fer-audit keygen`",
        )
    })
}

/// Makes a key pair. It never replaces a key, and never puts a named one in a workspace, which gets shared.
pub fn generate(named: Option<&Path>) -> Result<PathBuf> {
    let path = named.map_or_else(default_path, |path| Ok(path.to_owned()))?;
    if let Some(workspace) = named.and_then(workspace_of) {
        return Err(Error::in_file(
            &path,
            format!(
                "a private key must not be kept in the workspace {}; choose a path outside it",
                workspace.display()
            ),
        ));
    }
    if public_path(&path).exists() || !write_new(&path)? {
        return Err(Error::in_file(
            &path,
            "a key is already there, and is never replaced; choose another path",
        ));
    }
    Ok(path)
}

fn workspace_of(path: &Path) -> Option<PathBuf> {
    let folder = std::path::absolute(path)
        .ok()?
        .ancestors()
        .skip(1)
        .find_map(|folder| folder.canonicalize().ok())?;
    folder
        .ancestors()
        .find(|folder| folder.join(crate::record::suite::SUITE_FILE).exists())
        .map(Path::to_owned)
}

/// Whether the key was written: `false` if the path was taken.
fn write_new(path: &Path) -> Result<bool> {
    let secret_key = random::secret()?.0;
    // Without the public half, which makes it the version of PKCS#8 that OpenSSL 3.0 reads.
    let pem = KeypairBytes {
        secret_key,
        public_key: None,
    }
    .to_pkcs8_pem(LineEnding::LF)
    .map_err(|cause| Error::writing(path, cause))?;
    if !files::publish_secret(path, pem.as_bytes())? {
        return Ok(false);
    }
    let public = SigningKey::from_bytes(&secret_key)
        .verifying_key()
        .to_public_key_pem(LineEnding::LF);
    files::publish(
        &public_path(path),
        public
            .map_err(|cause| Error::writing(path, cause))?
            .as_bytes(),
    )?;
    Ok(true)
}
