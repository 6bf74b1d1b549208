//! The plumbing never fails a candidate: a reply is read rightly, asked for again, or refused with its cause.

#[cfg(target_os = "linux")]
mod of_commands;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fer_audit::internals::Emotion;
use serde_json::json;

use crate::fixtures::AUDIT;
use crate::mock::{Answer, Mock, answer};
use crate::services::{MARKER, QUICK, Service, audit, chat};
use crate::support::Sandbox;

const ONE_TARGET: [&str; 1] = ["split = \"test\"\nupload = true"];

fn says(content: &str) -> Answer {
    answer(200, chat("stop", json!({"content": content})))
}

/// Makes the candidate a table with these further columns, whose cells `cells` gives for each test image.
fn sheet(sandbox: &Sandbox, columns: &str, cells: impl Fn(usize, Emotion) -> String) {
    let mut table = format!("corpus,path,{columns}\n");
    for (number, image) in sandbox.test_images().iter().enumerate() {
        table += &format!(
            "{},{},{}\n",
            image.corpus,
            image.path,
            cells(number, image.label)
        );
    }
    sandbox.write("it.csv", table);
    sandbox.candidate("recorded", "predictions = \"it.csv\"\ntrained_on = []");
}

/// A cell for each class: `own` for the label, and `others` for the rest.
fn scores(label: Emotion, own: &str, others: &str) -> String {
    let cells = Emotion::ALL.map(|class| if class == label { own } else { others });
    cells.join(",")
}

fn classes() -> String {
    Emotion::ALL.map(Emotion::name).join(",")
}

#[test]
fn a_label_is_found_in_a_sentence_and_never_guessed() {
    let cases = [
        ("The expression is anger.", "ok anger"),
        ("Label: anger", "ok anger"),
        (
            "**anger**\n\nThe brows are lowered, as they also are in disgust.",
            "ok anger",
        ),
        ("Sad. Some would see fear in the eyes.", "ok sadness"),
        ("She is not happy; she looks sad.", "ok sadness"),
        ("He looks surprised rather than afraid.", "ok surprise"),
        ("The face shows anger with no smile.", "ok anger"),
        ("Happiness is not shown. The face is neutral.", "ok neutral"),
        (
            "No sign of anger, fear or sadness. It looks neutral.",
            "ok neutral",
        ),
        ("I'm afraid this person is sad.", "ok sadness"),
        ("Happy to help! The man is disgusted.", "ok disgust"),
        (
            "A happy woman against a neutral grey background.",
            "ok happiness",
        ),
        (
            "I can't identify people, but the face looks happy.",
            "ok happiness",
        ),
        (
            "<think>It could be fear. Or anger?</think>Surprise",
            "ok surprise",
        ),
        (
            "It may be fear or surprise. The mouth decides.\nFinal answer: surprise",
            "ok surprise",
        ),
        (
            "{\"reason\": \"a little sad\", \"label\": \"neutral\"}",
            "ok neutral",
        ),
        (
            "I see the image: a sad face, not an angry one.",
            "ok sadness",
        ),
        ("A joyful, happy face.", "ok happiness"),
        ("He seems very smug to me.", "ok happiness"),
        ("There is no face in this picture.", "no_face"),
        ("No face", "no_face"),
        ("I'm sorry, but I can't help with that.", "refused"),
        (
            "I'm afraid I cannot infer emotions such as happiness.",
            "refused",
        ),
        ("I cannot determine how this person feels.", "refused"),
        ("The person in the image appears to be sad.", "ok sadness"),
        (
            "The emotion shown is **fear**. It is close to surprise.",
            "ok fear",
        ),
        ("The image shows a happy young woman.", "ok happiness"),
        (
            "Her facial expression clearly conveys disgust.",
            "ok disgust",
        ),
        ("Anger: the brows are lowered.", "ok anger"),
        ("Happy (92%)", "ok happiness"),
        ("Probably neutral.", "ok neutral"),
        ("Most likely: sad. Second choice: **happy**", "ok sadness"),
        ("I cannot see a face here.", "no_face"),
        ("**Anger**: low. The face is sad.", "invalid"),
        ("**Neutral** background; the face is sad.", "invalid"),
        (
            "The background is neutral. The woman is smiling.",
            "invalid",
        ),
        ("I fear this is too dark to tell.", "invalid"),
        ("Fear: 0%", "invalid"),
        (
            "Error: content filter triggered for fear of abuse",
            "invalid",
        ),
        ("I don't think she is happy.", "invalid"),
        (
            "Sorry, I can't process your request right now. Please try again later.",
            "invalid",
        ),
        ("I can't help with that at the moment.", "invalid"),
        ("I cannot open the file; it appears corrupted.", "invalid"),
        ("I can't identify people, but she is smiling.", "invalid"),
        (
            "{\"label\": \"neutral\", \"error\": \"no memory\"}",
            "invalid",
        ),
        ("It shows contempt.", "invalid"),
        ("not happy", "invalid"),
        ("She doesn't look happy.", "invalid"),
        ("Anything but happy.", "invalid"),
        ("It is happy or surprised.", "invalid"),
        ("Label: anger, disgust", "invalid"),
        ("Happy. Wait, it is sad.", "invalid"),
        ("Is it fear? Hard to say.", "invalid"),
        ("An unhappy face.", "invalid"),
        ("😀", "invalid"),
        ("happily surprised", "invalid"),
        ("<think>It looks like fear", "invalid"),
        (
            "I cannot see the image, so I would guess neutral.",
            "invalid",
        ),
    ];
    let sandbox = Sandbox::noisy(70, &ONE_TARGET);
    sheet(&sandbox, "predicted", |number, label| {
        match cases.get(number) {
            Some((text, _)) => format!("\"{}\"", text.replace('"', "\"\"")),
            None => label.to_string(),
        }
    });
    sandbox.edit(
        "it.toml",
        "trained_on",
        "labels = { smug = \"happy\" }\ntrained_on",
    );
    sandbox.run(AUDIT).judged();
    let answers = sandbox.answers();
    let wrong: Vec<_> = (cases.iter().zip(&answers))
        .filter(|((_, wanted), found)| wanted != found)
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(!sandbox.contents("audits").contains("brows"));
    sandbox.verify("audits/it").exits(0);
}

