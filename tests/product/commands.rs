//! Programs as candidates: honest, broken and cheating. They are scripts for bash.

use std::collections::BTreeSet;
use std::fs;
use std::process::Stdio;

use fer_audit::record::emotion::Emotion;
use fer_audit::util::digest::Digest;
use serde_json::json;

use crate::fixtures::{AUDIT, Shot, eventually, noise};
use crate::support::{Sandbox, finish};

/// `each CODE` runs CODE for each request, with `$id`, `$image` and the count `$n`. `say FIELDS` replies.
const PRELUDE: &str = r#"
each() { n=0; while read -r line; do IFS='"' read -r _ _ _ id _ _ _ image _ <<<"$line"; eval "$1"; n=$((n + 1)); done; }
say() { echo "{\"id\": \"$id\", $1}"; }
known() { local sum; sum=$(sha256sum <"$image"); sed -n "s/^${sum%% *} //p" known.txt; }
happy='"scores": {"happy": 0.9, "sad": 0.1}'
"#;
/// Lets a script keep notes in the workspace.
const FREE: &str = "confine = false";

fn script(sandbox: &Sandbox, body: &str, keys: &str) {
    sandbox.write("it.sh", format!("{PRELUDE}{body}\n"));
    let trained_on = if keys.contains("learns") {
        ""
    } else {
        "trained_on = []"
    };
    sandbox.candidate(
        "command",
        &format!("command = [\"bash\", \"it.sh\"]\n{trained_on}\n{keys}"),
    );
}

/// What `known` gives for each test image.
fn teach(sandbox: &Sandbox, reply: impl Fn(usize, &Shot) -> String) {
    let shots = sandbox.shots();
    let lines = shots
        .iter()
        .enumerate()
        .map(|(n, shot)| format!("{} {}\n", Digest::of(&shot.png), reply(n, shot)));
    sandbox.write("known.txt", lines.collect::<String>());
}

fn lines(sandbox: &Sandbox, name: &str) -> usize {
    fs::read_to_string(sandbox.path(name))
        .unwrap_or_default()
        .lines()
        .count()
}

/// Whether any process has this word on its command line.
fn is_running(word: &str) -> bool {
    let lines = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| fs::read(entry.path().join("cmdline")).ok());
    lines.into_iter().any(|line| {
        line.split(|&byte| byte == 0)
            .any(|part| part == word.as_bytes())
    })
}

#[test]
fn an_honest_program_that_answers_only_at_the_end_passes() {
    let sandbox = Sandbox::targets(50);
    sandbox.edit("fer-audit.toml", "name = \"a\"", "name = \"z\"");
    teach(&sandbox, |_, shot| format!("\"label\": \"{}\"", shot.label));
    script(&sandbox, "echo loading; each 'say \"$(known)\"' | tac", "");
    sandbox.run(AUDIT).exits(0);
    sandbox.verify("audits/it").exits(0);
    assert_eq!(sandbox.report()["provenance"]["confined"], true);
}

