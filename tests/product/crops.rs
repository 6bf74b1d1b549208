//! A fair input: a crop that is too small for a candidate is enlarged and padded.

use fer_audit::internals::Picture;
use serde_json::json;

use crate::fixtures::AUDIT;
use crate::mock::{Mock, answer};
use crate::services::{QUICK, Service, audit};
use crate::support::Sandbox;

/// A service that finds no face in a picture of under 50 pixels.
fn needing_large_faces(service: Service) -> Mock {
    Mock::new(move |call| {
        let picture = Picture::decode(&service.image(call)).unwrap();
        match picture.width {
            ..50 => answer(200, service.faces(json!([]))),
            _ => answer(200, service.happy()),
        }
    })
}

fn enlarged(sandbox: &Sandbox) -> serde_json::Value {
    sandbox.report()["cells"][0]["enlarged"].clone()
}

#[test]
fn a_crop_without_a_face_is_asked_about_once_more_and_a_scene_is_not() {
    let sandbox = Sandbox::targets(1);
    let suite = sandbox.read("fer-audit.toml");
    let (first, second) = suite.rsplit_once("cropped").unwrap();
    sandbox.write("fer-audit.toml", format!("{first}scene{second}"));
    let mock = needing_large_faces(Service::Google);
    Service::Google.declare(&sandbox, &mock, &format!("{QUICK}\nmax_calls = 16"));
    audit(&sandbox, "--dry-run")
        .exits(0)
        .says("14 calls to")
        .says("up to 7 more calls");
    audit(&sandbox, "").exits(4).says("its budget of 16 calls");
    audit(&sandbox, "--dry-run").exits(0).says("5 calls to");
    sandbox.edit("it.toml", "max_calls = 16", "");
    audit(&sandbox, "").judged();

    assert_eq!(mock.calls().len(), 21);
    assert_eq!(
        sandbox.answers(),
        [["ok happiness"; 7], ["no_face"; 7]].concat()
    );
    assert_eq!(
        enlarged(&sandbox),
        json!({"at_once": 0, "asked_again": 7, "still_no_face": 0})
    );
    let report = sandbox.read("audits/it/report.md");
    assert!(report.contains("found no face in 7 crops"), "{report}");
    sandbox.verify("audits/it").exits(0);

    let sent = Picture::decode(&Service::Google.image(&mock.calls()[20])).unwrap();
    assert_eq!((sent.width, sent.height), (640, 640));
    let margin = &sent.pixels[..256 * 640];
    assert!(margin.iter().all(|&level| level == margin[0]));
}

#[test]
fn a_service_whose_least_face_is_known_is_sent_the_enlarged_crop_at_once() {
    for service in [Service::Facepp, Service::Rekognition] {
        let sandbox = Sandbox::targets(1);
        let mock = needing_large_faces(service);
        service.declare(&sandbox, &mock, "rate = 5000\nprobes = 2");
        audit(&sandbox, "--dry-run")
            .exits(0)
            .says("18 calls to")
            .says("14 crops too small");
        audit(&sandbox, "").judged();
        audit(&sandbox, "--rejudge").judged();
        assert_eq!(mock.calls().len(), 18);
        assert_eq!(sandbox.answers(), ["ok happiness"; 14]);
        assert_eq!(enlarged(&sandbox)["at_once"], 7);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_program_is_asked_again_and_a_learner_within_one_start() {
    use crate::commands::{UNCONFINED, line_count, script};

    // It answers only when its input has closed, and only about large files.
    let serve = r#"echo >>../starts
        each 'if (($(stat -c %s $image) > 2000)); then say "$happy"; else say "\"status\": \"no_face\""; fi' | tac"#;
    let sandbox = Sandbox::targets(1);
    script(&sandbox, serve, UNCONFINED);
    sandbox.run(AUDIT).judged();
    assert_eq!(sandbox.answers(), ["ok happiness"; 14]);
    assert_eq!(line_count(&sandbox, "../starts"), 2);

    let sandbox = Sandbox::noisy(3, &[""]);
    let learn = format!("read -r _; echo '{{\"ready\": true}}'\n{serve}");
    script(
        &sandbox,
        &learn,
        &format!("{UNCONFINED}\nlearns = true\nseeds = 2"),
    );
    sandbox.run(AUDIT).judged();
    assert_eq!(sandbox.answers(), ["ok happiness"; 14]);
    assert_eq!(enlarged(&sandbox)["asked_again"], 14);
    assert_eq!(
        line_count(&sandbox, "../starts"),
        3,
        "only the first fit is trained twice"
    );
}

#[test]
fn a_blind_export_has_instructions_and_each_crop_in_both_forms() {
    let sandbox = Sandbox::targets(1);
    sandbox.run("blind --out out").exits(0).says("README.txt");
    assert!(sandbox.read("out/README.txt").contains("enlarged/"));
    let mut filled = "id,status,predicted\n".to_owned();
    for row in sandbox.read("out/answers.csv").lines().skip(1) {
        let (id, _) = row.split_once(',').unwrap();
        for (folder, width) in [("images", 16), ("enlarged", 640)] {
            let png = std::fs::read(sandbox.path(&format!("out/{folder}/{id}.png"))).unwrap();
            assert_eq!(Picture::decode(&png).unwrap().width, width);
        }
        filled += &format!("{id},enlarged,happy\n");
    }
    sandbox.write("it.csv", filled);
    sandbox.candidate("recorded", "predictions = \"it.csv\"\ntrained_on = []");
    sandbox.run(AUDIT).judged();
    assert_eq!(enlarged(&sandbox)["asked_again"], 7);

    std::fs::remove_file(sandbox.path("private/salt.json")).unwrap();
    let ran = sandbox
        .run(AUDIT)
        .exits(2)
        .says("private/salt.json, so restore");
    assert!(!ran.err.contains("give each a row"));
}

#[test]
fn a_blind_export_takes_no_folder_that_is_in_use() {
    let sandbox = Sandbox::targets(1);
    sandbox
        .run("blind --out .")
        .exits(2)
        .says("it holds other files");
    assert!(!sandbox.path(".gitignore").exists());
    assert!(!sandbox.path("images").exists());

    // One that was cut short is finished.
    sandbox.run("blind --out out").exits(0);
    std::fs::remove_file(sandbox.path("out/answers.csv")).unwrap();
    sandbox.run("blind --out out").exits(0);
}
