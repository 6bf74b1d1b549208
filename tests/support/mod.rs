//! A scratch workspace, and the real binary run inside it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// A temporary workspace, with a configuration folder of its own beside it.
pub struct Sandbox {
    folder: TempDir,
    /// Variables that the binary is run with.
    pub environment: BTreeMap<&'static str, OsString>,
}

/// How a finished program exited, and what it printed.
pub struct Ran {
    /// The exit code, or -1 after a signal.
    pub code: i32,
    /// Standard output.
    pub out: String,
    /// Standard error.
    pub err: String,
}

impl Ran {
    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code, code,
            "stdout:\n{}\nstderr:\n{}",
            self.out, self.err
        );
        self
    }

    /// Asserts that a verdict was reached, whichever it is.
    #[track_caller]
    pub fn judged(self) -> Self {
        assert!(
            [0, 1, 3].contains(&self.code),
            "exit {}:\n{}",
            self.code,
            self.err
        );
        self
    }

    /// Asserts that either stream holds these words.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.err.contains(words) || self.out.contains(words),
            "no `{words}` in:\n{}\n{}",
            self.out,
            self.err
        );
        self
    }
}

/// Runs a program to its end.
pub fn finish(command: &mut Command) -> Ran {
    let output = command
        .output()
        .unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    Ran {
        code: output.status.code().unwrap_or(-1),
        out: String::from_utf8_lossy(&output.stdout).into_owned(),
        err: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

impl Sandbox {
    /// An empty workspace.
    pub fn new() -> Self {
        let sandbox = Self {
            folder: tempfile::tempdir().unwrap(),
            environment: BTreeMap::new(),
        };
        fs::create_dir(sandbox.path("")).unwrap();
        sandbox
    }

    /// A path from the workspace. The user's configuration lies beside it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("work").join(name)
    }

    /// Writes a file, and any folder that it needs.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// Reads a text file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|cause| panic!("{name}: {cause}"))
    }

    /// Reads a JSON file.
    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Replaces every `from` in a file, which must hold at least one.
    #[track_caller]
    pub fn edit(&self, name: &str, from: &str, to: &str) {
        assert!(self.read(name).contains(from), "{name} has no `{from}`");
        self.write(name, self.read(name).replace(from, to));
    }

    /// The binary, ready to run in the workspace. The arguments are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fer-audit"));
        command
            .args(arguments.split(' '))
            .current_dir(self.path(""))
            .envs(&self.environment)
            .env("XDG_CONFIG_HOME", self.folder.path().join("config"));
        if cfg!(target_os = "macos") {
            command.env("HOME", self.folder.path());
        }
        command
    }

    /// Runs the binary in the workspace.
    pub fn run(&self, arguments: &str) -> Ran {
        finish(&mut self.command(arguments))
    }

    /// The public half of the key that was made on first use.
    pub fn public_key(&self) -> PathBuf {
        let folder = if cfg!(target_os = "macos") {
            "Library/Application Support"
        } else {
            "config"
        };
        self.folder
            .path()
            .join(folder)
            .join("fer-audit/key.pub.pem")
    }

    /// Any folder under `audits/` that verifies, even a draft, must hold all these predictions.
    pub fn check_no_partial_audit_verifies(&self, predictions: &str) {
        for file in walkdir::WalkDir::new(self.path("audits"))
            .into_iter()
            .flatten()
        {
            if file.file_name() != "attestation.dsse.json" {
                continue;
            }
            let folder = file.path().parent().unwrap();
            let ran = finish(
                self.command("verify --key")
                    .arg(self.public_key())
                    .arg(folder),
            );
            if ran.code == 0 {
                assert!(fs::read_to_string(folder.join("predictions.csv")).unwrap() == predictions);
                assert!(folder.join("report.html").exists());
            }
        }
    }

    /// The files of a folder, without the hidden ones such as drafts. A missing folder has none.
    pub fn files_in(&self, folder: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path(folder))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path());
        entries
            .filter(|path| !path.file_name().unwrap().to_string_lossy().starts_with('.'))
            .collect()
    }

    /// Sends SIGKILL to a command once a fit has a checkpoint, and leaves that checkpoint behind.
    pub fn kill_within_a_fit(&self, arguments: &str) {
        // A fit may finish between the look and the kill. Then the next one serves.
        while self.files_in(".fer-audit/checkpoints").is_empty() {
            let mut command = self.command(arguments);
            command
                .env("FER_AUDIT_CHECKPOINT_SECONDS", "0")
                .stderr(std::process::Stdio::null());
            let mut child = command.spawn().unwrap();
            while self.files_in(".fer-audit/checkpoints").is_empty() {
                assert!(
                    child.try_wait().unwrap().is_none(),
                    "the audit ended with no checkpoint"
                );
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// Removes the cache, the baselines and the audits.
    pub fn forget(&self) {
        for name in [".fer-audit", "baselines", "audits"] {
            let folder = self.path(name);
            if folder.exists() {
                fs::remove_dir_all(folder).unwrap();
            }
        }
    }

    /// Runs `verify` on an audit, with the key that was made on first use.
    pub fn verify(&self, audit: &str) -> Ran {
        finish(
            self.command(&format!("verify {audit} --key"))
                .arg(self.public_key()),
        )
    }
}

/// A path from the repository's root.
pub fn repository(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}
