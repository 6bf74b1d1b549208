//! A command's surroundings: its folders, its environment and its rights.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tempfile::TempDir;

use super::Command;
use crate::data::workspace::{Part, Train, Validation};
use crate::produce::confine::{Grants, Group, Launch, Rights, Secrets};
use crate::produce::outside::exam::{Question, TrainingSet};
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::random;

/// These say where things are installed and what may be used. None holds a secret.
const KEPT_VARIABLES: &str = "PATH LD_LIBRARY_PATH LANG LC_ALL TZ VIRTUAL_ENV CONDA_PREFIX PYENV_VERSION \
    CUDA_VISIBLE_DEVICES NVIDIA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES OMP_NUM_THREADS SYSTEMROOT";

/// What all the starts of one command share.
pub struct Stage {
    scratch: TempDir,
    salt: Digest,
    words: Vec<OsString>,
    read: Vec<PathBuf>,
    /// What its working folder has links to.
    mirrored: Vec<PathBuf>,
    may_upload: bool,
}

/// A learner's training and validation images.
pub struct Lesson {
    pub request: serde_json::Value,
    folders: Vec<PathBuf>,
}

/// One start, with folders of its own, so that nothing passes from one fit to the next.
pub struct Start {
    pub group: Group,
    pub images: PathBuf,
    pub folder: TempDir,
}

pub fn write_image(gallery: &TrainingSet, question: &Question, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(format!("{}.png", question.id));
    fs::write(&path, gallery.picture(question)?.png())
        .map_err(|cause| Error::writing(&path, cause))?;
    Ok(path)
}

fn private_folder(within: &Path) -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder
        .prefix("fer-audit-")
        .tempdir_in(within)
        .map_err(|cause| Error::writing(within, cause))
}

impl Stage {
    pub(super) fn new(command: &Command, secrets: Secrets) -> Result<Self> {
        let scratch = private_folder(&std::env::temp_dir())?;
        let secrets = &secrets.and(scratch.path());
        let (folder, settings) = (&command.folder, &command.settings);
        let (program, arguments) = settings
            .command
            .split_first()
            .expect("checked when it was loaded");
        let on_path = || {
            let folders = settings
                .env
                .get("PATH")
                .map(OsString::from)
                .or(std::env::var_os("PATH"))?;
            std::env::split_paths(&folders)
                .map(|bin| folder.join(bin).join(program))
                .find(|path| path.is_file())
        };
        let program = if program.contains('/') {
            Some(folder.join(program))
        } else {
            on_path()
        }
        .filter(|path| path.is_file())
        .ok_or_else(|| {
            Error::in_file(
                &command.path,
                format!("the program `{program}` was not found"),
            )
        })?;
        // Its working folder mirrors only its own, so a path out of that is made absolute.
        let argument = |word: &String| match folder.join(word) {
            path if word.starts_with("..") && path.exists() => path.into_os_string(),
            _ => word.into(),
        };
        let words = [program.clone().into()]
            .into_iter()
            .chain(arguments.iter().map(argument))
            .collect();

        let mut grants = Grants::new(secrets);
        if settings.confine {
            grants.program(&program);
            let named: Vec<_> = command
                .named_files()
                .iter()
                .map(|word| folder.join(word))
                .collect();
            let script = named
                .iter()
                .find(|path| **path != program)
                .and_then(|script| script.parent());
            let declared = settings
                .files
                .iter()
                .chain(&settings.read)
                .map(|path| folder.join(path));
            let beside = [folder.as_path()]
                .into_iter()
                .chain(script.filter(|script| !script.starts_with(folder)));
            let beside = beside
                .filter(|path| !secrets.cover(path))
                .map(Path::to_owned);
            for path in beside.chain(named.iter().cloned()).chain(declared) {
                grants.own(&path).in_file(&command.path)?;
            }
        }
        Ok(Self {
            scratch,
            salt: random::secret()?,
            words,
            mirrored: grants.within(folder),
            read: Vec::from_iter(grants.read),
            may_upload: secrets.may_upload,
        })
    }

