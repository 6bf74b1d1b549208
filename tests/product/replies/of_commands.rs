//! How the lines that a command writes are read.

use super::*;
use crate::commands::{UNCONFINED, line_count, script, set_known};

/// Prints each of an image's known lines, which `|` parts, after its id. One that starts with `>` gets a prefix.
const SAY_LINES: &str = r#"each 'IFS="|" read -ra parts <<<"$(known)"; for part in "${parts[@]}"; do
        [[ -e $image ]] || [[ $part == *late* ]] || exit 7
        [[ $part == ">"* ]] && printf "INFO got "; say "${part#>}"; done'"#;

#[test]
fn a_reply_is_told_from_the_lines_of_a_log() {
    let cases = [
        (
            r#""level": "info", "msg": "loading"|"label": "sad""#,
            "ok sadness",
        ),
        (r#""stage": "loading"|"label": "sad""#, "ok sadness"),
        (r#""status": "processing"|"label": "sad""#, "ok sadness"),
        (r#""status": "ok"|"label": "sad""#, "ok sadness"),
        (r#""label": "face"|"label": "sad""#, "ok sadness"),
        (
            r#""level": "warn", "status": "no_face"|"label": "sad""#,
            "ok sadness",
        ),
        (
            r#""stage": "coarse", "label": "fear"|"label": "sad""#,
            "ok sadness",
        ),
        (r#">"label": "fear"|"label": "sad""#, "ok sadness"),
        (
            r#""label": "sad"|"late": 1, "status": "done""#,
            "ok sadness",
        ),
        (r#""label": "sad"|"late": 1, "label": "fear""#, "ok sadness"),
        (
            r#""label": "sad", "ms": 3|"level": "info", "label": "fear""#,
            "ok sadness",
        ),
        (r#""status": "no_face", "message": "none found""#, "no_face"),
        (
            r#""scores": {"happy": -0.1, "sad": -3, "fear": -Infinity}"#,
            "ok happiness",
        ),
        (r#""scores": {"happy": null, "sad": "0.5"}"#, "ok sadness"),
        (
            r#""scores": {"happy": 0.4, "Joy": 0.4, "sad": 0.2}"#,
            "ok happiness",
        ),
        (
            r#""status": "ok", "scores": {"fear": 3, "contempt": 9}"#,
            "ok fear",
        ),
        (
            r#""label": "The face is not happy, but sad.""#,
            "ok sadness",
        ),
        (r#""status": "refused""#, "refused"),
        (r#""scores": {"anger": 0.5, "sad": 0.5}"#, "invalid"),
        (r#""scores": {"anger": 0}"#, "invalid"),
        (r#""scores": {"happy": NaN, "sad": 0.5}"#, "invalid"),
        (
            r#""label": "sad", "late": 1|"label": "fear", "late": 1"#,
            "invalid",
        ),
        (
            r#""status": "no_face", "late": 1|"label": "sad", "message": "late""#,
            "invalid",
        ),
        (
            r#""label": "sad", "message": "ok"|"status": "no_face""#,
            "invalid",
        ),
        (
            r#""label": "sad", "msg": "a"|"label": "fear", "msg": "b""#,
            "invalid",
        ),
        (
            r#""status": "no_face", "msg": "a"|"label": "sad", "ms": 3"#,
            "ok sadness",
        ),
        (r#""label": "sad", "error": null"#, "ok sadness"),
        (
            r#""status": "no_face", "error": "No face found""#,
            "no_face",
        ),
    ];
    let sandbox = Sandbox::noisy(18, &ONE_TARGET);
    sandbox.edit("fer-audit.toml", "cropped", "scene");
    set_known(&sandbox, |number, _| {
        cases
            .get(number)
            .map_or("\"label\": \"sad\"", |case| case.0)
            .into()
    });
    script(&sandbox, SAY_LINES, "restarts = 0");
    sandbox.run(AUDIT).judged();
    assert_eq!(
        sandbox.answers()[..cases.len()],
        cases.map(|(_, wanted)| wanted)
    );
    sandbox.verify("audits/it").exits(0);
}

#[test]
fn an_empty_reply_or_a_log_before_a_crash_is_no_answer() {
    let sandbox = Sandbox::targets(1);
    for first_start in [
        r#"say "\"scores\": {}""#,
        r#"say "\"label\": \"sad\", \"error\": \"no memory\"""#,
        r#"say "\"stage\": 1"; exit 1"#,
    ] {
        let body = format!(
            "[[ -e ../ran ]] && first= || first=1; touch ../ran\n\
                 each 'if [[ $first ]] && ((n > 4)); then {first_start}; else say \"$happy\"; fi'; [[ $first ]] || rm ../ran"
        );
        script(&sandbox, &body, UNCONFINED);
        sandbox.run(AUDIT).judged();
        assert_eq!(sandbox.answers(), ["ok happiness"; 14]);
    }
    script(&sandbox, r#"each 'say "\"label\": \"\""'"#, "restarts = 0");
    sandbox
        .run(AUDIT)
        .exits(4)
        .says("gave an empty reply in place of an answer");
}

#[test]
fn a_value_of_env_changes_no_answer_and_is_not_kept() {
    let sandbox = Sandbox::targets(1);
    let body = r#"each 'say "\"label\": \"It may be fear. Final answer: $USUAL\""'"#;
    script(&sandbox, body, "env = { USUAL = \"surprise\" }");
    for options in ["", " --rejudge"] {
        sandbox.run(&format!("{AUDIT}{options}")).judged();
        assert_eq!(sandbox.answers(), ["ok surprise"; 14]);
    }
    assert!(!sandbox.contents("").contains("answer: surprise"));
}

#[test]
fn the_folds_of_a_learner_are_counted_together() {
    let sandbox = Sandbox::noisy(5, &["split = \"cross-validate\""]);
    let body = r#"read -r _; echo >>../starts; echo '{"ready": true}'
            each 'if [[ $(known) == bad && ! -e ../mended ]]; then say "\"label\": []"; else say "$happy"; fi'"#;
    let audit_with = |malformed: usize| {
        set_known(&sandbox, |number, _| {
            if number < malformed { "bad" } else { "good" }.into()
        });
        script(
            &sandbox,
            body,
            &format!("{UNCONFINED}\nlearns = true\nseeds = 1"),
        );
        sandbox.run(AUDIT)
    };
    // One is a seventh of its fold.
    audit_with(1).judged();
    audit_with(2).exits(2).says("2 of the 35 test images");
    sandbox.write("../mended", "");
    let starts = line_count(&sandbox, "../starts");
    sandbox.run(AUDIT).judged();
    assert_eq!(sandbox.answers(), ["ok happiness"; 35]);
    assert_eq!(line_count(&sandbox, "../starts"), starts + 1);
}

#[test]
fn replies_in_the_wrong_form_are_signed_on_no_path() {
    let sandbox = Sandbox::targets(1);
    let body = r#"each 'echo >>../asked; if [[ -e ../mended ]]; then say "$happy"; else say "\"emotion\": \"glad\""; fi'"#;
    script(&sandbox, body, UNCONFINED);
    let cause = "7 of the 7 test images of `a` are malformed (no `scores`, `label` or `status`: 7)";
    sandbox
        .run("plan --candidate it.toml --out plan.json")
        .exits(0);
    sandbox
        .run("work plan.json --index 0 --device cpu")
        .exits(2)
        .says(cause);
    sandbox.run("certify --plan plan.json").exits(2).says(cause);
    sandbox
        .run(&format!("{AUDIT} --rejudge"))
        .exits(2)
        .says(cause);
    assert_eq!(line_count(&sandbox, "../asked"), 14);
    sandbox.run(AUDIT).exits(2).says("\"emotion\": \"glad\"");
    assert!(!sandbox.path("audits/it").exists());

    sandbox.write("../mended", "");
    sandbox.run(AUDIT).judged();
    assert_eq!(sandbox.answers(), ["ok happiness"; 14]);
    assert!(
        sandbox
            .read("audits/it/report.md")
            .contains("too many replies were malformed")
    );
    assert!(!sandbox.contents("audits").contains("glad"));
}
