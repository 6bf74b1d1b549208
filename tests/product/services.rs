//! Each vendor's requests, replies and errors, against loopback mocks.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::fixtures::AUDIT;
use crate::mock::{Answer, Call, Mock, answer};
use crate::support::{Ran, Sandbox, finish};

pub const MARKER: &str = "marker-SECRET-0123456789";
/// No probes, and no waiting.
pub const QUICK: &str =
    "size_limits = \"ignore\"\nrate = 5000\nbackoff = 0\nconcurrency = 1\nprobes = 0";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Rekognition,
    Facepp,
    Google,
    Openai,
}

impl Service {
    pub const ALL: [Self; 4] = [Self::Rekognition, Self::Facepp, Self::Google, Self::Openai];

    pub fn declare(self, sandbox: &Sandbox, mock: &Mock, keys: &str) {
        let (kind, own, credentials): (_, _, &[_]) = match self {
            Self::Rekognition => (
                "rekognition",
                "region = \"eu-west-1\"",
                &["access_key_id", "secret_access_key", "session_token"],
            ),
            Self::Facepp => ("facepp", "", &["api_key", "api_secret"]),
            Self::Google => ("google-vision", "", &["api_key"]),
            Self::Openai => ("openai", "model = \"m\"", &["api_key"]),
        };
        let credentials: String = credentials
            .iter()
            .map(|name| format!("{name} = {{ env = \"VENDOR_KEY\" }}\n"))
            .collect();
        sandbox.candidate(
            kind,
            &format!(
                "trained_on = []\nendpoint = \"{}\"\n{own}\n{keys}\n[credentials]\n{credentials}",
                mock.address
            ),
        );
    }

    /// A reply that says happiness, of the larger of two faces.
    pub fn happy(self) -> Value {
        let (small, large) = match self {
            Self::Rekognition => {
                let face = |side, emotions| json!({"BoundingBox": {"Width": side, "Height": side}, "Emotions": emotions});
                let emotions = json!([{"Type": "SAD", "Confidence": 9}, {"Type": "CONFUSED", "Confidence": 80}, {"Type": "HAPPY", "Confidence": 30}]);
                (
                    face(0.1, json!([{"Type": "FEAR", "Confidence": 99}])),
                    face(0.5, emotions),
                )
            }
            Self::Facepp => {
                let emotion = json!({"emotion": {"happiness": 90.0, "neutral": 10.0}});
                (
                    json!({"face_rectangle": {"width": 9, "height": 9}}),
                    json!({"face_rectangle": {"width": 99, "height": 99}, "attributes": emotion}),
                )
            }
            Self::Google => {
                let face = |side, joy| json!({"boundingPoly": {"vertices": [{}, {"x": side, "y": side}]}, "joyLikelihood": joy, "angerLikelihood": "POSSIBLE"});
                (face(9, "UNLIKELY"), face(99, "LIKELY"))
            }
            Self::Openai => {
                return chat(
                    "stop",
                    json!({"content": "{\"label\":\"happiness\"}", "refusal": null}),
                );
            }
        };
        self.faces(json!([small, large]))
    }

    fn faces(self, faces: Value) -> Value {
        match self {
            Self::Rekognition => json!({"FaceDetails": faces}),
            Self::Facepp => json!({"faces": faces}),
            _ => json!({"responses": [{"faceAnnotations": faces}]}),
        }
    }

    /// The image of a request, after checking the request's form.
    pub fn image(self, call: &Call) -> Vec<u8> {
        let header = |name: &str| {
            call.headers
                .iter()
                .find(|(found, _)| found == name)
                .map_or("", |(_, value)| value)
        };
        let body: Value = serde_json::from_slice(&call.body).unwrap_or_default();
        let encoded = match self {
            Self::Rekognition => {
                assert_eq!(
                    (header("x-amz-target"), &body["Attributes"]),
                    ("RekognitionService.DetectFaces", &json!(["EMOTIONS"]))
                );
                assert!(
                    header("authorization").contains("/eu-west-1/rekognition/aws4_request")
                        && header("x-amz-security-token") == MARKER
                );
                &body["Image"]["Bytes"]
            }
            Self::Facepp => {
                let form = String::from_utf8_lossy(&call.body);
                assert!(
                    call.url == "/facepp/v3/detect"
                        && form.contains("\"return_attributes\"\r\n\r\nemotion\r\n")
                        && form.contains(MARKER)
                );
                let (start, boundary) = (
                    form.find("image/png\r\n\r\n").unwrap() + 13,
                    header("content-type").split_once('=').unwrap().1,
                );
                return call.body[start..]
                    .strip_suffix(format!("\r\n--{boundary}--\r\n").as_bytes())
                    .unwrap()
                    .to_vec();
            }
            Self::Google => {
                assert_eq!(
                    (&*call.url, header("x-goog-api-key")),
                    ("/v1/images:annotate", MARKER)
                );
                &body["requests"][0]["image"]["content"]
            }
            Self::Openai => {
                assert!(
                    call.url == "/chat/completions"
                        && header("authorization") == format!("Bearer {MARKER}")
                        && body["store"] == false
                );
                &body["messages"][0]["content"][1]["image_url"]["url"]
            }
        };
        BASE64_STANDARD
            .decode(
                encoded
                    .as_str()
                    .unwrap()
                    .trim_start_matches("data:image/png;base64,"),
            )
            .unwrap()
    }
}

