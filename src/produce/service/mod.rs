//! Cloud services: what each is sent, how its replies are read, and one careful client for all.

mod client;
mod credentials;
pub mod facepp;
pub mod google;
mod limits;
pub mod openai;
mod probes;
pub mod rekognition;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use ureq::http::{HeaderMap, Uri};

use self::client::Client;
use self::credentials::{Credentials, Named};
use self::limits::{Limits, Misfits};
use crate::produce::outside::{Event, Exam, Question, Source, TrainingSet};
use crate::record::evidence::{Reply, Rules};
use crate::util::error::{Error, InFile, Result};
use crate::util::text;
use crate::util::toml_table::TomlTable;

/// The cause of a refusal that is about the image's format or size.
pub const IMAGE_REJECTED: &str = "image rejected";

pub trait Service: Send + Sync {
    fn profile(&self) -> Profile;

    fn request(
        &self,
        endpoint: &str,
        png: &[u8],
        credentials: &Credentials,
    ) -> std::result::Result<Request, String>;

    /// Only the service's own word on an image is a reply. All else is a fault.
    fn read(&self, response: &Response) -> std::result::Result<Reply, Fault>;
}

pub struct Profile {
    endpoint: String,
    /// Calls a second, low enough for a new account.
    rate: f64,
    /// The credentials that it must have, and then those that it may.
    credentials: [&'static [&'static str]; 2],
    limits: Limits,
    rules: Rules,
    drift_tolerance: f64,
}

