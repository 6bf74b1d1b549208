//! Reading files within limits, and publishing them whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;

use crate::util::error::{Error, InFile, Result};
use crate::util::toml_table;

/// The most bytes in a suite, recipe, policy, key or template.
pub const SETTINGS_LIMIT: u64 = 1 << 20;

/// How the name of a file starts until it is whole.
pub const DRAFT_PREFIX: &str = ".draft-";

/// Opens a regular file of at most `limit` bytes, and gives its length. A pipe or a device is refused before it can
/// block.
pub fn open(path: &Path, limit: u64) -> io::Result<(File, u64)> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    if metadata.len() > limit {
        return Err(io::Error::other(format!(
            "larger than the limit of {} MiB",
            limit >> 20
        )));
    }
    Ok((File::open(path)?, metadata.len()))
}

/// Reads a regular file of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (file, len) = open(path, limit)?;
    let mut bytes = Vec::with_capacity(len as usize + 1);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads text of at most `limit` bytes: UTF-8, or UTF-16 if a byte-order mark says so.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let (file, _) = open(path, limit).in_file(path)?;
    let mut text = String::new();
    let mut reader = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(file);
    reader
        .read_to_string(&mut text)
        .map_err(|cause| Error::in_file(path, format!("{cause}; save it as UTF-8")))?;
    Ok(text)
}

/// Reads a file of settings.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = read_text(path, SETTINGS_LIMIT)?;
    toml::from_str(&text).map_err(|cause| toml_table::fault(path, &text, &cause))
}

/// The folder that relative paths in this file start from.
pub fn folder_of(path: &Path) -> PathBuf {
    path.parent().map_or_else(PathBuf::new, Path::to_path_buf)
}

/// As [`folder_of`], but never the empty path, which cannot be opened.
pub fn parent(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// Writes beside `path` and renames, so that a reader or a crash never meets half a file.
pub fn publish_with(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    write_and_rename(path, write).map_err(|cause| Error::writing(path, cause))
}

fn write_and_rename(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    fs::create_dir_all(parent(path))?;
    // Made like any other file, where a temporary one would be for its owner alone.
    let draft = tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .make_in(parent(path), |path| File::create_new(path))?;
    let mut writer = BufWriter::new(draft.as_file());
    write(&mut writer)?;
    writer.flush()?;
    drop(writer);
    draft.persist(path)?;
    Ok(())
}

/// Publishes a file that cannot be made again, so it is on the disk before it takes the name.
pub fn publish(path: &Path, bytes: &[u8]) -> Result<()> {
    publish_with(path, |writer| {
        writer.write_all(bytes)?;
        writer.flush()?;
        writer.get_ref().sync_data()
    })
}

/// Writes a result where the user has asked for it. A pipe or a device, such as `/dev/stdout`, is written to and
/// never replaced, and a reader that stops early is no failure.
pub fn write_result(path: &Path, bytes: &[u8]) -> Result<()> {
    let is_special = fs::metadata(path).is_ok_and(|metadata| !metadata.is_file());
    // Such a link leads to whatever a stream was sent to, which may be a regular file.
    let is_stream =
        path.is_symlink() && ["/dev", "/proc"].iter().any(|root| path.starts_with(root));
    if !is_special && !is_stream {
        return publish(path, bytes);
    }
    if path.is_dir() {
        return Err(Error::in_file(path, "it is a folder; name a file"));
    }
    let stream = File::options().append(true).open(path);
    match stream.and_then(|mut stream| stream.write_all(bytes)) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Error::writing(path, cause)),
        _ => Ok(()),
    }
}

/// Publishes a file that only its owner can read, unless the name is taken. Returns whether it was free.
pub fn publish_secret(path: &Path, bytes: &[u8]) -> Result<bool> {
    match write_secret(path, bytes) {
        Ok(()) => Ok(true),
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists && path.exists() => Ok(false),
        Err(cause) => Err(Error::writing(path, cause)),
    }
}

