//! What reaches the user: results that cannot be written, long messages, and help.

use std::fs::{self, File};
use std::process::Stdio;

use crate::fixtures::AUDIT;
use crate::support::{Ran, Sandbox, finish};

#[test]
fn a_result_that_cannot_be_written_is_a_failure_and_a_closed_pipe_is_not() {
    let sandbox = Sandbox::targets(3);
    sandbox.record(|_, image| image.label.to_string());
    sandbox.run(AUDIT).judged();
    for arguments in [
        "analyse",
        "analyse --json",
        "--help",
        "--version",
        "completions bash",
        "lock",
        AUDIT,
    ] {
        let full = File::options().write(true).open("/dev/full").unwrap();
        finish(sandbox.command(arguments).stdout(full))
            .exits(4)
            .says("cannot write standard output: No space left");
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = finish(sandbox.command(arguments).stdout(writer)).judged();
        assert!(!ran.err.contains("error"), "{}", ran.err);
    }

    std::os::unix::fs::symlink("/dev/full", sandbox.path("full")).unwrap();
    for arguments in [
        "diff audits/it audits/it --junit",
        "diff audits/it audits/it --markdown",
        "prepare --csv",
    ] {
        sandbox
            .run(&format!("{arguments} full"))
            .exits(4)
            .says("cannot write full");
        assert!(sandbox.path("full").is_symlink());
    }
    let piped = "diff audits/it audits/it --junit /proc/self/fd/1";
    finish(sandbox.command(piped).stdout(Stdio::piped()))
        .judged()
        .says("<testsuites");
}

#[track_caller]
fn check_short(ran: &Ran) {
    assert!(
        ran.err.lines().count() <= 60 && ran.err.len() < 7000,
        "{}",
        ran.err
    );
}

#[test]
fn no_message_runs_to_a_hundred_lines() {
    let sandbox = Sandbox::noisy(10, &["", "", ""]);
    sandbox.run("lock").exits(0);
    for corpus in ["a", "b", "c"] {
        for (number, path) in sandbox.files_in(corpus).iter().enumerate() {
            fs::write(path, crate::fixtures::noise(&format!("{corpus}{number}"))).unwrap();
        }
    }
    let ran = sandbox.run("lock --check").exits(2);
    check_short(
        &ran.says("`a` differs")
            .says("`b` differs")
            .says("`c` differs")
            .says("accept it with"),
    );

    let huge = "x".repeat(200_000);
    for suite in [
        format!("name = \"{huge}\" oops"),
        format!("{huge} = 1"),
        format!("name = \"a\"\nsplits = \"{huge}\""),
        format!("name = \"a\"\nsplits = \"{}\"", "x\\n".repeat(500)),
    ] {
        sandbox.write("fer-audit.toml", suite);
        check_short(&sandbox.run("lock").exits(2).says("fer-audit.toml: line "));
    }
}

#[test]
fn every_argument_has_help() {
    let sandbox = Sandbox::new();
    let mut commands = vec![String::new()];
    while let Some(command) = commands.pop() {
        let help = sandbox.run(format!("{command} -h").trim()).exits(0).out;
        let mut section = "";
        let mut lines = help.lines().peekable();
        while let Some(line) = lines.next() {
            let entry = line.trim_start();
            let indent = line.len() - entry.len();
            if indent == 0 {
                section = line;
            } else if section == "Commands:" && indent == 2 && !entry.starts_with("help") {
                commands.push(format!("{command} {}", entry.split(' ').next().unwrap()));
            } else if ["Arguments:", "Options:"].contains(&section) && indent <= 6 {
                // The help stands beside its argument, or under it.
                let beside = entry.split_once("  ").map_or("", |(_, help)| help.trim());
                let under = lines.peek().and_then(|next| next.strip_prefix("        "));
                let text = if beside.is_empty() {
                    under.unwrap_or_default().trim()
                } else {
                    beside
                };
                assert!(text.starts_with(char::is_alphanumeric), "{command}: {line}");
            }
        }
    }
}

#[test]
fn analyse_takes_a_models_name_in_any_letter_case() {
    let sandbox = Sandbox::new();
    let rows = "resnet,within-corpus,jaffe,jaffe,80\nRESNET,within-corpus,kdef,kdef,60";
    sandbox.write(
        "results.csv",
        format!("model,condition,sources,target,accuracy\n{rows}\n"),
    );
    let ran = sandbox.run("analyse results.csv --json").exits(0);
    let studies: serde_json::Value = serde_json::from_str(&ran.out).unwrap();
    assert!(studies.as_object().unwrap().keys().eq(["resnet"]));
    assert_eq!(studies["resnet"]["mean"]["within-corpus"], 70.0);
}
