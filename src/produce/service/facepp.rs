//! Face++'s Detect, version 3.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Credentials, Fault, Limits, Profile, Request, Response, Service, largest, rejected, words,
};
use crate::record::evidence::{Reply, Rules};
use crate::util::digest::Digest;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FacePlusPlus {}

impl Service for FacePlusPlus {
    fn profile(&self) -> Profile {
        Profile {
            endpoint: "https://api-us.faceplusplus.com".into(),
            rate: 1.0,
            credentials: [&["api_key", "api_secret"], &[]],
            // The limit of 2 MB is on the whole request.
            limits: Limits {
                least_side: 48,
                most_side: 4096,
                most_bytes: 1_998_000,
            },
            rules: Rules::default(),
            drift_tolerance: 0.01,
        }
    }

    fn request(
        &self,
        endpoint: &str,
        png: &[u8],
        credentials: &Credentials,
    ) -> Result<Request, String> {
        // No file holds its own digest.
        let boundary = Digest::of(png).to_string();
        let head =
            |name: &str| format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"");
        let fields = ["api_key", "api_secret"].map(|name| (name, credentials.need(name)));
        let fields = fields.into_iter().chain([("return_attributes", "emotion")]);
        let mut form: String = fields
            .map(|(name, value)| format!("{}\r\n\r\n{value}\r\n", head(name)))
            .collect();
        form += &format!(
            "{}; filename=\"image.png\"\r\nContent-Type: image/png\r\n\r\n",
            head("image_file")
        );
        Ok(Request {
            url: format!("{endpoint}/facepp/v3/detect"),
            headers: vec![(
                "content-type".into(),
                format!("multipart/form-data; boundary={boundary}"),
            )],
            body: [
                form.as_bytes(),
                png,
                format!("\r\n--{boundary}--\r\n").as_bytes(),
            ]
            .concat(),
        })
    }

    fn read(&self, response: &Response) -> Result<Reply, Fault> {
        let said = words(&response.json["error_message"]);
        let faces = match (
            said.split(':').next().unwrap_or_default().trim(),
            response.json["faces"].as_array(),
        ) {
            ("", Some(faces)) if response.status == 200 => faces,
            ("CONCURRENCY_LIMIT_EXCEEDED" | "INTERNAL_ERROR" | "IMAGE_DOWNLOAD_TIMEOUT", _) => {
                return Err(Fault::Retry(said.into()));
            }
            (
                "IMAGE_ERROR_UNSUPPORTED_FORMAT"
                | "INVALID_IMAGE_SIZE"
                | "IMAGE_FILE_TOO_LARGE"
                | "INVALID_IMAGE_URL",
                _,
            ) => {
                return rejected();
            }
            ("AUTHORIZATION_ERROR", _) => return Err(Fault::Balance(said.into())),
            _ if response.status == 413 => return rejected(),
            _ => return Err(response.fault(said)),
        };
        let area = |face: &Value| {
            Some(
                face["face_rectangle"]["width"].as_f64()?
                    * face["face_rectangle"]["height"].as_f64()?,
            )
        };
        let Some(face) = largest(faces, area) else {
            return Ok(Reply::NoFace);
        };
        let scores = face["attributes"]["emotion"]
            .as_object()
            .into_iter()
            .flatten();
        Ok(Reply::scores(
            scores.map(|(label, score)| (label.clone(), score.as_f64())),
        ))
    }
}