fn write_secret(path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(parent(path))?;
    let mut draft = tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .tempfile_in(parent(path))?;
    draft.write_all(bytes)?;
    draft.as_file().sync_data()?;
    draft.persist_noclobber(path)?;
    Ok(())
}

/// Opens or makes a file that is only there to be locked.
pub fn lock_file(path: &Path) -> Result<File> {
    fs::create_dir_all(parent(path)).map_err(|cause| Error::writing(path, cause))?;
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
        .map_err(|cause| Error::writing(path, cause))
}

/// A lock that dies with its holder, or `None` if another has it. Some clusters' file systems have no locks,
/// and there it is always granted.
pub fn try_lock(path: &Path) -> Result<Option<File>> {
    let file = lock_file(path)?;
    match file.try_lock() {
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Ok(()) | Err(fs::TryLockError::Error(_)) => Ok(Some(file)),
    }
}

/// Why a stored file of a versioned format cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it has format {0}, which no release wrote")]
    Unreleased(u32),
    #[error("it has format {found}, and this release reads up to {known}; upgrade fer-audit")]
    Later { found: u32, known: u32 },
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
}

/// Refuses any stored format but the `known` one.
pub fn check_format(found: u32, known: u32) -> std::result::Result<(), FormatError> {
    check_format_among(found, known..=known)
}

/// Refuses any stored format but the `known` ones.
pub fn check_format_among(
    found: u32,
    known: RangeInclusive<u32>,
) -> std::result::Result<(), FormatError> {
    if found < *known.start() {
        return Err(FormatError::Unreleased(found));
    }
    if found > *known.end() {
        let known = *known.end();
        return Err(FormatError::Later { found, known });
    }
    Ok(())
}

/// Parses versioned JSON, reading its `format` first so that a later one is not mistaken for damage.
pub fn versioned_json<T: DeserializeOwned>(
    bytes: &[u8],
    known: u32,
) -> std::result::Result<T, FormatError> {
    json_of_formats(bytes, known..=known)
}

/// As [`versioned_json`], for a type that reads several formats.
pub fn json_of_formats<T: DeserializeOwned>(
    bytes: &[u8],
    known: RangeInclusive<u32>,
) -> std::result::Result<T, FormatError> {
    #[derive(serde::Deserialize)]
    struct Version {
        format: u32,
    }
    let version: Version = serde_json::from_slice(bytes)?;
    check_format_among(version.format, known)?;
    Ok(serde_json::from_slice(bytes)?)
}

/// Indented JSON with a final newline.
pub fn pretty_json(value: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(value).expect("stored types have string keys");
    bytes.push(b'\n');
    bytes
}

/// Makes a folder that git ignores and other users cannot enter. One that is there already is closed to them.
pub fn secret_folder(path: &Path) -> Result<PathBuf> {
    let ignore = path.join(".gitignore");
    if !ignore.exists() {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder
            .recursive(true)
            .create(path)
            .map_err(|cause| Error::writing(path, cause))?;
        publish(&ignore, b"*\n")?;
    }
    #[cfg(unix)]
    close_to_others(path)?;
    Ok(path.to_owned())
}

#[cfg(unix)]
fn close_to_others(folder: &Path) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    const GROUP_AND_OTHERS: u32 = 0o077;
    let mode = fs::metadata(folder).in_file(folder)?.permissions().mode();
    if mode & GROUP_AND_OTHERS == 0 {
        return Ok(());
    }
    let closed = fs::Permissions::from_mode(mode & !GROUP_AND_OTHERS);
    // Only its owner can do that, and some file systems have no modes.
    if let Err(cause) = fs::set_permissions(folder, closed) {
        crate::util::events::note(format_args!(
            "warning: other users can enter {}, and it cannot be closed to them: {cause}",
            folder.display()
        ));
    }
    Ok(())
}