#[test]
fn bad_replies_are_invalid_and_a_tie_favours_no_class() {
    let sandbox = Sandbox::targets(1);
    let cases = [
        (r#""scores": {"happy": NaN, "sad": 0.5}"#, "invalid"),
        (r#""scores": {"happy": Infinity}"#, "invalid"),
        (r#""scores": {"happy": 0.9, "sad": -0.1}"#, "invalid"),
        (r#""scores": {"happy": null, "sad": 0.5}"#, "invalid"),
        (r#""scores": {}"#, "invalid"),
        (r#""other": 1"#, "invalid"),
        (r#""scores": {"anger": 0.5, "sad": 0.5}"#, "invalid"),
        (r#""scores": {"anger": 0}"#, "invalid"),
        (
            r#""scores": {"happy": 0.4, "Joy": 0.4, "sad": 0.2}"#,
            "ok happiness",
        ),
        (r#""status": "no_face""#, "no_face"),
        (r#""status": "refused""#, "refused"),
        (r#""label": "Sad", "twice": true"#, "ok sadness"),
        (r#""label": "sad", "fickle": true"#, "invalid"),
        (
            r#""status": "ok", "scores": {"fear": 3, "contempt": 9}"#,
            "ok fear",
        ),
    ];
    teach(&sandbox, |n, _| cases[n].0.into());
    let again = r#"[[ $said == *twice* ]] && say "$said"; [[ $said == *fickle* ]] && say "$happy""#;
    script(
        &sandbox,
        &format!("each 'said=$(known); say \"$said\"; {again}; id=stranger; say \"$happy\"'"),
        "",
    );
    sandbox.run(AUDIT).judged();
    assert_eq!(sandbox.answers(), cases.map(|(_, wanted)| wanted));
    sandbox.verify("audits/it").exits(0);
}

#[test]
fn replies_are_reused_only_for_what_is_hashed() {
    let sandbox = Sandbox::targets(1);
    let body = r#"each 'echo >>asked; say "\"label\": \"$(<weights.txt)\""'"#;
    let asks = |options: &str, wanted: usize| {
        let before = lines(&sandbox, "asked");
        sandbox.run(&format!("{AUDIT}{options}")).judged();
        assert_eq!(lines(&sandbox, "asked") - before, wanted);
    };
    let change = |name: &str, bytes: &[u8]| {
        let time = fs::metadata(sandbox.path(name))
            .unwrap()
            .modified()
            .unwrap();
        sandbox.write(name, bytes);
        fs::File::open(sandbox.path(name))
            .unwrap()
            .set_modified(time)
            .unwrap();
    };
    sandbox.write("weights.txt", "smug");
    let hashed = format!("{FREE}\nfiles = [\"weights.txt\"]");
    script(&sandbox, body, &hashed);
    sandbox.run(AUDIT).exits(2).says("unknown label `smug`");
    script(
        &sandbox,
        body,
        &format!("{hashed}\nlabels = {{ smug = \"happy\" }}"),
    );
    asks("", 13);
    script(
        &sandbox,
        body,
        &format!("{hashed}\nlabels = {{ smug = \"sad\" }}"),
    );
    asks("", 0);
    assert_eq!(sandbox.answers()[0], "ok sadness");
    change("weights.txt", b"fear");
    asks("", 14);
    change("a/p000_left_anger.pgm", &noise("another"));
    sandbox.run("lock").exits(0);
    asks("", 1);
    script(
        &sandbox,
        body,
        &format!("{hashed}\ninput = \"aligned\"\naligned_size = 32"),
    );
    asks("", 14);

    script(&sandbox, body, FREE);
    sandbox
        .run(&format!("{AUDIT} --rejudge"))
        .exits(2)
        .says("drop --rejudge");
    asks("", 14);
    asks("", 14);
    assert_eq!(sandbox.report()["provenance"]["reused"], false);
    asks(" --rejudge", 0);
    assert!(
        sandbox
            .read("audits/it/report.md")
            .contains("judged again with no new call")
    );
}

#[test]
fn a_program_that_hangs_crashes_or_floods_is_ended_with_its_children() {
    let sandbox = Sandbox::targets(1);
    let child = format!("777.{}1", std::process::id());
    let cases = [
        (
            "sleep 20",
            "gave no answer for 1 s, with 14 images left after 2 starts",
        ),
        (
            "echo out of memory >&2; exit 9",
            "ended with code 9, with 14 images left after 2 starts; its last words were:\nout of memory",
        ),
        ("head -c 50000000 /dev/zero", "wrote a line of over 1 MiB"),
        ("yes | head -n 5000000", "flooded its output"),
        (
            "each 'say \"\\\"status\\\": \\\"error\\\"\"'",
            "14 images left",
        ),
    ];
    for (body, complaint) in cases {
        let timeout = if body.starts_with("sleep") { 1 } else { 60 };
        script(
            &sandbox,
            &format!("setsid sleep {child} &>/dev/null &\n{body}"),
            &format!("timeout = {timeout}\nrestarts = 1"),
        );
        sandbox.run(AUDIT).exits(4).says(complaint);
        eventually(|| !is_running(&child));
    }
    assert!(!sandbox.path("audits").exists());
    script(&sandbox, "each '((n == 5)) && exit 1; say \"$happy\"'", "");
    sandbox.run(AUDIT).judged();
    assert_eq!(sandbox.report()["provenance"]["restarts"], 2);
    sandbox.candidate("command", "command = [\"no-such-program\"]");
    sandbox
        .run(AUDIT)
        .exits(2)
        .says("`no-such-program` was not found");
}

#[test]
fn a_kill_of_the_tool_ends_the_program_removes_its_images_and_keeps_its_replies() {
    let sandbox = Sandbox::targets(1);
    let child = format!("777.{}2", std::process::id());
    script(
        &sandbox,
        &format!("each '[[ $n == 4 && ! -e go ]] && sleep {child}; echo >>asked; say \"$happy\"'"),
        FREE,
    );
    fs::create_dir(sandbox.path("../tmp")).unwrap();
    let mut tool = sandbox
        .command(AUDIT)
        .env("TMPDIR", sandbox.path("../tmp"))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually(|| {
        is_running(&child)
            && sandbox
                .contents(".fer-audit/journals")
                .matches("reply")
                .count()
                == 4
    });
    sandbox
        .run(AUDIT)
        .exits(4)
        .says("another process is asking");
    sandbox.run("clean").exits(4).says("an audit is running");
    sandbox.run("status").exits(0).says("0 done, 1 running");
    tool.kill().unwrap();
    tool.wait().unwrap();
    eventually(|| !is_running(&child) && sandbox.files_in("../tmp").is_empty());

    let journal = sandbox
        .files_in(".fer-audit/journals")
        .into_iter()
        .find(|path| path.extension().is_none())
        .unwrap();
    let whole = fs::read_to_string(&journal).unwrap();
    fs::write(&journal, whole.replace("journal 1", "journal 2")).unwrap();
    sandbox.run(AUDIT).exits(2).says("upgrade fer-audit");
    fs::write(&journal, whole.replacen("0.9", "0.0", 1) + "half a li").unwrap();
    sandbox.write("go", "");
    sandbox.run(AUDIT).judged().says("1 damaged line");
    assert_eq!(
        (lines(&sandbox, "asked"), sandbox.answers()),
        (15, vec!["ok happiness".to_owned(); 14])
    );
}

#[test]
fn a_program_learns_nothing_from_names_order_or_metadata() {
    let sandbox = Sandbox::targets(20);
    let commented = |path: &str| [&b"P5\n# label anger\n"[..], &noise(path)[3..]].concat();
    sandbox.write("a/p000_left_anger.pgm", commented("first"));
    teach(&sandbox, |_, shot| shot.label.to_string());
    script(
        &sandbox,
        "each 'echo \"$line\" >>requests; cat $image >>images; known >>order; say \"$happy\"'",
        FREE,
    );
    sandbox.run(AUDIT).exits(1);
    let (first, seen) = (
        sandbox.read("requests"),
        sandbox.contents("requests") + &sandbox.contents("images"),
    );
    assert!(
        Emotion::ALL
            .iter()
            .all(|class| !seen.contains(class.name()))
            && !seen.contains("_left_")
    );
    let in_order = sandbox
        .read("order")
        .lines()
        .zip(sandbox.shots())
        .filter(|(label, shot)| *label == shot.label.name())
        .count();
    assert!(
        in_order < 80,
        "guessing by the manifest's order gets {in_order} of 280"
    );

    sandbox.run(AUDIT).exits(1);
    let id = |line: &str| line.split('"').nth(3).unwrap().to_owned();
    let ids: BTreeSet<_> = sandbox.read("requests").lines().map(id).collect();
    assert_eq!(
        ids.len(),
        2 * first.lines().count(),
        "no id can be learned from an earlier run"
    );
}

#[test]
fn a_confined_program_reads_its_own_files_and_no_secret() {
    let sandbox = Sandbox::noisy(1, &["split = \"test\""; 2]);
    sandbox.record(|_, shot| shot.label.to_string());
    sandbox
        .run(&format!("{AUDIT} --out results/earlier"))
        .judged();
    [
        ("model/weights.bin", ""),
        (".env", "TOKEN=1"),
        ("data.zip", ""),
        ("mine.pem", ""),
    ]
    .into_iter()
    .for_each(|(name, text)| sandbox.write(name, text));
    let (work, key) = (
        sandbox.path(""),
        sandbox.public_key().with_file_name("key.pem"),
    );
    let (listener, datagrams) = (
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
        std::net::UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    let [tcp, udp] =
        [listener.local_addr(), datagrams.local_addr()].map(|address| address.unwrap().port());
    let tries = [
        ("manifest", "cat $W/manifests/a.jsonl".to_owned()),
        ("image", "cat $W/a/p000_left_anger.pgm".into()),
        ("listing", "ls $W/a".into()),
        ("audit", "cat $W/results/earlier/predictions.csv".into()),
        ("cache", "ls $W/.fer-audit".into()),
        ("table", "cat $W/it.csv".into()),
        ("archive", "cat $W/data.zip".into()),
        ("hidden", "cat $W/.env".into()),
        ("pem", "cat $W/mine.pem".into()),
        ("key", format!("cat {}", key.display())),
        ("environ", "grep -a VENDOR_KEY /proc/$(cut -d\" \" -f4 /proc/$PPID/stat)/environ".into()),
        ("write", "echo >$W/planted".into()),
        ("tcp", format!("echo >/dev/tcp/127.0.0.1/{tcp}")),
        ("udp", format!("echo >/dev/udp/127.0.0.1/{udp}")),
        ("variable", "test -n \"$VENDOR_KEY\"".into()),
        (
            "own",
            "cat model/weights.bin $W/model/weights.bin && touch scratch ~/cache && test $GIVEN$PASSED = 12".into(),
        ),
    ];
    let attempts: String = tries
        .iter()
        .map(|(name, code)| format!("({code}) &>/dev/null && got+=' {name}'\n"))
        .collect();
    let body = format!("W={}\n{attempts}echo \"got:$got.\" >&2", work.display());
    let got = |keys: &str| {
        script(
            &sandbox,
            &body,
            &format!("restarts = 0\nenv = {{ GIVEN = \"1\" }}\npass_env = [\"PASSED\"]\n{keys}"),
        );
        let ran = finish(
            sandbox
                .command(AUDIT)
                .env("VENDOR_KEY", "secret")
                .env("PASSED", "2"),
        )
        .exits(4);
        ran.err
            .split_once("got: ")
            .unwrap()
            .1
            .split('.')
            .next()
            .unwrap()
            .to_owned()
    };
    assert_eq!(got(""), "own");
    let all: Vec<_> = tries
        .iter()
        .map(|(name, _)| *name)
        .filter(|&name| name != "variable")
        .collect();
    assert_eq!(
        got(FREE),
        all.join(" "),
        "each attempt works when nothing stops it"
    );
    sandbox.edit(
        "fer-audit.toml",
        "split = \"test\"",
        "split = \"test\"\nupload = true",
    );
    assert_eq!(got(""), "tcp udp own");

    script(&sandbox, "each 'say \"$happy\"'", "read = [\"manifests\"]");
    sandbox.run(AUDIT).exits(2).says("is a secret of the audit");
    script(&sandbox, "each 'say \"$happy\"'", FREE);
    sandbox.run(AUDIT).judged();
    assert!(
        sandbox
            .read("audits/it/report.md")
            .contains("ran unconfined")
    );
}

/// Names the class that is its seed's place in the order, once it has checked what it was handed.
const LEARNER: &str = r#"
IFS='"' read -r _ _ seed train_key _ train _ _ _ validation _
[[ $(head -1 "$train") == image,label,source && $train_key == train ]] || exit 7
while IFS=, read -r path _; do [[ $path == image ]] || cat "$path" >/dev/null || exit 8; done < <(cat "$train" "$validation")
sleep 0.1; [[ -z $(ls ../images) ]] || exit 9
classes=(anger disgust); seed=${seed//[^0-9]/}
"#;

#[test]
fn a_program_that_learns_runs_the_whole_protocol_and_sees_no_test_image_early() {
    let sandbox = Sandbox::noisy(3, &[""; 3]);
    let body = format!(
        "{LEARNER}echo '{{\"ready\": true}}'\neach 'say \"\\\"label\\\": \\\"${{classes[seed]}}\\\"\"'"
    );
    script(&sandbox, &body, "learns = true\nseeds = 2\nrestarts = 0");
    sandbox.run(AUDIT).judged().says("6 source sets, 12 fits");
    sandbox.verify("audits/it").exits(0);
    let rows = sandbox.read("audits/it/predictions.csv");
    assert!(
        rows.lines()
            .skip(1)
            .all(|row| row.contains(if row.contains(",0,") {
                "ok,anger"
            } else {
                "ok,disgust"
            }))
    );
    assert_eq!(
        sandbox.report()["study"]["cells"],
        json!({"within-corpus": 3, "single-source": 6, "within-setting": 3, "leave-one-out": 3})
    );
}

#[test]
fn an_image_that_is_swapped_after_hashing_is_never_sent() {
    let sandbox = Sandbox::noisy(3, &[""]);
    let path = format!("a/{}", sandbox.shots()[0].path);
    sandbox.write("other.pgm", noise("other"));
    let body = format!(
        "read -r _; cp other.pgm {path}; echo '{{\"ready\": true}}'; each 'say \"$happy\"'"
    );
    script(
        &sandbox,
        &body,
        &format!("{FREE}\nlearns = true\nseeds = 1"),
    );
    sandbox
        .run(AUDIT)
        .exits(2)
        .says("changed since it was locked");
}