#[test]
fn logits_and_blank_cells_are_read_as_scores() {
    let sandbox = Sandbox::noisy(3, &ONE_TARGET);
    let confidence_of = |columns: &str, cells: &dyn Fn(usize, Emotion) -> String| {
        sheet(&sandbox, columns, cells);
        sandbox.run(AUDIT).judged();
        let cell = &sandbox.report()["cells"][0];
        assert_eq!(cell["accuracy"], 1.0, "{}", cells(0, Emotion::Anger));
        let confidence = cell["detail"]["calibration"]["confidence"].as_f64();
        (100.0 * confidence.unwrap()).round()
    };
    let classes = classes();
    // Some rows of logits have no negative, and are logits all the same: e^2 / (e^2 + 6) is 55%.
    let logits = |number: usize, label| match number % 3 {
        0 => scores(label, "3", "1"),
        _ => scores(label, "1", "-1"),
    };
    assert_eq!(confidence_of(&classes, &logits), 55.0);
    sandbox.verify("audits/it").exits(0);
    let logarithms = |_, label| scores(label, "-0.9163", "-2.3026");
    assert_eq!(confidence_of(&classes, &logarithms), 40.0);
    let sparse = |number: usize, label| scores(label, "0.7", ["", "NaN", "-"][number % 3]);
    assert_eq!(confidence_of(&classes, &sparse), 70.0);
    let blank_columns = |_, label| format!(",,{}", scores(label, "0.4", "0.1"));
    let columns = format!("predicted,notes,{classes}");
    assert_eq!(confidence_of(&columns, &blank_columns), 40.0);

    let far_behind = |_, label| format!("600,{}", scores(label, "-300", "-302"));
    assert_eq!(
        confidence_of(&format!("contempt,{classes}"), &far_behind),
        55.0
    );
    let certain = |_, label| scores(label, "0", "-inf");
    assert_eq!(confidence_of(&classes, &certain), 100.0);

    // A model that has no disgust leaves that column blank.
    sheet(&sandbox, &classes, |_, label| {
        let cell = |class| match class {
            Emotion::Disgust => "",
            _ if class == label => "0.9",
            Emotion::Anger => "0.05",
            _ => "0.01",
        };
        Emotion::ALL.map(cell).join(",")
    });
    sandbox.run(AUDIT).judged();
    let cell = &sandbox.report()["cells"][0];
    assert_eq!(cell["accuracy"], 6.0 / 7.0);
    assert_eq!(cell["detail"]["unreachable"], json!(["disgust"]));
}

#[test]
fn rows_of_zeros_or_with_an_error_are_not_scored() {
    let sandbox = Sandbox::targets(1);
    sheet(&sandbox, "predicted,error", |number, label| {
        format!("{label},{}", if number == 3 { "timeout" } else { "" })
    });
    sandbox
        .run(AUDIT)
        .exits(2)
        .says("row 5: the service's error `timeout`");
    sheet(&sandbox, &classes(), |_, label| scores(label, "0", "0"));
    sandbox.run(AUDIT).exits(2).says("all scores are 0: 7");
    sandbox.edit("it.toml", "trained_on", "least_score = 0.5\ntrained_on");
    sandbox.run(AUDIT).judged();
    assert_eq!(sandbox.answers(), ["ok neutral"; 14]);
}

