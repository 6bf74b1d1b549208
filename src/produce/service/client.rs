//! Calls a service within a rate, a deadline and a budget. No redirect is followed, and no secret is repeated.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant, SystemTime};

use super::api::{Fault, Request, Response};
use super::credentials::Credentials;
use super::limits::WhenOutsideLimits;
use super::model::{Sent, ServiceModel};
use super::{probes, settings};
use crate::produce::outside::replies::Received;
use crate::produce::outside::{Batch, Event, ImageRequest};
use crate::record::evidence::Reply;
use crate::util::error::{Error, InFile, Result};
use crate::util::http;

const MAX_BODY_BYTES: u64 = 4 << 20;
const MAX_IDLE_CONNECTIONS: usize = 256;
const MAX_VERSION_CHARS: usize = 200;
/// Calls that leave evenly do not arrive evenly, so they leave a little under the rate.
const HEADROOM: f64 = 1.05;
const MAX_BACKOFF_SECONDS: f64 = 60.0;
/// A service that asks for a longer wait than this ends the run.
const MAX_RETRY_AFTER_SECONDS: f64 = 300.0;
/// By default there are enough calls at once to hold the rate when each takes this long.
const EXPECTED_LATENCY_SECONDS: f64 = 4.0;
const MIN_DEFAULT_CONCURRENCY: usize = 2;
const MAX_DEFAULT_CONCURRENCY: usize = 128;

/// Takes each reply as it comes, on any thread.
type OnReply<'a> = dyn Fn(&ImageRequest, Received) -> Result<()> + Sync + 'a;

/// Makes the calls for one batch.
pub struct Client<'a> {
    pub model: &'a ServiceModel,
    pub batch: &'a Batch<'a>,
    credentials: Credentials,
    agent: ureq::Agent,
    /// The most calls, over all the runs of this audit.
    budget: usize,
    /// When the next call may leave.
    next_call: Mutex<Instant>,
    /// The first failure. No call leaves after it.
    failure: Mutex<Option<Error>>,
    /// Ends every wait when there is a failure.
    on_failure: Condvar,
}

/// What came of one call, unless it was an error that ends the run.
enum Attempt {
    Replied(Received),
    Retry {
        message: String,
        /// The seconds that the service asks to be left alone.
        retry_after: Option<f64>,
    },
}

impl<'a> Client<'a> {
    /// Opens no connection yet.
    pub fn new(model: &'a ServiceModel, batch: &'a Batch<'a>, credentials: Credentials) -> Self {
        let proxy = if settings::is_loopback(&model.profile.endpoint) {
            None
        } else {
            ureq::Proxy::try_from_env()
        };
        let agent = http::client()
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(MAX_IDLE_CONNECTIONS)
            .max_idle_connections_per_host(MAX_IDLE_CONNECTIONS)
            .proxy(proxy)
            .timeout_global(Some(Duration::from_secs_f64(model.settings.timeout)))
            .build()
            .new_agent();
        Self {
            model,
            batch,
            credentials,
            agent,
            budget: model.budget(batch.requests),
            next_call: Mutex::new(Instant::now()),
            failure: Mutex::new(None),
            on_failure: Condvar::new(),
        }
    }

