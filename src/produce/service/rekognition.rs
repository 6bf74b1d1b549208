//! Amazon Rekognition's DetectFaces.

use std::time::SystemTime;

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Credentials, Fault, Limits, Profile, Request, Response, Service, largest, rejected, words,
};
use crate::record::emotion::Emotion;
use crate::record::evidence::{Reply, Rules};
use crate::record::labels::Labels;

const HEADERS: [(&str, &str); 2] = [
    ("content-type", "application/x-amz-json-1.1"),
    ("x-amz-target", "RekognitionService.DetectFaces"),
];

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rekognition {
    region: String,
}

impl Rekognition {
    fn signed(
        &self,
        url: String,
        body: String,
        keys: aws_credential_types::Credentials,
        time: SystemTime,
    ) -> Option<Request> {
        let identity = keys.into();
        let settings = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name("rekognition")
            .time(time);
        let settings = settings
            .settings(SigningSettings::default())
            .build()
            .ok()?
            .into();
        let request = SignableRequest::new(
            "POST",
            &url,
            HEADERS.into_iter(),
            SignableBody::Bytes(body.as_bytes()),
        )
        .ok()?;
        let signature = sign(request, &settings).ok()?.into_parts().0;
        let headers = HEADERS
            .into_iter()
            .chain(signature.headers())
            .map(|(name, value)| (name.into(), value.into()));
        Some(Request {
            headers: headers.collect(),
            url,
            body: body.into(),
        })
    }
}

impl Service for Rekognition {
    fn profile(&self) -> Profile {
        let labels = [
            ("calm", Some(Emotion::Neutral)),
            ("confused", None),
            ("unknown", None),
        ];
        Profile {
            endpoint: format!(
                "https://rekognition.{}.amazonaws.com",
                crate::util::text::slug(&self.region)
            ),
            rate: 5.0,
            credentials: [&["access_key_id", "secret_access_key"], &["session_token"]],
            limits: Limits {
                least_side: 80,
                most_side: 10_000,
                most_bytes: 5 << 20,
            },
            rules: Rules {
                labels: Labels(labels.map(|(label, class)| (label.into(), class)).into()),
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
        let (id, secret) = (
            credentials.need("access_key_id"),
            credentials.need("secret_access_key"),
        );
        let token = credentials.get("session_token").map(str::to_owned);
        let keys = aws_credential_types::Credentials::new(id, secret, token, None, "fer-audit");
        let body = format!(
            r#"{{"Image":{{"Bytes":"{}"}},"Attributes":["EMOTIONS"]}}"#,
            BASE64_STANDARD.encode(png)
        );
        self.signed(format!("{endpoint}/"), body, keys, SystemTime::now())
            .ok_or_else(|| "its request cannot be signed".into())
    }

    fn read(&self, response: &Response) -> Result<Reply, Fault> {
        let json = &response.json;
        let either = |names: [&str; 2]| words(json.get(names[0]).unwrap_or(&json[names[1]]));
        let code = either(["__type", "Code"])
            .rsplit('#')
            .next()
            .unwrap_or_default();
        let said = format!("{code} {}", either(["Message", "message"]));
        let faces = match (code, json["FaceDetails"].as_array()) {
            ("", Some(faces)) if response.status == 200 => faces,
            (
                "ProvisionedThroughputExceededException"
                | "ThrottlingException"
                | "InternalServerError",
                _,
            ) => {
                return Err(Fault::Retry(said));
            }
            (
                "InvalidImageFormatException"
                | "ImageTooLargeException"
                | "InvalidParameterException",
                _,
            ) => {
                return rejected();
            }
            _ => return Err(response.fault(&said)),
        };
        let area = |face: &Value| {
            Some(face["BoundingBox"]["Width"].as_f64()? * face["BoundingBox"]["Height"].as_f64()?)
        };
        let Some(face) = largest(faces, area) else {
            return Ok(Reply::NoFace);
        };
        let emotions = face["Emotions"].as_array().into_iter().flatten();
        Ok(Reply::scores(emotions.map(|one| {
            (
                words(&one["Type"]).to_lowercase(),
                one["Confidence"].as_f64(),
            )
        })))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A vector on which botocore and a calculation by hand agree.
    #[test]
    fn the_signature_matches_an_independent_vector() {
        let service = Rekognition {
            region: "us-east-1".into(),
        };
        let keys = aws_credential_types::Credentials::new("id", "test-secret", None, None, "test");
        let body = r#"{"Image":{"Bytes":"AAAA"},"Attributes":["EMOTIONS"]}"#;
        let time = httpdate::parse_http_date("Mon, 01 Jan 2024 00:00:00 GMT").unwrap();
        let request = service
            .signed(service.profile().endpoint + "/", body.into(), keys, time)
            .unwrap();
        let wanted = "Signature=def2b969527ad914c774ae51f9f1a756071594d7a8c16bfe9f71f9f6d0ad8ed9";
        assert!(
            request
                .headers
                .iter()
                .any(|(name, value)| name == "authorization" && value.ends_with(wanted))
        );
    }
}
