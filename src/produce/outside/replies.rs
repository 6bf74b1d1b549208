//! Rules for reading replies that several kinds of candidate share.

use serde_json::Value;

use crate::record::evidence::Reply;

/// The cause of a refusal that is about the image's format or size.
const IMAGE_REJECTED: &str = "image rejected";

/// The reply for an image whose format or size was not accepted.
pub fn image_rejected() -> Reply {
    Reply::Refused(IMAGE_REJECTED.into())
}

/// The reply of a model that chose not to answer.
pub fn declined() -> Reply {
    Reply::Refused("declined".into())
}

/// Whether a reply, if every image got it, would show a fault of the set-up and nothing of the model.
pub fn is_unusable(reply: &Reply) -> bool {
    match reply {
        Reply::Invalid(_) => true,
        Reply::Refused(cause) => cause == IMAGE_REJECTED,
        Reply::Scores(_) | Reply::Label(_) | Reply::NoFace => false,
    }
}

/// The face that counts when several were found: the largest, and the first of equal ones.
pub fn largest_face(faces: &[Value], area: impl Fn(&Value) -> Option<f64>) -> Option<&Value> {
    let area = |face: &Value| area(face).unwrap_or(0.0);
    // `max_by` gives the last of equal items.
    let reversed = faces.iter().rev();
    reversed.max_by(|one, other| area(one).total_cmp(&area(other)))
}

/// A field of a JSON object that goes by either of two names.
pub fn either_field<'a>(object: &'a Value, name: &str, other_name: &str) -> &'a Value {
    object.get(name).unwrap_or(&object[other_name])
}