pub struct Request {
    url: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

pub struct Response {
    status: u16,
    headers: HeaderMap,
    /// Null if the body is not JSON.
    json: Value,
}

pub enum Fault {
    Retry(String),
    /// The account has run out of money or quota.
    Balance(String),
    /// The account or the candidate's file is wrong.
    Stop(String),
}

impl Response {
    /// For a failure that the service's own codes do not explain.
    fn fault(&self, words: &str) -> Fault {
        let words = format!("HTTP {} {words}", self.status);
        if matches!(self.status, 200 | 408 | 429 | 500..) {
            Fault::Retry(words)
        } else {
            Fault::Stop(words)
        }
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

fn rejected() -> std::result::Result<Reply, Fault> {
    Ok(Reply::Refused(IMAGE_REJECTED.into()))
}

fn words(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The rule for several faces. Of equal ones, the first counts.
pub fn largest(faces: &[Value], area: impl Fn(&Value) -> Option<f64>) -> Option<&Value> {
    faces.iter().rev().max_by(|one, other| {
        area(one)
            .unwrap_or(0.0)
            .total_cmp(&area(other).unwrap_or(0.0))
    })
}

#[derive(Deserialize)]
#[serde(default)]
struct Settings {
    endpoint: Option<String>,
    credentials: BTreeMap<String, toml::Value>,
    size_limits: Misfits,
    rate: Option<f64>,
    concurrency: Option<usize>,
    /// Seconds for one whole call.
    timeout: f64,
    attempts: u32,
    /// Seconds before the first retry. Each later wait is twice as long.
    backoff: f64,
    max_calls: Option<usize>,
    probes: usize,
    drift_tolerance: Option<f64>,
}

const KEYS: &str = "endpoint credentials size_limits rate concurrency timeout attempts backoff max_calls probes drift_tolerance";

impl Default for Settings {
    fn default() -> Self {
        let (endpoint, credentials, size_limits, rate, concurrency, max_calls, drift_tolerance) =
            Default::default();
        let (timeout, attempts, backoff, probes) = (60.0, 8, 1.0, 8);
        Self {
            endpoint,
            credentials,
            size_limits,
            rate,
            concurrency,
            timeout,
            attempts,
            backoff,
            max_calls,
            probes,
            drift_tolerance,
        }
    }
}

pub struct Vendor {
    path: PathBuf,
    service: Box<dyn Service>,
    /// The service's own keys.
    own: Value,
    /// With the user's choices in place of the usual ones.
    profile: Profile,
    settings: Settings,
    named: Named,
    is_loopback: bool,
}

impl Vendor {
    pub fn load<Own: Service + Serialize + DeserializeOwned + 'static>(
        mut keys: TomlTable,
    ) -> Result<Source> {
        let (path, folder) = (keys.path.to_owned(), keys.folder());
        let settings: Settings = keys.part(&Vec::from_iter(KEYS.split(' ')))?;
        let service: Own = keys.rest()?;
        let usual = service.profile();
        let profile = Profile {
            endpoint: settings
                .endpoint
                .as_ref()
                .unwrap_or(&usual.endpoint)
                .trim_end_matches('/')
                .to_owned(),
            rate: settings.rate.unwrap_or(usual.rate),
            drift_tolerance: settings.drift_tolerance.unwrap_or(usual.drift_tolerance),
            ..usual
        };
        let address = profile
            .endpoint
            .parse::<Uri>()
            .ok()
            .filter(|_| !profile.endpoint.contains(['@', '?', '#']));
        let (scheme, host) = address
            .as_ref()
            .and_then(|uri| uri.scheme_str().zip(uri.host()))
            .unwrap_or_default();
        let is_loopback = host == "localhost"
            || host
                .trim_matches(['[', ']'])
                .parse::<IpAddr>()
                .is_ok_and(|ip| ip.is_loopback());
        let rules = [
            (
                scheme == "https" || (scheme == "http" && is_loopback),
                "`endpoint` must be an https address with no password or query; plain http is only for this machine",
            ),
            (
                (0.001..=10_000.0).contains(&profile.rate),
                "`rate` is calls a second, from 0.001 to 10000",
            ),
            (
                settings
                    .concurrency
                    .is_none_or(|lanes| (1..=256).contains(&lanes)),
                "`concurrency` is from 1 to 256",
            ),
            (
                (0.001..=3600.0).contains(&settings.timeout),
                "`timeout` is seconds, up to 3600",
            ),
            (
                (0.0..=60.0).contains(&settings.backoff),
                "`backoff` is seconds, up to 60",
            ),
            (
                (1..=100).contains(&settings.attempts),
                "`attempts` is from 1 to 100",
            ),
            (
                (0.0..=1.0).contains(&profile.drift_tolerance),
                "`drift_tolerance` is from 0 to 1",
            ),
        ];
        if let Some((_, cause)) = rules.into_iter().find(|(holds, _)| !holds) {
            return Err(Error::in_file(&path, cause));
        }
        let named =
            Named::new(&settings.credentials, profile.credentials, &folder).in_file(&path)?;
        let (own, service) = (json!(service), Box::new(service));
        Ok(Source::Vendor(Self {
            path,
            service,
            own,
            profile,
            settings,
            named,
            is_loopback,
        }))
    }

    pub fn rules(&self) -> Rules {
        self.profile.rules.clone()
    }

    pub fn settings(&self) -> Value {
        let mut settings = self.own.clone();
        settings["endpoint"] = json!(self.profile.endpoint);
        settings["resized_to_fit"] = json!(self.settings.size_limits == Misfits::Resize);
        settings
    }

    /// The most calls for one audit of so many images, with its retries and probes, over all its runs.
    fn budget(&self, images: usize) -> usize {
        self.settings
            .max_calls
            .unwrap_or(2 * (images + 2 * self.settings.probes) + 100)
    }

    /// Each image that the service's documents rule out, with the reason.
    fn misfits<'q>(
        &self,
        gallery: &TrainingSet,
        questions: impl ParallelIterator<Item = &'q Question>,
    ) -> Result<Vec<String>> {
        let check = |question| {
            let breach = self.profile.limits.breach(&gallery.picture(question)?);
            Ok(breach.map(|breach| format!("{} ({breach})", gallery.name(question))))
        };
        let mut misfits: Vec<_> = questions
            .map(check)
            .filter_map(Result::transpose)
            .collect::<Result<_>>()?;
        misfits.sort();
        Ok(misfits)
    }

    pub fn dry_run(&self, gallery: &TrainingSet, pending: &[Question]) -> Result<Vec<String>> {
        let (probes, misfits) = (
            2 * self.settings.probes.min(pending.len()),
            self.misfits(gallery, pending.par_iter())?,
        );
        let (calls, address) = (pending.len() + probes, &self.profile.endpoint);
        let time = text::duration(calls as f64 / self.profile.rate);
        let head = [
            format!(
                "{} to {address}, with {} and no retries: about {time}",
                text::count(calls, "call"),
                text::count(probes, "probe")
            ),
            format!(
                "{} outside its size limits",
                text::count(misfits.len(), "image")
            ),
        ];
        Ok(head
            .into_iter()
            .chain(misfits.into_iter().map(|misfit| format!("  {misfit}")))
            .collect())
    }

    pub fn sit(&self, exam: &Exam) -> Result<()> {
        let (pending, credentials) = (exam.pending(), self.named.read().in_file(&self.path)?);
        if self.settings.size_limits == Misfits::Stop {
            let misfits = self.misfits(exam.gallery, pending.par_iter().copied())?;
            if !misfits.is_empty() {
                let (count, some) = (text::count(misfits.len(), "image"), text::some(&misfits, 3));
                let remedy =
                    "set `size_limits` to \"resize\", or to \"ignore\" to send them as they are";
                return Err(Error::in_file(
                    &self.path,
                    format!("{count} outside its size limits: {some}; {remedy}"),
                ));
            }
        }
        let client = Client::new(self, exam, credentials);
        probes::check(&client, true)?;
        client.ask(&pending, &|question, reply| {
            exam.record(question, reply)
                .and_then(|()| exam.journal.sync())
        })?;
        if exam
            .journal
            .state()
            .replies
            .values()
            .all(probes::is_useless)
        {
            exam.journal.add(Event::Forget)?;
            return Err(probes::nothing_usable(self));
        }
        probes::check(&client, false)
    }
}
