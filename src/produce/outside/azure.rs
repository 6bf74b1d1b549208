//! Archived replies of Microsoft's Azure Face, whose emotion attribute is retired.

use serde_json::Value;

use crate::produce::service::{IMAGE_REJECTED, largest};
use crate::record::evidence::Reply;

/// The service's own spelling, or its Python client's.
fn field<'a>(value: &'a Value, names: [&str; 2]) -> &'a Value {
    value.get(names[0]).unwrap_or(&value[names[1]])
}

/// An archived throttle or account fault is a missing result, and so an error.
pub fn read(reply: &Value) -> Result<Reply, String> {
    let Some(faces) = reply.as_array() else {
        let codes = [
            &reply["error"]["innererror"]["code"],
            &reply["error"]["code"],
        ]
        .map(Value::as_str);
        if codes
            .into_iter()
            .flatten()
            .any(|code| ["InvalidImage", "InvalidImageSize"].contains(&code))
        {
            return Ok(Reply::Refused(IMAGE_REJECTED.into()));
        }
        return Err(match codes.into_iter().flatten().next() {
            Some(code) => {
                format!(
                    "the service's error `{code}` is no answer; supply one, or leave the image out of the corpus"
                )
            }
            None => "its `reply` is neither a list of faces nor an error".into(),
        });
    };
    let side =
        |face: &Value, name: &str| field(face, ["faceRectangle", "face_rectangle"])[name].as_f64();
    let Some(face) = largest(faces, |face| {
        Some(side(face, "width")? * side(face, "height")?)
    }) else {
        return Ok(Reply::NoFace);
    };
    let scores = face
        .get("scores")
        .unwrap_or(&field(face, ["faceAttributes", "face_attributes"])["emotion"]);
    let scores = scores
        .as_object()
        .ok_or("its face has no `emotion`, which that call did not ask for")?;
    let named = scores
        .iter()
        .filter(|(label, _)| *label != "additional_properties");
    Ok(Reply::scores(
        named.map(|(label, score)| (label.clone(), score.as_f64())),
    ))
}
