//! What each command says of an audit's prospects, before any answer.

use crate::fixtures::AUDIT;
use crate::support::Sandbox;

#[test]
fn every_command_that_comes_first_says_which_corpora_are_advisory() {
    let sandbox = Sandbox::drawn(&[0, 2], 5);
    sandbox.candidate("recorded", "predictions = \"later.csv\"\ntrained_on = []");
    for command in [
        "plan --candidate quick.toml",
        "plan --candidate quick.toml --out plan.json",
        "certify --candidate quick.toml --dry-run",
        "baseline --device cpu",
        "register --candidate it.toml --out terms.json --device cpu",
    ] {
        sandbox
            .run(command)
            .exits(0)
            .says("a: advisory")
            .says("b: advisory")
            .says("no candidate could pass");
    }
}

#[test]
fn certify_warns_before_it_asks_and_only_if_none_could_pass() {
    let sandbox = Sandbox::targets(60);
    let crashing = "command = [\"/bin/false\"]\nconfine = false\nrestarts = 0";
    sandbox.candidate("command", crashing);
    sandbox.run(AUDIT).exits(4).says("no candidate could pass");

    sandbox.candidate("command", &format!("{crashing}\ntrained_on = []"));
    let ran = sandbox.run(AUDIT).exits(4);
    assert!(!ran.err.contains("could pass"), "{}", ran.err);
    sandbox
        .run(&format!("{AUDIT} --dry-run"))
        .exits(0)
        .says("a: decisive");
}
