//! The trait that each kind of outside candidate implements.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::batch::Batch;
use super::images::{ImageInput, ImageRequest, Images};
use super::journal::JournalState;
use super::recorded::Recorded;
use crate::engine::Device;
use crate::record::evidence::{DeviceKind, HubSource, Rules};
use crate::util::digest::Digest;
use crate::util::error::Result;

/// One kind of outside candidate.
///
/// A kind only states facts about itself and predicts. [`Outside`](super::Outside) applies the guards that follow
/// from those facts, so the methods that drive a guard have no default.
pub trait OutsideModel: Send + Sync {
    /// Where the model runs. It decides whether the corpora must allow an upload.
    fn location(&self) -> Location<'_>;

    /// A JSON object of all that bears on the replies. It is hashed into the candidate's identity and the keys of
    /// its journals, and it is published, so it must hold no secret.
    fn settings(&self) -> Value;

    /// The settings that only decide whether its replies are accepted, where they are not the default. They are part
    /// of its identity, and so of the terms, but not of its journals' keys.
    fn guards(&self) -> Map<String, Value> {
        Map::new()
    }

    /// Holds a journal to those guards. It may have been filled under looser ones.
    fn check_guards(&self, _state: &JournalState) -> Result<()> {
        Ok(())
    }

    /// Whether the settings pin the model's content, so that its replies may serve a later audit.
    fn is_hashed(&self) -> bool;

    /// What it is shown unless its file gives `input`.
    fn default_input(&self) -> ImageInput;

    /// Passes a reply to [`Batch::record`] for each image of [`Batch::pending`], until that is empty.
    fn predict(&self, batch: &Batch) -> Result<()>;

    /// Forgets the replies in a batch's journal, if the model no longer gives them. A model that is hashed cannot
    /// have changed, and a service is probed whenever it is called.
    fn check_earlier_replies(&self, _batch: &Batch) -> Result<()> {
        Ok(())
    }

    /// How its labels are read, before the candidate's file adds to that.
    fn default_rules(&self) -> Rules {
        Rules::default()
    }

    /// The labels that it is known to use, so that an unknown one is refused before any image is read. The labels of
    /// each reply are checked in any case.
    fn known_labels(&self) -> &[String] {
        &[]
    }

    /// What it would run on, given the audit's devices. The tool knows that only of a model that it runs itself.
    fn device_kind(&self, _devices: &[Device]) -> Option<DeviceKind> {
        None
    }

    /// For a program, the digest of each of its own files, by its path from the candidate's folder.
    fn own_files(&self) -> Option<&BTreeMap<String, Digest>> {
        None
    }

    /// Where on the hub its weights are from, if they are.
    fn source(&self) -> Option<&HubSource> {
        None
    }

    /// Lines for `--dry-run` on what it would cost to predict these images.
    fn describe_cost(&self, _images: &Images, _pending: &[&ImageRequest]) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// Where a model runs, and so where the images go.
pub enum Location<'a> {
    /// It has run already. It is shown no image, and its replies are read from this file instead of a journal.
    Recorded(&'a Recorded),
    /// Inside the tool.
    InProcess,
    /// In a program that the tool starts on this machine.
    Subprocess {
        /// Whether the program is kept from labels, manifests and keys.
        is_confined: bool,
        /// Whether its file asks for the network, by which it could send the images anywhere.
        has_network: bool,
    },
    /// On a server, to which the images are uploaded.
    Remote,
}
