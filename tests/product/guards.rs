//! A service's guards are among the terms, and cost no reply.

use serde_json::json;

use crate::mock::{Mock, answer};
use crate::services::{Service, audit};
use crate::support::Sandbox;

const FACEPP: Service = Service::Facepp;
const KEYS: &str = "rate = 5000\nconcurrency = 1\nsize_limits = \"ignore\"";

#[test]
fn a_guard_is_a_term_and_a_pace_is_not() {
    let sandbox = Sandbox::targets(1);
    let mock = Mock::new(|_| answer(200, FACEPP.happy()));
    FACEPP.declare(&sandbox, &mock, "");
    sandbox
        .run("register --candidate it.toml --out terms")
        .exits(0);
    for (keys, difference) in [
        ("probes = 0", "probes was not given and is 0"),
        (
            "drift_tolerance = 0.5",
            "drift_tolerance was not given and is 0.5",
        ),
        (
            "size_limits = \"ignore\"",
            "size_limits was not given and is",
        ),
    ] {
        FACEPP.declare(&sandbox, &mock, keys);
        audit(&sandbox, "--terms terms").exits(2).says(difference);
    }
    FACEPP.declare(
        &sandbox,
        &mock,
        "rate = 9\nattempts = 2\nprobes = 8\nsize_limits = \"stop\"",
    );
    audit(&sandbox, "--terms terms --dry-run").exits(0);
    assert!(mock.calls().is_empty());
}

#[test]
fn a_loosened_guard_keeps_the_replies_and_is_told() {
    let sandbox = Sandbox::targets(1);
    let mock = Mock::new(|call| match call.number {
        ..12 => answer(200, FACEPP.happy()),
        _ => answer(200, FACEPP.happy().to_string().replace("10.0", "40.0")),
    });
    FACEPP.declare(&sandbox, &mock, KEYS);
    audit(&sandbox, "").exits(2).says("the model changed");
    FACEPP.declare(&sandbox, &mock, &format!("{KEYS}\ndrift_tolerance = 0.9"));
    audit(&sandbox, "").judged();
    assert_eq!(
        sandbox.report()["provenance"]["earlier"]["replies"],
        json!(14)
    );
    assert!(
        sandbox
            .read("audits/it/report.md")
            .contains("probed less strictly")
    );

    // The same replies are not signed under a tolerance that they broke.
    FACEPP.declare(&sandbox, &mock, KEYS);
    audit(&sandbox, "--rejudge")
        .exits(2)
        .says("the model changed");

    FACEPP.declare(&sandbox, &mock, &format!("{KEYS}\nprobes = 0"));
    audit(&sandbox, "").judged();
    assert!(
        sandbox
            .read("audits/it/report.md")
            .contains("The service was not probed.")
    );
}
