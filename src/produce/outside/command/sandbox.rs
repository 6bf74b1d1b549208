//! A command's surroundings: its folders, its environment and its rights.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs, io};

use tempfile::TempDir;

use super::Command;
use super::settings::Settings;
use crate::data::suite::Suite;
use crate::produce::confine::{Grants, Launch, ProcessGroup, Rights, Secrets};
use crate::produce::outside::{ImageRequest, Images};
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::random;

/// The tool's own variables that every program gets. They say where things are installed and what may be used, and
/// none holds a secret.
const KEPT_VARIABLES: [&str; 13] = [
    "PATH",
    "LD_LIBRARY_PATH",
    "LANG",
    "LC_ALL",
    "TZ",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYENV_VERSION",
    "CUDA_VISIBLE_DEVICES",
    "NVIDIA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "OMP_NUM_THREADS",
    "SYSTEMROOT",
];

/// A sandbox that is made when a program first needs it. Dropping it removes the images that were written for it.
pub struct LazySandbox<'a> {
    suite: &'a Suite,
    hidden: &'a [PathBuf],
    sandbox: OnceLock<Sandbox>,
}

impl<'a> LazySandbox<'a> {
    /// `hidden` is what a program must not read, besides the suite's own secrets.
    pub fn new(suite: &'a Suite, hidden: &'a [PathBuf]) -> Self {
        Self {
            suite,
            hidden,
            sandbox: OnceLock::new(),
        }
    }

    pub(super) fn get(&self, command: &Command) -> Result<&Sandbox> {
        if let Some(sandbox) = self.sandbox.get() {
            return Ok(sandbox);
        }
        let sandbox = Sandbox::new(command, Secrets::of(self.suite, self.hidden))?;
        Ok(self.sandbox.get_or_init(|| sandbox))
    }
}

/// What all the starts of one command share.
pub(super) struct Sandbox {
    /// Holds every image that is written for the program.
    pub scratch: TempDir,
    /// The salt of the training images' ids.
    pub salt: Digest,
    /// The program's full path, and its arguments.
    command_line: Vec<OsString>,
    readable: Vec<PathBuf>,
    /// The entries of the candidate's folder that the working folder has links to.
    linked: Vec<PathBuf>,
    has_network: bool,
}

/// The folders of one start. Each start has its own, so that nothing passes from one fit to the next.
pub(super) struct StartFolders {
    /// Where the test images are put.
    pub images: PathBuf,
    home: PathBuf,
    work: PathBuf,
    /// Holds the others, and removes them when it is dropped.
    root: TempDir,
}

impl Sandbox {
    fn new(command: &Command, mut secrets: Secrets) -> Result<Self> {
        let scratch = private_folder(&env::temp_dir())?;
        secrets.add(scratch.path());
        let program = find_program(command)?;
        let mut grants = Grants::new(&secrets);
        if command.settings.confine {
            grants.add_program(&program);
            for path in own_paths(command, &program, &secrets) {
                grants.add_own(&path).in_file(&command.path)?;
            }
        }
        Ok(Self {
            scratch,
            salt: random::secret()?,
            command_line: command_line(command, program),
            linked: grants.granted_entries(&command.folder),
            readable: grants.into_paths(),
            has_network: command.settings.network,
        })
    }

    /// Makes the folders for one start.
    pub fn new_folders(&self) -> Result<StartFolders> {
        let root = private_folder(self.scratch.path())?;
        let folders = StartFolders {
            images: root.path().join("images"),
            home: root.path().join("home"),
            work: root.path().join("work"),
            root,
        };
        self.lay_out(&folders)
            .map_err(|cause| Error::writing(folders.root.path(), cause))?;
        Ok(folders)
    }

    fn lay_out(&self, folders: &StartFolders) -> io::Result<()> {
        fs::create_dir(&folders.images)?;
        fs::create_dir(&folders.home)?;
        fs::create_dir(&folders.work)?;
        // The candidate's own folder cannot be listed if it holds a secret, and Python finds modules by listing.
        #[cfg(unix)]
        for entry in &self.linked {
            let link = folders.work.join(entry.file_name().unwrap_or_default());
            std::os::unix::fs::symlink(entry, link)?;
        }
        Ok(())
    }

    /// Starts the program. A learner may also read its `training_folders`.
    pub fn start(
        &self,
        command: &Command,
        folders: &StartFolders,
        training_folders: &[PathBuf],
    ) -> Result<ProcessGroup> {
        let mut launch = Launch {
            command_line: self.command_line.clone(),
            folder: command.folder.clone(),
            rights: None,
            scratch: self.scratch.path().to_owned(),
        };
        if command.settings.confine {
            launch.folder = folders.work.clone();
            launch.rights = Some(self.rights(folders, training_folders));
        }
        let launch_file = folders.root.path().join("orders.json");
        launch.start(&launch_file, &environment(&command.settings, folders))
    }

