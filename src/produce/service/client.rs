//! Calls within a rate, a deadline and a budget. No redirect is followed, and no secret is repeated.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;

use super::credentials::Credentials;
use super::limits::Misfits;
use super::{Fault, Request, Response, Vendor, probes};
use crate::produce::outside::{Event, Exam, Question};
use crate::record::evidence::Reply;
use crate::util::error::{Error, InFile, Result};
use crate::util::http;

const BODY_LIMIT: u64 = 4 << 20;
/// Calls that leave evenly do not arrive evenly, so they leave a little under the rate.
const HEADROOM: f64 = 1.05;
const LONGEST_BACKOFF: f64 = 60.0;
/// A service that asks for a longer wait than this ends the run.
const LONGEST_WAIT: f64 = 300.0;
/// By default there are enough calls at once to hold the rate when each takes this many seconds.
const LATENCY: f64 = 4.0;

pub struct Client<'a> {
    pub vendor: &'a Vendor,
    pub exam: &'a Exam<'a>,
    credentials: Credentials,
    agent: ureq::Agent,
    /// When the next call may leave.
    gate: Mutex<Instant>,
    /// The first failure. It ends every wait, and no call leaves after it.
    failure: (Mutex<Option<Error>>, Condvar),
}

impl<'a> Client<'a> {
    pub fn new(vendor: &'a Vendor, exam: &'a Exam<'a>, credentials: Credentials) -> Self {
        let agent = http::client()
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(256)
            .max_idle_connections_per_host(256)
            .proxy(ureq::Proxy::try_from_env().filter(|_| !vendor.is_loopback))
            .timeout_global(Some(Duration::from_secs_f64(vendor.settings.timeout)))
            .build()
            .new_agent();
        Self {
            vendor,
            exam,
            credentials,
            agent,
            gate: Mutex::new(Instant::now()),
            failure: Default::default(),
        }
    }

    /// Hands each reply to `keep` as it comes. Calls that are under way at a failure still finish, and are kept.
    pub fn ask(
        &self,
        questions: &[&Question],
        keep: &(dyn Fn(&Question, Reply) -> Result<()> + Sync),
    ) -> Result<()> {
        let Vendor {
            settings, profile, ..
        } = self.vendor;
        let lanes = settings
            .concurrency
            .unwrap_or(((profile.rate * LATENCY).ceil() as usize).clamp(2, 128));
        let next = AtomicUsize::new(0);
        let lane = || {
            while let Some(question) = questions
                .get(next.fetch_add(1, Ordering::Relaxed))
                .filter(|_| self.wait(0.0))
            {
                let kept = self
                    .reply(question)
                    .and_then(|reply| reply.map_or(Ok(()), |reply| keep(question, reply)));
                if let Err(error) = kept {
                    self.failure
                        .0
                        .lock()
                        .expect("no holder panics")
                        .get_or_insert(error);
                    self.failure.1.notify_all();
                }
            }
        };
        std::thread::scope(|scope| {
            (0..lanes.min(questions.len())).for_each(|_| drop(scope.spawn(lane)))
        });
        self.failure
            .0
            .lock()
            .expect("no holder panics")
            .take()
            .map_or(Ok(()), Err)
    }

    /// Returns whether the run is still going.
    fn wait(&self, seconds: f64) -> bool {
        let (failure, time) = (
            self.failure.0.lock().expect("no holder panics"),
            Duration::from_secs_f64(seconds),
        );
        self.failure
            .1
            .wait_timeout_while(failure, time, |failure| failure.is_none())
            .expect("no holder panics")
            .0
            .is_none()
    }