    /// Asks about these images, several at once. Calls that are under way at a failure still finish, and their
    /// replies still reach `on_reply`.
    pub fn ask(&self, requests: &[&ImageRequest], on_reply: &OnReply) -> Result<()> {
        let next = AtomicUsize::new(0);
        std::thread::scope(|scope| {
            for _ in 0..self.concurrency().min(requests.len()) {
                scope.spawn(|| {
                    if let Err(error) = self.work(requests, &next, on_reply) {
                        self.fail(error);
                    }
                });
            }
        });
        match self.failure.lock().expect("no holder panics").take() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    fn concurrency(&self) -> usize {
        let to_hold_rate = (self.model.profile.rate * EXPECTED_LATENCY_SECONDS).ceil() as usize;
        let default = to_hold_rate.clamp(MIN_DEFAULT_CONCURRENCY, MAX_DEFAULT_CONCURRENCY);
        self.model.settings.concurrency.unwrap_or(default)
    }

    /// One thread's loop: it takes the next request until none is left, or the run has failed.
    fn work(
        &self,
        requests: &[&ImageRequest],
        next: &AtomicUsize,
        on_reply: &OnReply,
    ) -> Result<()> {
        while let Some(request) = requests.get(next.fetch_add(1, Ordering::Relaxed)) {
            if self.has_failed() {
                break;
            }
            if let Some(reply) = self.ask_with_retries(request)? {
                on_reply(request, reply)?;
            }
        }
        Ok(())
    }

    fn fail(&self, error: Error) {
        self.failure
            .lock()
            .expect("no holder panics")
            .get_or_insert(error);
        self.on_failure.notify_all();
    }

    fn has_failed(&self) -> bool {
        self.failure.lock().expect("no holder panics").is_some()
    }

    /// Sleeps, but no longer than until the run fails.
    fn sleep(&self, time: Duration) {
        let failure = self.failure.lock().expect("no holder panics");
        let woken = self
            .on_failure
            .wait_timeout_while(failure, time, |failure| failure.is_none());
        drop(woken.expect("no holder panics"));
    }

    /// `None` if the run failed first.
    fn ask_with_retries(&self, request: &ImageRequest) -> Result<Option<Received>> {
        let settings = &self.model.settings;
        let Sent {
            picture,
            is_enlarged,
        } = self.model.as_sent(self.batch.images, request)?;
        let png = if settings.size_limits == WhenOutsideLimits::Resize {
            self.model.profile.limits.fit(picture)
        } else {
            picture.png()
        };
        let mut attempts = 0;
        while self.take_turn()? {
            attempts += 1;
            match self.call(&png)? {
                Attempt::Replied(reply) if is_enlarged => {
                    return Ok(Some(reply.wrapped(Reply::Enlarged)));
                }
                Attempt::Replied(reply) => return Ok(Some(reply)),
                Attempt::Retry {
                    message,
                    retry_after,
                } => {
                    // One image can be the cause, and the user may then take it out of its corpus.
                    let image = self.batch.images.name(request);
                    let message = format!("{message} (about {image})");
                    self.check_may_retry(attempts, retry_after, &message)?;
                    self.back_off(attempts, retry_after);
                }
            }
        }
        Ok(None)
    }

    /// Waits for the rate, and counts the call before it leaves. Returns false if the run failed meanwhile.
    fn take_turn(&self) -> Result<bool> {
        let mut next_call = self.next_call.lock().expect("no holder panics");
        self.sleep(next_call.saturating_duration_since(Instant::now()));
        if self.has_failed() {
            return Ok(false);
        }
        let budget = self.budget;
        if self.batch.journal.state().calls >= budget {
            let path = self.model.path.display();
            let cause = format!("{path}: its budget of {budget} calls is spent; raise `max_calls`");
            return Err(Error::Incomplete(cause));
        }
        self.batch.journal.add(Event::Call)?;
        *next_call = Instant::now() + Duration::from_secs_f64(HEADROOM / self.model.profile.rate);
        Ok(true)
    }

    fn call(&self, png: &[u8]) -> Result<Attempt> {
        let model = self.model;
        let request = model
            .service
            .request(&model.profile.endpoint, png, &self.credentials);
        let response = match self.send(request.in_file(&model.path)?) {
            Ok(response) => response,
            Err(cause) => {
                return Ok(Attempt::Retry {
                    message: cause.to_string(),
                    retry_after: None,
                });
            }
        };
        match self.read(&response) {
            Ok(reply) => {
                self.note_version(&response)?;
                Ok(Attempt::Replied(reply))
            }
            Err(Fault::Retry(message)) => Ok(Attempt::Retry {
                message,
                retry_after: retry_after(&response),
            }),
            Err(Fault::Stop(message)) => {
                Err(Error::Input(self.describe("the service refused", &message)))
            }
            Err(Fault::Balance(message)) => Err(Error::Incomplete(
                self.describe("the account cannot pay", &message),
            )),
        }
    }

    fn send(&self, request: Request) -> std::result::Result<Response, ureq::Error> {
        let mut post = self.agent.post(request.url);
        for (name, value) in request.headers {
            post = post.header(name, value);
        }
        let (head, mut body) = post.send(&request.body[..])?.into_parts();
        let bytes = body.with_config().limit(MAX_BODY_BYTES).read_to_vec()?;
        let mut json = serde_json::from_slice(&bytes).unwrap_or_default();
        self.credentials.redact_json(&mut json);
        Ok(Response {
            status: head.status.as_u16(),
            headers: head.headers,
            json,
        })
    }

    fn read(&self, response: &Response) -> std::result::Result<Received, Fault> {
        if (300..400).contains(&response.status) {
            let message = "it redirects, and no redirect is followed; correct `endpoint`";
            return Err(Fault::Stop(message.into()));
        }
        let service = &self.model.service;
        let received = match service.words(response) {
            Some(words) => Received::words(&words, &self.batch.candidate.rules.labels),
            None => match service.read(response)? {
                reply @ (Reply::Invalid(_) | Reply::Refused(_)) => {
                    Received::with_excerpt(reply, &response.json.to_string())
                }
                reply => reply.into(),
            },
        };
        if received.reply == Reply::empty() {
            return Err(Fault::Retry("an empty reply".into()));
        }
        Ok(received.checked(&self.batch.candidate.rules))
    }

    /// Records the model's version, if the response names a new one. A second version ends the run.
    fn note_version(&self, response: &Response) -> Result<()> {
        let Some(name) = response.json["model"].as_str() else {
            return Ok(());
        };
        let version: String = name.chars().take(MAX_VERSION_CHARS).collect();
        if self.batch.journal.state().versions.contains(&version) {
            return Ok(());
        }
        self.batch.journal.add(Event::Version(version))?;
        probes::check_unchanged(self)
    }

    fn check_may_retry(
        &self,
        attempts: u32,
        retry_after: Option<f64>,
        message: &str,
    ) -> Result<()> {
        if let Some(seconds) = retry_after
            && seconds > MAX_RETRY_AFTER_SECONDS
        {
            let problem = format!("the service asks for a wait of {seconds:.0} s");
            return Err(Error::Incomplete(self.describe(&problem, message)));
        }
        if attempts == self.model.settings.attempts {
            let problem = format!("no answer after {attempts} attempts");
            return Err(Error::Incomplete(self.describe(&problem, message)));
        }
        Ok(())
    }

    /// Waits before the next attempt, and at least as long as the service asked.
    fn back_off(&self, attempts: u32, retry_after: Option<f64>) {
        let doubled = self.model.settings.backoff * 2_f64.powi(attempts as i32 - 1);
        // The jitter keeps threads that failed together from coming back together.
        let backoff = doubled.min(MAX_BACKOFF_SECONDS) * rand::random_range(0.5..1.0);
        if let Some(seconds) = retry_after {
            // The service's wait is for the whole account.
            let mut next_call = self.next_call.lock().expect("no holder panics");
            *next_call = (*next_call).max(Instant::now() + Duration::from_secs_f64(seconds));
        }
        let seconds = retry_after.unwrap_or_default().max(backoff);
        self.sleep(Duration::from_secs_f64(seconds));
    }

    /// The text of an error that quotes the service's message, without any credential.
    fn describe(&self, problem: &str, message: &str) -> String {
        let text = self.credentials.redact(&format!("{problem}: {message}"));
        format!("{}: {text}", self.model.path.display())
    }
}

/// The seconds that a response asks the client to wait, in any of the three forms that services use.
fn retry_after(response: &Response) -> Option<f64> {
    if let Some(milliseconds) = number_header(response, "retry-after-ms") {
        return Some(milliseconds / 1e3);
    }
    if let Some(seconds) = number_header(response, "retry-after") {
        return Some(seconds);
    }
    let date = httpdate::parse_http_date(response.header("retry-after")?).ok()?;
    let wait = date.duration_since(SystemTime::now()).ok()?;
    Some(wait.as_secs_f64())
}

/// A header whose value is a number, and not a negative one.
fn number_header(response: &Response, name: &str) -> Option<f64> {
    let number: f64 = response.header(name)?.trim().parse().ok()?;
    (number >= 0.0).then_some(number)
}