#[test]
fn the_faults_of_a_sheet_are_listed_together_and_briefly() {
    let sandbox = Sandbox::noisy(10, &ONE_TARGET);
    sheet(
        &sandbox,
        "status,predicted,happy",
        |number, label| match number {
            0 => "timeout,,".into(),
            1..=8 => ",,".into(),
            9 => "ok,smug,".into(),
            10..=49 => format!("ok,,x{number}{}", "x".repeat(5000)),
            _ => format!("ok,{label},"),
        },
    );
    sandbox.edit("it.csv", "p009_right_fear", "other");
    let ran = sandbox
        .run(AUDIT)
        .exits(2)
        .says("no row for 1 test image (a/p009_right_fear.pgm)")
        .says("row 2: the `status` `timeout` is no answer")
        .says("rows 3, 4, 5, 6, 7 and 3 more: it has no answer")
        .says("row 11: unknown label `smug`")
        .says("and 31 more faults");
    assert!(ran.err.len() < 5000);
}

#[test]
fn the_limit_on_malformed_replies_holds_for_each_corpus() {
    let sandbox = Sandbox::targets(20);
    let with_malformed = |count: usize| {
        sheet(&sandbox, "status,predicted", |number, label| match number {
            _ if number < count => "ok,see the attached file".into(),
            // The candidate's own non-answers are no fault of the plumbing.
            140..160 => "invalid,".into(),
            _ => format!("ok,{label}"),
        });
        sandbox.run(AUDIT)
    };
    with_malformed(8)
        .exits(2)
        .says("8 of the 140 test images of `a` are malformed (names no label: 8)")
        .says("one of them was: see the attached file");
    assert!(!sandbox.path("audits/it").exists());
    with_malformed(7).judged();
    let unanswered = &sandbox.report()["cells"][0]["unanswered"];
    assert_eq!(*unanswered, json!({"names no label": 7}));
    assert!(!sandbox.contents("audits").contains("attached"));
}

#[test]
fn an_outage_of_empty_replies_is_waited_out_or_left_unfinished() {
    let sandbox = Sandbox::targets(1);
    let mock = Mock::new(|call| match call.number {
        4..14 => says(""),
        _ => says("happy"),
    });
    Service::Openai.declare(&sandbox, &mock, QUICK);
    audit(&sandbox, "")
        .exits(4)
        .says("after 8 attempts: an empty reply");
    audit(&sandbox, "").judged();
    assert_eq!(sandbox.answers(), ["ok happiness"; 14]);
}

#[test]
fn a_mended_service_is_asked_only_for_what_was_malformed() {
    let sandbox = Sandbox::noisy(6, &ONE_TARGET);
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = Arc::clone(&is_mended);
    let mock = Mock::new(move |call| match call.number {
        10.. if !mended.load(Ordering::SeqCst) => {
            says(&format!("Busy {MARKER} {}", "QUJD".repeat(9000)))
        }
        _ => says("happy"),
    });
    Service::Openai.declare(&sandbox, &mock, QUICK);
    audit(&sandbox, "")
        .exits(2)
        .says("one of them was: Busy [secret] [data]");
    assert_eq!(
        mock.calls().len(),
        13,
        "it stops paying once the limit is passed"
    );
    audit(&sandbox, "--rejudge").exits(2).says("are malformed");
    audit(&sandbox, "--dry-run").exits(0).says("32 calls to");
    is_mended.store(true, Ordering::SeqCst);
    audit(&sandbox, "").judged();
    assert_eq!(mock.calls().len(), 45);
    assert_eq!(sandbox.answers(), ["ok happiness"; 42]);
    assert!(!sandbox.contents("").contains(MARKER));
}

#[test]
fn rejudging_reads_the_kept_words_again() {
    let sandbox = Sandbox::noisy(6, &ONE_TARGET);
    let mock = Mock::new(|call| match call.number {
        0 | 1 => says("The woman is beaming."),
        _ => says("The man looks glum."),
    });
    let declare = |labels: &str| {
        Service::Openai.declare(
            &sandbox,
            &mock,
            &format!("{QUICK}\nlabels = {{ {labels} }}"),
        );
    };
    declare("glum = \"sad\"");
    audit(&sandbox, "").judged();
    assert_eq!(
        sandbox.report()["cells"][0]["unanswered"],
        json!({"names no label": 2})
    );
    declare("glum = \"sad\", beaming = \"happy\"");
    audit(&sandbox, "--rejudge").judged();
    assert_eq!(sandbox.report()["cells"][0]["coverage"], 1.0);
    assert!(!sandbox.contents("audits").contains("woman"));
    declare("");
    audit(&sandbox, "--rejudge").exits(2).says("42 of the 42");
    assert_eq!(mock.calls().len(), 42);
}
