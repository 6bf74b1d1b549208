//! Google Cloud Vision's face detection, which ranks four emotions.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Credentials, Fault, Limits, Profile, Request, Response, Service, largest, rejected, words,
};
use crate::record::evidence::{Reply, Rules};

const LIKELIHOODS: [&str; 5] = [
    "VERY_UNLIKELY",
    "UNLIKELY",
    "POSSIBLE",
    "LIKELY",
    "VERY_LIKELY",
];
const POSSIBLE: f64 = 3.0;
const INVALID_ARGUMENT: u64 = 3;
/// DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, INTERNAL and UNAVAILABLE.
const PASSING_FAULTS: [u64; 4] = [4, 8, 13, 14];

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Vision {
    model: String,
    /// The project that pays, which a user's access token needs.
    #[serde(skip_serializing)]
    project: Option<String>,
}

impl Default for Vision {
    fn default() -> Self {
        Self {
            model: "builtin/stable".into(),
            project: None,
        }
    }
}

impl Service for Vision {
    fn profile(&self) -> Profile {
        Profile {
            endpoint: "https://vision.googleapis.com".into(),
            rate: 10.0,
            credentials: [&[], &["api_key", "access_token"]],
            // 10 MB of JSON, in base64.
            limits: Limits {
                least_side: 1,
                most_side: usize::MAX,
                most_bytes: 7_490_000,
            },
            rules: Rules {
                least_score: Some(POSSIBLE),
                ranks: true,
                ..Rules::default()
            },
            drift_tolerance: 0.01,
        }
    }

    fn request(
        &self,
        endpoint: &str,
        png: &[u8],
        credentials: &Credentials,
    ) -> Result<Request, String> {
        let (name, value) = match (credentials.get("api_key"), credentials.get("access_token")) {
            (Some(key), None) => ("x-goog-api-key", key.to_owned()),
            (None, Some(token)) => ("authorization", format!("Bearer {token}")),
            _ => {
                return Err(
                    "under `[credentials]`, give either `api_key` or `access_token`".into(),
                );
            }
        };
        let mut headers = vec![
            ("content-type".into(), "application/json".into()),
            (name.into(), value),
        ];
        headers.extend(
            self.project
                .clone()
                .map(|project| ("x-goog-user-project".into(), project)),
        );
        let feature = json!({"type": "FACE_DETECTION", "maxResults": 100, "model": self.model});
        let body = json!({"requests": [{"image": {"content": BASE64_STANDARD.encode(png)}, "features": [feature]}]});
        Ok(Request {
            url: format!("{endpoint}/v1/images:annotate"),
            headers,
            body: body.to_string().into(),
        })
    }

    fn read(&self, response: &Response) -> Result<Reply, Fault> {
        let (result, whole) = (&response.json["responses"][0], &response.json["error"]);
        if response.status != 200 || !result.is_object() {
            return Err(response.fault(&format!(
                "{} {}",
                words(&whole["status"]),
                words(&whole["message"])
            )));
        }
        // A failure on one image comes inside a reply that succeeded.
        if let Some(error) = result.get("error") {
            let said = format!("code {} {}", error["code"], words(&error["message"]));
            return match error["code"].as_u64().unwrap_or_default() {
                INVALID_ARGUMENT => rejected(),
                code if PASSING_FAULTS.contains(&code) => Err(Fault::Retry(said)),
                _ => Err(Fault::Stop(said)),
            };
        }
        // Protobuf's JSON leaves out zeros and empty lists.
        let extent = |face: &Value, axis: &str| {
            let edges = face["boundingPoly"]["vertices"]
                .as_array()?
                .iter()
                .map(|vertex| vertex[axis].as_i64().unwrap_or(0));
            Some(edges.clone().max()? as f64 - edges.min()? as f64)
        };
        let faces = result["faceAnnotations"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        let Some(face) = largest(faces, |face| Some(extent(face, "x")? * extent(face, "y")?))
        else {
            return Ok(Reply::NoFace);
        };
        let rank = |label: &str| {
            let place = LIKELIHOODS
                .iter()
                .position(|name| face[format!("{label}Likelihood")] == *name)?;
            Some((label.to_owned(), Some(place as f64 + 1.0)))
        };
        Ok(Reply::scores(
            ["anger", "joy", "sorrow", "surprise"]
                .into_iter()
                .filter_map(rank),
        ))
    }
}