    fn rights(&self, folders: &StartFolders, training_folders: &[PathBuf]) -> Rights {
        let read = self.readable.iter().chain(training_folders);
        let devices = Grants::devices();
        let write = devices.iter().chain([&folders.home, &folders.work]);
        Rights {
            read: read.chain([&folders.images]).map(Into::into).collect(),
            write: write.map(Into::into).collect(),
            network: self.has_network,
        }
    }
}

/// The file in `folder` by which a program is shown an image.
pub(super) fn image_path(folder: &Path, request: &ImageRequest) -> PathBuf {
    folder.join(format!("{}.png", request.id))
}

/// Writes an image to its [`image_path`].
pub(super) fn write_image(images: &Images, request: &ImageRequest, path: &Path) -> Result<()> {
    let png = images.picture(request)?.png();
    fs::write(path, png).map_err(|cause| Error::writing(path, cause))
}

/// A new folder that other users cannot enter.
fn private_folder(parent: &Path) -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder
        .prefix("fer-audit-")
        .tempdir_in(parent)
        .map_err(|cause| Error::writing(parent, cause))
}

/// The file that the command line's first word names.
fn find_program(command: &Command) -> Result<PathBuf> {
    let name = &command.settings.command[0];
    let found = if name.contains('/') {
        Some(command.folder.join(name)).filter(|path| path.is_file())
    } else {
        search_path(command, name)
    };
    let not_found = || Error::in_file(&command.path, format!("the program `{name}` was not found"));
    found.ok_or_else(not_found)
}

/// Looks for a program on the `PATH` that the program itself will have.
fn search_path(command: &Command, name: &str) -> Option<PathBuf> {
    let folders = match command.settings.env.get("PATH") {
        Some(folders) => OsString::from(folders),
        None => env::var_os("PATH")?,
    };
    env::split_paths(&folders)
        .map(|folder| command.folder.join(folder).join(name))
        .find(|path| path.is_file())
}

fn command_line(command: &Command, program: PathBuf) -> Vec<OsString> {
    let mut words = vec![program.into_os_string()];
    for argument in &command.settings.command[1..] {
        let path = command.folder.join(argument);
        // The working folder links only to what is in the candidate's, so a path out of that is made absolute.
        if argument.starts_with("..") && path.exists() {
            words.push(path.into_os_string());
        } else {
            words.push(argument.into());
        }
    }
    words
}

/// The candidate's own files: its folder, its script's folder, what its command line names, and what it declares.
fn own_paths(command: &Command, program: &Path, secrets: &Secrets) -> Vec<PathBuf> {
    let folder = &command.folder;
    let settings = &command.settings;
    let named = settings.named_files(folder);
    let named: Vec<_> = named.iter().map(|file| folder.join(file)).collect();

    let mut paths = vec![folder.clone()];
    let script = named.iter().find(|path| *path != program);
    if let Some(script_folder) = script.and_then(|script| script.parent())
        && !script_folder.starts_with(folder)
    {
        paths.push(script_folder.to_owned());
    }
    // Nobody asked for these two, so one that is secret is left out, where any other would be an error.
    paths.retain(|path| !secrets.cover(path));

    paths.extend(named);
    let declared = settings.files.iter().chain(&settings.read);
    paths.extend(declared.map(|path| folder.join(path)));
    paths
}

/// All of the program's variables. Of two with one name, the later counts.
fn environment(settings: &Settings, folders: &StartFolders) -> Vec<(OsString, OsString)> {
    let mut variables = Vec::new();
    let passed = settings.pass_env.iter().map(String::as_str);
    for name in KEPT_VARIABLES.into_iter().chain(passed) {
        if let Some(value) = env::var_os(name) {
            variables.push((name.into(), value));
        }
    }
    let user_base = dirs::home_dir().unwrap_or_default().join(".local");
    variables.extend([
        ("HOME".into(), folders.home.clone().into()),
        ("TMPDIR".into(), folders.home.clone().into()),
        ("PYTHONPATH".into(), folders.work.clone().into()),
        ("PYTHONUSERBASE".into(), user_base.into()),
        ("PYTHONUNBUFFERED".into(), "1".into()),
    ]);
    for (name, value) in &settings.env {
        variables.push((name.into(), value.into()));
    }
    variables
}