    /// Each part's images are written once, for all the fits that learn from it.
    pub fn lesson(
        &self,
        gallery: &TrainingSet,
        train: &[&Part<Train>],
        validation: &[&Part<Validation>],
        seed: u32,
    ) -> Result<Lesson> {
        let tables = self.scratch.path().join("lesson");
        let mut folders = vec![tables.clone()];
        let request = serde_json::json!({
            "train": self.table(gallery, train, &tables.join("train.csv"), &mut folders)?,
            "validation": self.table(gallery, validation, &tables.join("validation.csv"), &mut folders)?,
            "seed": seed,
        });
        Ok(Lesson { request, folders })
    }

    fn table<Side>(
        &self,
        gallery: &TrainingSet,
        parts: &[&Part<Side>],
        path: &Path,
        folders: &mut Vec<PathBuf>,
    ) -> Result<String> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer
            .write_record(["image", "label", "source"])
            .expect("memory takes any row");
        for (source, part) in parts.iter().enumerate() {
            let folder =
                self.scratch
                    .path()
                    .join(format!("{}-{}", part.corpus, part.digest.short()));
            // In the manifest's order, so that a seeded learner repeats itself.
            let questions: Vec<_> = gallery.questions(part, self.salt).collect();
            if !folder.exists() {
                fs::create_dir(&folder).map_err(|cause| Error::writing(&folder, cause))?;
                questions
                    .par_iter()
                    .try_for_each(|question| write_image(gallery, question, &folder).map(drop))?;
            }
            for question in &questions {
                let image = folder.join(format!("{}.png", question.id));
                let row = [
                    &*image.to_string_lossy(),
                    gallery.entry(question).label.name(),
                    &source.to_string(),
                ];
                writer.write_record(row).expect("memory takes any row");
            }
            folders.push(folder);
        }
        let bytes = writer.into_inner().expect("memory takes any row");
        crate::util::files::publish_with(path, |file| std::io::Write::write_all(file, &bytes))?;
        Ok(path.to_string_lossy().into_owned())
    }

    pub(super) fn start(&self, command: &Command, lesson: Option<&Lesson>) -> Result<Start> {
        let (folder, settings) = (private_folder(self.scratch.path())?, &command.settings);
        let [images, home, work] = ["images", "home", "work"].map(|name| folder.path().join(name));
        let lay_out = || {
            [&images, &home, &work]
                .into_iter()
                .try_for_each(fs::create_dir)?;
            // Its own folder cannot be listed if that holds a secret, and Python finds modules by listing.
            #[cfg(unix)]
            for entry in &self.mirrored {
                std::os::unix::fs::symlink(
                    entry,
                    work.join(entry.file_name().unwrap_or_default()),
                )?;
            }
            Ok(())
        };
        lay_out().map_err(|cause: std::io::Error| Error::writing(folder.path(), cause))?;

        let names = KEPT_VARIABLES
            .split(' ')
            .chain(settings.pass_env.iter().map(String::as_str));
        let mut environment: Vec<_> = names
            .filter_map(|name| Some((name.into(), std::env::var_os(name)?)))
            .collect();
        let user_base = dirs::home_dir().unwrap_or_default().join(".local");
        let own = [
            ("HOME", &home),
            ("TMPDIR", &home),
            ("PYTHONPATH", &work),
            ("PYTHONUSERBASE", &user_base),
        ];
        environment.extend(own.map(|(name, path)| (name.into(), path.into())));
        environment.extend([("PYTHONUNBUFFERED".into(), "1".into())]);
        environment.extend(
            settings
                .env
                .iter()
                .map(|(name, value)| (name.into(), value.into())),
        );

        let lent = lesson
            .iter()
            .flat_map(|lesson| &lesson.folders)
            .chain([&images]);
        let rights = settings.confine.then(|| Rights {
            read: self.read.iter().chain(lent).map(Into::into).collect(),
            write: Grants::devices()
                .into_iter()
                .chain([home, work.clone()])
                .map(Into::into)
                .collect(),
            network: self.may_upload,
        });
        let launch = Launch {
            words: self.words.clone(),
            folder: if settings.confine {
                work
            } else {
                command.folder.clone()
            },
            rights,
            scratch: self.scratch.path().to_owned(),
        };
        Ok(Start {
            group: launch.start(&folder.path().join("orders.json"), &environment)?,
            images,
            folder,
        })
    }
}
