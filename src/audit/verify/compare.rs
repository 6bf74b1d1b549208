//! Compares two reports as JSON. Keys, lengths and words must be the same, and numbers must be very near.

use serde_json::Value;

/// The key under which a report holds the mixed model.
const MIXED_MODEL: &str = "size_effect";

/// How far a stated number may lie from the computed one: relatively, or absolutely for a number under 1.
#[derive(Clone, Copy)]
pub struct Tolerances {
    /// Mathematical libraries differ in their last digits.
    general: f64,
    /// The mixed model is found by a search, which such a digit can send another way.
    mixed_model: f64,
}

impl Tolerances {
    /// Those that hold for a whole report.
    pub const OF_REPORTS: Self = Self {
        general: 1e-9,
        mixed_model: 1e-3,
    };

    /// Those that hold for everything under a key.
    fn under(mut self, key: &str) -> Self {
        if key == MIXED_MODEL {
            self.general = self.mixed_model;
        }
        self
    }
}

/// The path to the first place where two reports differ, such as `cells[0].images`.
pub fn first_difference(
    stated: &Value,
    computed: &Value,
    tolerances: Tolerances,
) -> Option<String> {
    let path = path_to_difference(stated, computed, tolerances)?;
    Some(path.trim_start_matches('.').to_owned())
}

/// The path is empty if the two values differ in themselves, as in kind or in length.
fn path_to_difference(stated: &Value, computed: &Value, tolerances: Tolerances) -> Option<String> {
    match (stated, computed) {
        (Value::Object(stated), Value::Object(computed)) if stated.len() == computed.len() => {
            for (key, stated) in stated {
                let Some(computed) = computed.get(key) else {
                    return Some(format!(".{key}"));
                };
                if let Some(rest) = path_to_difference(stated, computed, tolerances.under(key)) {
                    return Some(format!(".{key}{rest}"));
                }
            }
            None
        }
        (Value::Array(stated), Value::Array(computed)) if stated.len() == computed.len() => {
            for (index, (stated, computed)) in stated.iter().zip(computed).enumerate() {
                if let Some(rest) = path_to_difference(stated, computed, tolerances) {
                    return Some(format!("[{index}]{rest}"));
                }
            }
            None
        }
        _ if stated == computed || are_near(stated, computed, tolerances.general) => None,
        _ => Some(String::new()),
    }
}

fn are_near(stated: &Value, computed: &Value, tolerance: f64) -> bool {
    match (stated.as_f64(), computed.as_f64()) {
        (Some(stated), Some(computed)) => {
            (stated - computed).abs() <= tolerance * computed.abs().max(1.0)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_last_digits_of_a_number_may_differ() {
        let model = |slope: f64| json!({"size_effect": {"slope": slope}});
        let cases = [
            (json!({"a": 0.5}), json!({"a": 0.5 + 1e-12}), None),
            (json!({"a": 0.5}), json!({"a": 0.5001}), Some("a")),
            (model(0.5), model(0.5001), None),
            (model(0.5), model(0.51), Some("size_effect.slope")),
            (json!({"a": [1, 2]}), json!({"a": [1, 3]}), Some("a[1]")),
            (json!({"a": [1]}), json!({"a": [1, 2]}), Some("a")),
            (json!({"a": {}}), json!({"a": {"b": 1}}), Some("a")),
            (json!({"a": {"b": 1}}), json!({"a": {}}), Some("a")),
            (json!({"a": 1}), json!({"b": 1}), Some("a")),
            (json!({"a": null}), json!({"a": 0}), Some("a")),
        ];
        for (stated, computed, path) in cases {
            let found = first_difference(&stated, &computed, Tolerances::OF_REPORTS);
            assert_eq!(found.as_deref(), path, "{stated} against {computed}");
        }
    }
}
