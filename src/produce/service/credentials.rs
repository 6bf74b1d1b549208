//! Credentials, which come only from variables and files that the candidate's file names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::util::{files, text};

/// A shorter secret is a dummy, and could be part of any word of a reply.
const SHORTEST_SECRET: usize = 8;
const LONGEST_MESSAGE: usize = 400;

enum Place {
    Variable(String),
    File(PathBuf),
}

/// Where each credential is. No value is read until a call is to be made.
pub struct Named(BTreeMap<String, Place>);

/// It has no `Debug`, so no message can show it.
pub struct Credentials(BTreeMap<String, String>);

impl Named {
    pub fn new(
        given: &BTreeMap<String, toml::Value>,
        [needed, optional]: [&[&str]; 2],
        folder: &Path,
    ) -> Result<Self, String> {
        let form = |name: &str| {
            format!(
                "under `[credentials]`, write {name} = {{ env = \"NAME\" }} or {{ file = \"PATH\" }}"
            )
        };
        if let Some(missing) = needed.iter().find(|&&name| !given.contains_key(name)) {
            return Err(format!("a credential is missing; {}", form(missing)));
        }
        let place = |(name, value): (&String, &toml::Value)| {
            if !needed.iter().chain(optional).any(|known| known == name) {
                return Err(format!(
                    "unknown credential `{name}`; this service takes {}",
                    [needed, optional].concat().join(", ")
                ));
            }
            let only = value
                .as_table()
                .filter(|table| table.len() == 1)
                .and_then(|table| table.iter().next());
            match only.and_then(|(key, value)| Some((key.as_str(), value.as_str()?))) {
                Some(("env", variable)) => Ok((name.clone(), Place::Variable(variable.into()))),
                Some(("file", file)) => Ok((name.clone(), Place::File(folder.join(file)))),
                _ => Err(format!(
                    "a secret does not belong in this file; {}",
                    form(name)
                )),
            }
        };
        given.iter().map(place).collect::<Result<_, _>>().map(Self)
    }

    pub fn read(&self) -> Result<Credentials, String> {
        let read = |(name, place): (&String, &Place)| {
            let value = match place {
                // The variable is not named: someone may have put the secret itself there.
                Place::Variable(variable) => std::env::var(variable)
                    .map_err(|_| format!("the variable for `{name}` is not set"))?,
                Place::File(path) => files::read_text(path, files::SETTINGS_LIMIT)
                    .map_err(|cause| cause.to_string())?,
            };
            match value.trim() {
                value
                    if !value.is_empty()
                        && value.chars().all(|character| character.is_ascii_graphic()) =>
                {
                    Ok((name.clone(), value.to_owned()))
                }
                _ => Err(format!(
                    "the credential `{name}` is empty, or is not one word of ASCII"
                )),
            }
        };
        self.0
            .iter()
            .map(read)
            .collect::<Result<_, _>>()
            .map(Credentials)
    }
}

impl Credentials {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// One that the service's profile requires.
    pub fn need(&self, name: &str) -> &str {
        &self.0[name]
    }

    /// A service's words, fit to show.
    pub fn redact(&self, words: &str) -> String {
        text::redacted(words, self.0.values())
            .chars()
            .take(LONGEST_MESSAGE)
            .collect()
    }

    /// Takes the secrets out of every text of a reply, before any of it can be stored.
    pub fn scrub(&self, json: &mut Value) {
        let clean = |words: &str| {
            text::redacted(
                words,
                self.0
                    .values()
                    .filter(|secret| secret.len() >= SHORTEST_SECRET),
            )
        };
        match json {
            Value::String(words) => *words = clean(words),
            Value::Array(values) => values.iter_mut().for_each(|value| self.scrub(value)),
            Value::Object(fields) => {
                *fields = std::mem::take(fields)
                    .into_iter()
                    .map(|(name, value)| (clean(&name), value))
                    .collect();
                fields.values_mut().for_each(|value| self.scrub(value));
            }
            _ => {}
        }
    }
}
