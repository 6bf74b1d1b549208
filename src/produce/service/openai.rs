//! Any vision model behind OpenAI's chat completions. It gives one label, and no scores.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::api::{Fault, Profile, Request, RequestError, Response, Service, text_of};
use super::credentials::{CredentialNames, Credentials};
use super::limits::SizeLimits;
use crate::produce::outside::replies::{
    cut_short, declined, error_in, image_rejected, reported_fault,
};
use crate::produce::outside::wording;
use crate::produce::outside::words::NO_FACE;
use crate::record::emotion::Emotion;
use crate::record::evidence::{Reply, Rules};

const DEFAULT_PROMPT: &str = "Which expression does the largest face in this image show? Answer with one label: anger, disgust, \
    fear, happiness, sadness, surprise or neutral. If there is no face, answer no_face.";
/// How an error's type or code ends when the account has no money.
const BALANCE_ERRORS: [&str; 4] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "spend_limit_exceeded",
];
const CONTENT_FILTER_ERRORS: [&str; 2] = ["content_policy_violation", "content_filter"];
/// How the `finish_reason` of a reply that a filter stopped begins.
const FILTERED: &str = "content_filter";
/// How the `finish_reason` begins when the model did not get to the end of its reply.
const UNFINISHED: [&str; 7] = [
    FILTERED,
    "length",
    "error",
    "abort",
    "cancel",
    "timeout",
    "insufficient_system_resource",
];

/// The keys of `kind = "openai"`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chat {
    model: String,
    #[serde(default = "default_prompt")]
    prompt: String,
    /// How closely the model looks at the image, such as `low`.
    detail: Option<String>,
    /// Added to each request, or put in place of our own.
    parameters: Option<Map<String, Value>>,
    /// Parameters of ours that this model or server rejects.
    omit: Option<Vec<String>>,
}

fn default_prompt() -> String {
    DEFAULT_PROMPT.into()
}

impl Chat {
    fn body(&self, png: &[u8]) -> Value {
        let url = format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png));
        let mut image = json!({"url": url});
        if let Some(detail) = &self.detail {
            image["detail"] = json!(detail);
        }
        let content = json!([
            {"type": "text", "text": self.prompt},
            {"type": "image_url", "image_url": image},
        ]);
        let mut body = json!({
            "model": self.model,
            // Without this, the project's own setting decides whether the images are kept.
            "store": false,
            "temperature": 0,
            "max_completion_tokens": 4096,
            "messages": [{"role": "user", "content": content}],
            "response_format": response_format(),
        });
        let fields = body.as_object_mut().expect("made above");
        if let Some(omitted) = &self.omit {
            fields.retain(|name, _| !omitted.contains(name));
        }
        if let Some(parameters) = &self.parameters {
            fields.extend(parameters.clone());
        }
        body
    }
}

/// Holds the model to `{"label": ...}`, with one of the seven classes or `no_face`.
fn response_format() -> Value {
    let mut labels = Emotion::ALL.map(Emotion::name).to_vec();
    labels.push(NO_FACE);
    let schema = json!({
        "type": "object",
        "additionalProperties": false,
        "required": ["label"],
        "properties": {"label": {"type": "string", "enum": labels}},
    });
    json!({
        "type": "json_schema",
        "json_schema": {"name": "expression", "strict": true, "schema": schema},
    })
}

impl Service for Chat {
    fn profile(&self) -> Profile {
        Profile {
            endpoint: "https://api.openai.com/v1".into(),
            rate: 2.0,
            credentials: CredentialNames {
                required: &[],
                optional: &["api_key"],
            },
            limits: SizeLimits {
                min_size: 1,
                min_face: 0,
                max_size: usize::MAX,
                max_bytes: 15_000_000,
            },
            rules: Rules::default(),
            // A label says less than scores do, so it takes more of them to show a change.
            probes: 64,
            // Such a model does not quite repeat itself, even at temperature 0.
            drift_tolerance: 0.25,
        }
    }

    fn request(
        &self,
        endpoint: &str,
        png: &[u8],
        credentials: &Credentials,
    ) -> Result<Request, RequestError> {
        let mut headers = vec![("content-type".into(), "application/json".into())];
        if let Some(key) = credentials.optional("api_key") {
            headers.push(("authorization".into(), format!("Bearer {key}")));
        }
        Ok(Request {
            url: format!("{endpoint}/chat/completions"),
            headers,
            body: self.body(png).to_string().into(),
        })
    }

    fn read(&self, response: &Response) -> Result<Reply, Fault> {
        let choice = &response.json["choices"][0];
        if response.status != 200 || !choice.is_object() {
            return read_error(response);
        }
        if has_refusal(choice) {
            let words = text_of(&choice["message"]["refusal"]).to_lowercase();
            let is_fault = wording::reports_fault(&words);
            return Ok(if is_fault {
                reported_fault()
            } else {
                declined()
            });
        }
        match text_of(&choice["finish_reason"]) {
            "length" => Ok(cut_short()),
            reason if reason.starts_with(FILTERED) => Ok(filtered()),
            reason if response.json["error"].is_null() => {
                Err(Fault::Retry(format!("an unfinished reply (`{reason}`)")))
            }
            _ => read_error(response),
        }
    }

    fn words(&self, response: &Response) -> Option<String> {
        let choice = &response.json["choices"][0];
        let reason = text_of(&choice["finish_reason"]);
        let is_whole = !UNFINISHED.iter().any(|start| reason.starts_with(start));
        let message = &choice["message"];
        if response.status != 200 || !message.is_object() || !is_whole || has_refusal(choice) {
            return None;
        }
        if error_in(&response.json["error"]).is_some() {
            return None;
        }
        // Some servers give a list of parts, of which a model's reasoning is one without `text`.
        let content = &message["content"];
        Some(match content.as_array() {
            Some(parts) => parts.iter().map(|part| text_of(&part["text"])).collect(),
            None => text_of(content).to_owned(),
        })
    }
}

fn has_refusal(choice: &Value) -> bool {
    !text_of(&choice["message"]["refusal"]).is_empty()
}

fn filtered() -> Reply {
    Reply::Refused("content filter".into())
}

fn read_error(response: &Response) -> Result<Reply, Fault> {
    let status = response.status;
    let error = &response.json["error"];
    let kind = text_of(&error["type"]);
    let code = text_of(&error["code"]);
    let message = format!("{kind} {code} {}", text_of(&error["message"]));

    let is_named = |ending: &&str| kind.ends_with(ending) || code.ends_with(ending);
    if status == 402 || BALANCE_ERRORS.iter().any(is_named) {
        return Err(Fault::Balance(message));
    }
    let should_retry = response.header("x-should-retry");
    if should_retry == Some("true") || (status == 409 && should_retry.is_none()) {
        return Err(Fault::Retry(message));
    }
    if status == 400 && CONTENT_FILTER_ERRORS.contains(&code) {
        return Ok(filtered());
    }
    let blames_image = code.contains("image") || text_of(&error["param"]).contains("image");
    if (status == 400 && blames_image) || status == 413 {
        return Ok(image_rejected());
    }
    if should_retry == Some("false") {
        return Err(Fault::Stop(message));
    }
    Err(response.fault(&message))
}