    /// `None` if the run ended first.
    fn reply(&self, question: &Question) -> Result<Option<Reply>> {
        let Vendor {
            path,
            service,
            settings,
            profile,
            ..
        } = self.vendor;
        let picture = self.exam.gallery.picture(question)?;
        let png = if settings.size_limits == Misfits::Resize {
            profile.limits.fit(picture)
        } else {
            picture.png()
        };
        let said = |words: &str| format!("{}: {}", path.display(), self.credentials.redact(words));
        let mut attempt = 0;
        loop {
            if !self.take_turn()? {
                return Ok(None);
            }
            let request = service
                .request(&profile.endpoint, &png, &self.credentials)
                .in_file(path)?;
            let response = self
                .send(request)
                .map_err(|cause| Fault::Retry(cause.to_string()));
            let asked_wait = response.as_ref().ok().and_then(asked_wait);
            let words = match response.and_then(|response| self.read(&response)) {
                Ok((reply, version)) => return self.note_version(version).map(|()| Some(reply)),
                Err(Fault::Stop(words)) => {
                    return Err(Error::Input(said(&format!("the service refused: {words}"))));
                }
                Err(Fault::Balance(words)) => {
                    return Err(Error::Incomplete(said(&format!(
                        "the account cannot pay: {words}"
                    ))));
                }
                Err(Fault::Retry(words)) => words,
            };
            attempt += 1;
            if let Some(wait) = asked_wait.filter(|&wait| wait > LONGEST_WAIT) {
                return Err(Error::Incomplete(said(&format!(
                    "the service asks for a wait of {wait:.0} s: {words}"
                ))));
            }
            if attempt == settings.attempts {
                return Err(Error::Incomplete(said(&format!(
                    "no answer after {attempt} attempts: {words}"
                ))));
            }
            // The jitter keeps lanes that failed together from coming back together.
            let backoff = (settings.backoff * 2_f64.powi(attempt as i32 - 1)).min(LONGEST_BACKOFF);
            let wait = asked_wait
                .unwrap_or_default()
                .max(backoff * rand::random_range(0.5..1.0));
            if let Some(asked) = asked_wait {
                // The service's wait is for the whole account.
                let mut gate = self.gate.lock().expect("no holder panics");
                *gate = (*gate).max(Instant::now() + Duration::from_secs_f64(asked));
            }
            self.wait(wait);
        }
    }

    /// Waits for the rate, and counts the call before it leaves. Returns whether it may.
    fn take_turn(&self) -> Result<bool> {
        let mut gate = self.gate.lock().expect("no holder panics");
        if !self.wait(gate.saturating_duration_since(Instant::now()).as_secs_f64()) {
            return Ok(false);
        }
        let budget = self.vendor.budget(self.exam.questions.len());
        if self.exam.journal.state().calls >= budget {
            let path = self.vendor.path.display();
            return Err(Error::Incomplete(format!(
                "{path}: its budget of {budget} calls is spent; raise `max_calls`"
            )));
        }
        self.exam.journal.add(Event::Call)?;
        *gate = Instant::now() + Duration::from_secs_f64(HEADROOM / self.vendor.profile.rate);
        Ok(true)
    }

    fn send(
        &self,
        Request { url, headers, body }: Request,
    ) -> std::result::Result<Response, ureq::Error> {
        let request = headers
            .into_iter()
            .fold(self.agent.post(url), |request, (name, value)| {
                request.header(name, value)
            });
        let (head, mut body) = request.send(&body[..])?.into_parts();
        let bytes = body.with_config().limit(BODY_LIMIT).read_to_vec()?;
        let mut json = serde_json::from_slice(&bytes).unwrap_or_default();
        self.credentials.scrub(&mut json);
        Ok(Response {
            status: head.status.as_u16(),
            headers: head.headers,
            json,
        })
    }

    /// The reply, and the model's version if the service names it.
    fn read(&self, response: &Response) -> std::result::Result<(Reply, Option<String>), Fault> {
        if (300..400).contains(&response.status) {
            return Err(Fault::Stop(
                "it redirects, and no redirect is followed; correct `endpoint`".into(),
            ));
        }
        let version = response
            .json
            .get("model")
            .and_then(Value::as_str)
            .map(|name| name.chars().take(200).collect());
        Ok((self.vendor.service.read(response)?, version))
    }

    fn note_version(&self, version: Option<String>) -> Result<()> {
        let Some(version) =
            version.filter(|version| !self.exam.journal.state().versions.contains(version))
        else {
            return Ok(());
        };
        self.exam.journal.add(Event::Version(version))?;
        probes::check_unchanged(self)
    }
}

/// In seconds.
fn asked_wait(response: &Response) -> Option<f64> {
    let number = |name| {
        response
            .header(name)?
            .trim()
            .parse::<f64>()
            .ok()
            .filter(|wait| *wait >= 0.0)
    };
    let until = || {
        httpdate::parse_http_date(response.header("retry-after")?)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    number("retry-after-ms")
        .map(|wait| wait / 1e3)
        .or(number("retry-after"))
        .or(until().map(|wait| wait.as_secs_f64()))
}
