//! Whose a service's paid replies are, and whether they are all of one model.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fer_audit::internals::Digest;
use serde_json::json;

use crate::mock::{Answer, Mock, answer};
use crate::services::{QUICK, Service, audit, chat};
use crate::support::Sandbox;

fn label(label: &str) -> Answer {
    answer(200, chat("stop", json!({"content": label})))
}

/// A service that is down from its sixth call until the flag is cleared, and an audit that it has cut short.
fn interrupted(sandbox: &Sandbox) -> Mock {
    let is_down = Arc::new(AtomicBool::new(true));
    let down = Arc::clone(&is_down);
    let mock = Mock::new(move |call| {
        if call.number >= 5 && down.load(Ordering::SeqCst) {
            return answer(503, "");
        }
        label("fear")
    });
    Service::Openai.declare(sandbox, &mock, &format!("{QUICK}\nattempts = 1"));
    audit(sandbox, "").exits(4);
    is_down.store(false, Ordering::SeqCst);
    mock
}

#[test]
fn one_suites_audit_never_discards_anothers_replies() {
    let sandbox = Sandbox::targets(1);
    sandbox.write("other.toml", sandbox.read("fer-audit.toml"));
    let mock = interrupted(&sandbox);
    let assert_calls = |options: &str, wanted: usize| {
        let before = mock.calls().len();
        audit(&sandbox, options).judged();
        assert_eq!(mock.calls().len() - before, wanted, "{options}");
    };
    assert_calls("--suite other.toml", 14);
    assert_calls("--suite other.toml --afresh", 14);
    assert_calls("", 9);
    assert_eq!(sandbox.report()["provenance"]["earlier"]["replies"], 5);
    assert_calls("--suite other.toml", 14);
    assert_calls("--rejudge", 0);
    assert_eq!(sandbox.report()["provenance"]["calls"], 15);
}

#[test]
fn an_unfinished_audit_keeps_its_replies_when_a_corpus_is_added() {
    let sandbox = Sandbox::targets(1);
    let whole = sandbox.read("fer-audit.toml");
    let (without_b, _) = whole.rsplit_once("[[corpus]]").unwrap();
    sandbox.write("fer-audit.toml", without_b);
    let mock = interrupted(&sandbox);
    sandbox.write("fer-audit.toml", &whole);
    sandbox.run("lock").exits(0);
    audit(&sandbox, "").judged();
    assert_eq!(mock.calls().len(), 6 + 9);
}

#[test]
fn a_journal_of_the_first_release_is_resumed() {
    let sandbox = Sandbox::targets(1);
    let mock = interrupted(&sandbox);
    // That release named a journal by its task alone.
    let journals = sandbox.files_in(".fer-audit/journals");
    let journal = journals
        .iter()
        .find(|path| path.extension().is_none())
        .unwrap();
    let task = &journal.file_name().unwrap().to_str().unwrap()[..64];
    std::fs::rename(journal, journal.with_file_name(task)).unwrap();
    audit(&sandbox, "").judged();
    assert_eq!(mock.calls().len(), 6 + 9);
}

#[test]
fn a_swap_of_labels_under_the_tolerance_is_seen_and_noise_is_not() {
    let sandbox = Sandbox::targets(6);
    let keys = QUICK.replace("probes = 0", "");
    // From the middle of the run, about one image in six gets another label.
    let swapped = Mock::new(|call| {
        let is_affected = Digest::of(&Service::Openai.image(call)).0[0] < 42;
        label(if call.number > 130 && is_affected {
            "anger"
        } else {
            "fear"
        })
    });
    Service::Openai.declare(&sandbox, &swapped, &keys);
    for _ in 0..2 {
        audit(&sandbox, "")
            .exits(2)
            .says("which its noise does not explain");
    }
    assert!(!sandbox.path("audits").exists());

    let noisy = Mock::new(|call| {
        label(if call.number % 29 == 0 {
            "anger"
        } else {
            "fear"
        })
    });
    Service::Openai.declare(&sandbox, &noisy, &keys);
    audit(&sandbox, "").judged();
}
