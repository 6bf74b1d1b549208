//! Any service, as an outside model.

use std::path::PathBuf;

use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::api::{Profile, Service};
use super::client::Client;
use super::credentials::CredentialSources;
use super::limits::WhenOutsideLimits;
use super::probes;
use super::settings::Settings;
use crate::produce::outside::{
    Batch, ImageInput, ImageRequest, Images, Location, OutsideModel, WhenNoneUsable,
};
use crate::record::evidence::Rules;
use crate::util::error::{Error, InFile, Result};
use crate::util::text;
use crate::util::toml_table::TomlTable;

/// How many of the images outside the size limits an error names.
const MAX_NAMED: usize = 3;

/// A service, with all that a candidate's file says of it.
pub struct ServiceModel {
    /// The candidate's file.
    pub(super) path: PathBuf,
    pub(super) service: Box<dyn Service>,
    /// With the user's choices in place of the defaults.
    pub(super) profile: Profile,
    pub(super) settings: Settings,
    /// The service's own keys, as they are hashed.
    service_keys: Value,
    credentials: CredentialSources,
}

/// Reads the keys that all services share, and then the rest as an `S`. No credential is read yet.
pub fn load<S>(mut keys: TomlTable) -> Result<ServiceModel>
where
    S: Service + Serialize + DeserializeOwned + 'static,
{
    let path = keys.path;
    let folder = keys.folder();
    let settings: Settings = keys.part(&Settings::KEYS)?;
    let service: S = keys.rest()?;
    let profile = settings.apply_to(service.profile());
    settings.check(&profile, path)?;
    let credentials = CredentialSources::new(&settings.credentials, profile.credentials, &folder);
    Ok(ServiceModel {
        path: path.to_owned(),
        credentials: credentials.in_file(path)?,
        service_keys: json!(service),
        service: Box::new(service),
        profile,
        settings,
    })
}

impl ServiceModel {
    /// Names each image that the service's documents rule out, with the reason.
    fn outside_limits<'a>(
        &self,
        images: &Images,
        requests: impl ParallelIterator<Item = &'a ImageRequest>,
    ) -> Result<Vec<String>> {
        let mut found: Vec<_> = requests
            .map(|request| self.describe_breach(images, request))
            .filter_map(Result::transpose)
            .collect::<Result<_>>()?;
        found.sort();
        Ok(found)
    }

    fn describe_breach(&self, images: &Images, request: &ImageRequest) -> Result<Option<String>> {
        let breach = self.profile.limits.breach(&images.picture(request)?);
        Ok(breach.map(|breach| format!("{} ({breach})", images.name(request))))
    }

    fn check_size_limits(&self, images: &Images, pending: &[&ImageRequest]) -> Result<()> {
        let found = self.outside_limits(images, pending.par_iter().copied())?;
        if found.is_empty() {
            return Ok(());
        }
        let count = text::count(found.len(), "image");
        let some = text::list_some(&found, MAX_NAMED);
        let remedy = "set `size_limits` to \"resize\", or to \"ignore\" to send them as they are";
        let cause = format!("{count} outside its size limits: {some}; {remedy}");
        Err(Error::in_file(&self.path, cause))
    }
}

impl OutsideModel for ServiceModel {
    fn location(&self) -> Location<'_> {
        Location::Remote
    }

    fn settings(&self) -> Value {
        let mut settings = self.service_keys.clone();
        settings["endpoint"] = json!(self.profile.endpoint);
        settings["resized_to_fit"] = json!(self.settings.size_limits == WhenOutsideLimits::Resize);
        settings
    }

    /// A vendor can change the model behind an address at any time.
    fn is_hashed(&self) -> bool {
        false
    }

    fn when_none_usable(&self) -> WhenNoneUsable {
        WhenNoneUsable::Stop
    }

    fn default_input(&self) -> ImageInput {
        ImageInput::Original
    }

    fn predict(&self, batch: &Batch) -> Result<()> {
        let pending = batch.pending();
        let credentials = self.credentials.read().in_file(&self.path)?;
        if self.settings.size_limits == WhenOutsideLimits::Stop {
            self.check_size_limits(batch.images, &pending)?;
        }
        let client = Client::new(self, batch, credentials);
        probes::check_before(&client)?;
        client.ask(&pending, &|request, reply| {
            batch.record(request, reply)?;
            batch.journal.sync()
        })?;
        // The guard would run after this method anyway, but by then the last probes would have been paid for.
        batch.candidate.check_usable(batch)?;
        probes::check_after(&client)
    }

    fn default_rules(&self) -> Rules {
        self.profile.rules.clone()
    }

    fn describe_cost(&self, images: &Images, pending: &[ImageRequest]) -> Result<Vec<String>> {
        let outside_limits = self.outside_limits(images, pending.par_iter())?;
        let probes = 2 * self.settings.probes.min(pending.len());
        let calls = pending.len() + probes;
        let mut lines = vec![
            format!(
                "{} to {}, with {} and no retries: about {}",
                text::count(calls, "call"),
                self.profile.endpoint,
                text::count(probes, "probe"),
                text::duration(calls as f64 / self.profile.rate)
            ),
            format!(
                "{} outside its size limits",
                text::count(outside_limits.len(), "image")
            ),
        ];
        lines.extend(outside_limits.iter().map(|image| format!("  {image}")));
        Ok(lines)
    }
}