pub fn chat(finish_reason: &str, message: Value) -> Value {
    json!({"model": "m-1", "choices": [{"finish_reason": finish_reason, "message": message}]})
}

pub fn audit(sandbox: &Sandbox, options: &str) -> Ran {
    finish(
        sandbox
            .command(format!("{AUDIT} {options}").trim())
            .env("VENDOR_KEY", MARKER),
    )
}

enum Effect {
    Retry,
    /// Final for the image, with this answer.
    Gives(&'static str),
    /// Ends the run with this exit code.
    Stop(i32),
}

use Effect::{Gives, Retry, Stop};

/// Each row is the reply to the third call of an audit of seven images.
fn check(service: Service, rows: Vec<(u16, Value, Effect)>) {
    let sandbox = Sandbox::noisy(1, &["split = \"test\"\nupload = true"]);
    let mut pictures: Vec<_> = sandbox.shots().into_iter().map(|shot| shot.png).collect();
    pictures.sort();
    let usual =
        [500, 502, 503, 504, 200].map(|status| (status, json!("<html>Bad gateway</html>"), Retry));
    for (status, body, effect) in rows.into_iter().chain(usual) {
        let (row, text) = (
            format!("{service:?} {status} {body}"),
            body.as_str().map_or(body.to_string(), String::from),
        );
        let mock = Mock::new(move |call| {
            if call.number == 2 {
                answer(status, &text)
            } else {
                answer(200, service.happy())
            }
        });
        service.declare(&sandbox, &mock, QUICK);
        if let Stop(code) = effect {
            let _ = std::fs::remove_dir_all(sandbox.path("audits"));
            assert_eq!(audit(&sandbox, "--afresh").code, code, "{row}");
            assert!(
                mock.calls().len() == 3 && !sandbox.path("audits").exists(),
                "{row}"
            );
            audit(&sandbox, "").judged();
        } else {
            audit(&sandbox, "--afresh").judged();
        }
        let (mut wanted, mut found) = (vec!["ok happiness"; 7], sandbox.answers());
        let mut calls = 8;
        if let Gives(given) = effect {
            (wanted[0], calls) = (given, 7);
        }
        wanted.sort_unstable();
        found.sort();
        assert_eq!(found, wanted, "{row}");
        assert_eq!(mock.calls().len(), calls, "{row}");
        let mut sent: Vec<_> = mock
            .calls()
            .iter()
            .map(|call| service.image(call))
            .collect();
        sent.sort();
        sent.dedup();
        assert!(sent == pictures, "{row}");
    }
}

#[test]
fn rekognition() {
    let error = |name: &str| json!({"__type": name, "Code": name, "Message": "words"});
    let only = |label: &str| {
        Service::Rekognition.faces(json!([{"Emotions": [{"Type": label, "Confidence": 71.2}]}]))
    };
    let rows = vec![
        (400, error("ProvisionedThroughputExceededException"), Retry),
        (400, error("ThrottlingException"), Retry),
        (
            400,
            json!({"__type": "com.amazon#ThrottlingException", "message": "words"}),
            Retry,
        ),
        (500, error("ThrottlingException"), Retry),
        (500, error("InternalServerError"), Retry),
        (400, error("InvalidImageFormatException"), Gives("refused")),
        (400, error("ImageTooLargeException"), Gives("refused")),
        (400, error("InvalidParameterException"), Gives("refused")),
        (400, error("AccessDeniedException"), Stop(2)),
        (400, error("InvalidS3ObjectException"), Stop(2)),
        (400, error("UnrecognizedClientException"), Stop(2)),
        (403, error("InvalidSignatureException"), Stop(2)),
        (400, error("ExpiredTokenException"), Stop(2)),
        (200, json!({}), Retry),
        (200, json!({"FaceDetails": []}), Gives("no_face")),
        (200, only("CALM"), Gives("ok neutral")),
        (200, only("UNKNOWN"), Gives("invalid")),
    ];
    check(Service::Rekognition, rows);
}

#[test]
fn face_plus_plus() {
    let error = |code: &str| json!({"request_id": "1", "error_message": code});
    let rows = vec![
        (403, error("CONCURRENCY_LIMIT_EXCEEDED"), Retry),
        (500, error("INTERNAL_ERROR"), Retry),
        (412, error("IMAGE_DOWNLOAD_TIMEOUT"), Retry),
        (
            400,
            error("IMAGE_ERROR_UNSUPPORTED_FORMAT: image_file"),
            Gives("refused"),
        ),
        (
            400,
            error("INVALID_IMAGE_SIZE:image_file"),
            Gives("refused"),
        ),
        (400, error("IMAGE_FILE_TOO_LARGE"), Gives("refused")),
        (400, error("INVALID_IMAGE_URL"), Gives("refused")),
        (413, json!("Request Entity Too Large"), Gives("refused")),
        (401, error("AUTHENTICATION_ERROR"), Stop(2)),
        (
            403,
            error("AUTHORIZATION_ERROR: Insufficient Account Balance."),
            Stop(4),
        ),
        (403, error("INSUFFICIENT_PERMISSION"), Stop(2)),
        (400, error("MISSING_ARGUMENTS: api_key"), Stop(2)),
        (400, error("BAD_ARGUMENTS"), Stop(2)),
        (400, error("COEXISTENCE_ARGUMENTS"), Stop(2)),
        (404, error("API_NOT_FOUND"), Stop(2)),
        (200, json!({"faces": []}), Gives("no_face")),
        (
            200,
            json!({"faces": [{"face_rectangle": {"width": 9, "height": 9}}]}),
            Gives("invalid"),
        ),
    ];
    check(Service::Facepp, rows);
}

#[test]
fn google_vision() {
    let inner = |code: u8| json!({"responses": [{"error": {"code": code, "message": "words"}}]});
    let whole = |status: &str| json!({"error": {"message": "words", "status": status}});
    let face = |joy: &str, sorrow: &str| {
        Service::Google.faces(json!([{"joyLikelihood": joy, "sorrowLikelihood": sorrow}]))
    };
    let mut rows = vec![
        (200, inner(3), Gives("refused")),
        (200, inner(7), Stop(2)),
        (200, inner(16), Stop(2)),
        (429, whole("RESOURCE_EXHAUSTED"), Retry),
        (400, whole("INVALID_ARGUMENT"), Stop(2)),
        (403, whole("PERMISSION_DENIED"), Stop(2)),
        (401, whole("UNAUTHENTICATED"), Stop(2)),
        (200, json!({"responses": [{}]}), Gives("no_face")),
        (200, face("UNLIKELY", "VERY_UNLIKELY"), Gives("ok neutral")),
        (200, face("LIKELY", "LIKELY"), Gives("invalid")),
        (200, face("UNKNOWN", "UNKNOWN"), Gives("invalid")),
    ];
    rows.extend([4, 8, 13, 14].map(|code| (200, inner(code), Retry)));
    check(Service::Google, rows);
}

#[test]
fn chat_completions() {
    let error = |kind: &str, code: &str| json!({"error": {"message": "words", "type": kind, "param": null, "code": code}});
    let content = |content: Value| chat("stop", json!({"content": content}));
    let mut rows = vec![
        (429, error("insufficient_quota", ""), Stop(4)),
        (
            400,
            error("invalid_request_error", "image_parse_error"),
            Gives("refused"),
        ),
        (413, json!("too large"), Gives("refused")),
        (
            400,
            error("invalid_request_error", "unsupported_parameter"),
            Stop(2),
        ),
        (200, error("server_error", ""), Retry),
        (
            200,
            chat("stop", json!({"content": null, "refusal": "I cannot"})),
            Gives("refused"),
        ),
        (
            200,
            chat("content_filter", json!({"content": null})),
            Gives("refused"),
        ),
        (
            200,
            chat("length", json!({"content": "{\"lab"})),
            Gives("invalid"),
        ),
        (200, content(json!(null)), Gives("invalid")),
        (
            200,
            content(json!("{\"label\": \"smug\"}")),
            Gives("invalid"),
        ),
        (
            200,
            content(json!("{\"label\": \"no_face\"}")),
            Gives("no_face"),
        ),
        (
            200,
            content(json!("```json\n{\"label\": \"fear\"}\n```")),
            Gives("ok fear"),
        ),
        (200, content(json!("Sad.")), Gives("ok sadness")),
    ];
    rows.extend(
        [408, 409, 429].map(|status| (status, error("requests", "rate_limit_exceeded"), Retry)),
    );
    rows.extend(
        [401, 403, 404].map(|status| (status, error("invalid_request_error", ""), Stop(2))),
    );
    let no_money = [
        "insufficient_quota",
        "credit_balance_exhausted",
        "billing_not_active",
        "project_spend_limit_exceeded",
    ];
    rows.extend(no_money.map(|code| (429, error("billing", code), Stop(4))));
    check(Service::Openai, rows);

    let sandbox = Sandbox::targets(1);
    for (status, should_retry, calls) in [(400, "true", 15), (500, "false", 1)] {
        let refusal = move || Answer {
            headers: vec![("x-should-retry", should_retry.into())],
            ..answer(status, "")
        };
        let mock = Mock::new(move |call| {
            if call.number == 0 {
                refusal()
            } else {
                answer(200, Service::Openai.happy())
            }
        });
        Service::Openai.declare(&sandbox, &mock, QUICK);
        assert_eq!(
            (audit(&sandbox, "").code == 2, mock.calls().len()),
            (calls == 1, calls)
        );
    }
}
