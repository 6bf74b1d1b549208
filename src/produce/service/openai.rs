//! Any vision model behind OpenAI's chat completions. It gives one label, and no scores.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Credentials, Fault, Limits, Profile, Request, Response, Service, rejected, words};
use crate::record::emotion::Emotion;
use crate::record::evidence::{Reply, Rules};

const NO_FACE: &str = "no_face";
const PROMPT: &str = "Which expression does the largest face in this image show? Answer with one label: anger, disgust, \
    fear, happiness, sadness, surprise or neutral. If there is no face, answer no_face.";
const NO_MONEY: [&str; 4] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "spend_limit_exceeded",
];

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chat {
    model: String,
    #[serde(default = "default_prompt")]
    prompt: String,
    detail: Option<String>,
    /// Added to each request, or put in place of our own.
    parameters: Option<Map<String, Value>>,
    /// Parameters of ours that this model or server rejects.
    omit: Option<Vec<String>>,
}

fn default_prompt() -> String {
    PROMPT.into()
}

impl Service for Chat {
    fn profile(&self) -> Profile {
        Profile {
            endpoint: "https://api.openai.com/v1".into(),
            rate: 2.0,
            credentials: [&[], &["api_key"]],
            limits: Limits {
                least_side: 1,
                most_side: usize::MAX,
                most_bytes: 15_000_000,
            },
            rules: Rules::default(),
            // Such a model does not quite repeat itself, even at temperature 0.
            drift_tolerance: 0.25,
        }
    }

    fn request(
        &self,
        endpoint: &str,
        png: &[u8],
        credentials: &Credentials,
    ) -> Result<Request, String> {
        let labels: Vec<_> = Emotion::ALL
            .map(Emotion::name)
            .into_iter()
            .chain([NO_FACE])
            .collect();
        let schema = json!({
            "type": "object", "additionalProperties": false, "required": ["label"],
            "properties": {"label": {"type": "string", "enum": labels}},
        });
        let mut image =
            json!({"url": format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png))});
        self.detail
            .iter()
            .for_each(|detail| image["detail"] = json!(detail));
        let content = json!([{"type": "text", "text": self.prompt}, {"type": "image_url", "image_url": image}]);
        // Without `store`, the project's own setting decides whether the images are kept.
        let mut body = json!({
            "model": self.model, "store": false, "temperature": 0, "max_completion_tokens": 4096,
            "messages": [{"role": "user", "content": content}],
            "response_format": {"type": "json_schema", "json_schema": {"name": "expression", "strict": true, "schema": schema}},
        });
        let fields = body.as_object_mut().expect("made above");
        fields.retain(|name, _| !self.omit.iter().flatten().any(|omitted| omitted == name));
        fields.extend(self.parameters.clone().unwrap_or_default());
        let mut headers = vec![("content-type".into(), "application/json".into())];
        headers.extend(
            credentials
                .get("api_key")
                .map(|key| ("authorization".into(), format!("Bearer {key}"))),
        );
        Ok(Request {
            url: format!("{endpoint}/chat/completions"),
            headers,
            body: body.to_string().into(),
        })
    }

    fn read(&self, response: &Response) -> Result<Reply, Fault> {
        let choice = &response.json["choices"][0];
        let message = &choice["message"];
        if response.status != 200 || !message.is_object() || choice["finish_reason"] == "error" {
            return failure(response);
        }
        // A server that ignores the schema may answer with a bare word, or put the JSON in a fence.
        let content = words(&message["content"])
            .trim()
            .trim_start_matches("```json")
            .trim_matches('`');
        let parsed: Value = serde_json::from_str(content).unwrap_or_default();
        let label = parsed["label"]
            .as_str()
            .unwrap_or(content)
            .trim_matches(|character: char| !character.is_alphabetic());
        Ok(
            match (words(&choice["finish_reason"]), Emotion::parse(label)) {
                _ if !words(&message["refusal"]).is_empty() => Reply::Refused("declined".into()),
                ("content_filter", _) => Reply::Refused("content filter".into()),
                ("length", _) => Reply::Invalid("cut short".into()),
                (_, Some(class)) => Reply::Label(class.name().into()),
                _ if label.eq_ignore_ascii_case(NO_FACE) => Reply::NoFace,
                _ => Reply::Invalid("not one of the labels".into()),
            },
        )
    }
}

fn failure(response: &Response) -> Result<Reply, Fault> {
    let error = &response.json["error"];
    let [kind, code, parameter, message] =
        ["type", "code", "param", "message"].map(|name| words(&error[name]));
    let said = format!("{kind} {code} {message}");
    match (response.status, response.header("x-should-retry")) {
        (status, _)
            if status == 402
                || NO_MONEY
                    .iter()
                    .any(|end| kind.ends_with(end) || code.ends_with(end)) =>
        {
            Err(Fault::Balance(said))
        }
        (_, Some("true")) | (409, None) => Err(Fault::Retry(said)),
        (400, _) if ["content_policy_violation", "content_filter"].contains(&code) => {
            Ok(Reply::Refused("content filter".into()))
        }
        (400, _) if [code, parameter].iter().any(|name| name.contains("image")) => rejected(),
        (413, _) => rejected(),
        (_, Some("false")) => Err(Fault::Stop(said)),
        _ => Err(response.fault(&said)),
    }
}
