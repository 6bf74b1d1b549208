//! Weights from the hub, which a mock plays.

use std::io::Cursor;
use std::sync::{Arc, Mutex};

use crate::fixtures::RECIPE;
use crate::mock::{Answer, Mock, answer};
use crate::support::Sandbox;

const AUDIT: &str = "certify --candidate it.toml --device cpu";

#[test]
fn a_name_is_resolved_on_each_run_and_the_report_gives_the_commit() {
    let mut sandbox = Sandbox::noisy(3, &[""]);
    sandbox.write("quick.toml", RECIPE.replace("epochs = 3", "epochs = 1"));
    let [first, second] = [0, 1].map(|seed| {
        let export = format!(
            "export --candidate quick.toml --sources a --seed {seed} --out {seed}.fit --device cpu"
        );
        sandbox.run(&export).exits(0);
        let weights = std::fs::read(sandbox.path(&format!("{seed}.fit"))).unwrap();
        (seed.to_string().repeat(40), weights)
    });
    let published = Arc::new(Mutex::new(Some(first.clone())));
    let served = Arc::clone(&published);
    // The model has been renamed, and only a token opens it.
    let mock = Mock::new(move |call| {
        let Some((commit, weights)) = served.lock().unwrap().clone() else {
            return answer(503, "");
        };
        if !call
            .headers
            .contains(&("authorization".into(), "Bearer stored".into()))
        {
            return answer(401, "");
        }
        if let Some(rest) = call.url.strip_prefix("/acme/old/") {
            return Answer {
                headers: vec![("location", format!("/acme/new/{rest}"))],
                ..answer(307, "")
            };
        }
        Answer {
            status: 200,
            headers: vec![("x-repo-commit", commit)],
            body: Box::new(Cursor::new(weights)),
        }
    });
    sandbox.write("../cache/huggingface/token", "stored\n");
    let cache = sandbox.path("../cache");
    sandbox.environment.extend([
        ("XDG_CACHE_HOME", cache.clone().into()),
        ("HF_TOKEN_PATH", cache.join("huggingface/token").into()),
        ("HF_ENDPOINT", mock.address.clone().into()),
        ("HF_TOKEN", "".into()),
        ("HF_HUB_OFFLINE", "".into()),
        ("NO_PROXY", "127.0.0.1".into()),
    ]);
    sandbox.candidate("checkpoint", "weights = \"hf:acme/old\"");
    let audited = |commit: &str| {
        sandbox.run(AUDIT).judged();
        let page = sandbox.read("audits/it/report.md");
        assert!(page.contains(&format!("acme/old at commit {commit}")));
        sandbox.report()["candidate"].clone()
    };
    let downloads = |commit: &str| {
        let address = format!("/acme/new/resolve/{commit}/model.safetensors");
        mock.calls()
            .iter()
            .filter(|call| call.url == address)
            .count()
    };

    let before = audited(&first.0);
    assert_eq!(audited(&first.0), before);
    assert_eq!(downloads(&first.0), 1);
    *published.lock().unwrap() = Some(second.clone());
    let after = audited(&second.0);
    assert_ne!(after["digest"], before["digest"]);
    sandbox.verify("audits/it").exits(0);

    *published.lock().unwrap() = None;
    let offline = audited(&second.0);
    assert_eq!(offline["digest"], after["digest"]);
    assert_eq!(offline["source"]["is_current"], false);
    sandbox.candidate(
        "checkpoint",
        &format!("weights = \"hf:acme/old@{}\"", first.0),
    );
    assert_eq!(audited(&first.0), before);
}
