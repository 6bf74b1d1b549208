//! Nothing passes from one run of a confined program to the next, and no image outlasts the tool.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::commands::{UNCONFINED, script};
use crate::fixtures::{AUDIT, eventually};
use crate::support::{Sandbox, finish};

#[test]
fn shared_memory_is_a_programs_own_or_is_closed_to_it() {
    let notes = tempfile::Builder::new().tempfile_in("/dev/shm").unwrap();
    let inside = tempfile::tempdir_in("/dev/shm").unwrap();
    let path = notes.path().display();
    let mut sandbox = Sandbox::targets(1);
    let body = format!(
        "cat {path} && echo seen >&2; echo fear >{path} && echo wrote >&2; chmod 700 weights && echo changed >&2"
    );
    script(&sandbox, &body, "restarts = 1");
    sandbox.write("weights", "");
    let may_isolate = Command::new("unshare")
        .args(["-Urm", "--ipc", "true"])
        .output();
    let may_isolate = may_isolate.is_ok_and(|output| output.status.success());
    // With its own folders in there, a program cannot be given another `/dev/shm`.
    for is_isolated in [may_isolate, false] {
        let stderr = sandbox.run(AUDIT).exits(4).err;
        let said = |word: &str| stderr.lines().any(|line| line == word);
        assert!(!said("seen"), "{stderr}");
        assert_eq!(said("wrote"), is_isolated, "{stderr}");
        assert!(!(is_isolated && said("changed")), "{stderr}");
        assert_eq!(fs::read(notes.path()).unwrap(), b"");
        sandbox.environment.insert("TMPDIR", inside.path().into());
    }
}

#[test]
fn a_program_can_list_its_packages_and_is_told_where_it_may_write() {
    let sandbox = Sandbox::targets(1);
    sandbox.write("package/module.py", "");
    sandbox.write("package/__pycache__/module.pyc", "stale");
    let body = "ls package/ | grep -q module.py && ! cat package/__pycache__/module.pyc 2>&1 && each 'say \"$happy\"'";
    script(&sandbox, body, "restarts = 0");
    sandbox.run(AUDIT).judged();
    script(&sandbox, "echo >package/module.py", "restarts = 0");
    sandbox
        .run(AUDIT)
        .exits(4)
        .says("it can write only to its HOME");
}

#[test]
fn an_interrupt_before_the_program_starts_leaves_no_face() {
    let mut sandbox = Sandbox::noisy(60, &[""]);
    script(&sandbox, "sleep 60", "learns = true");
    let temporary = sandbox.path("../tmp");
    fs::create_dir(&temporary).unwrap();
    sandbox
        .environment
        .insert("TMPDIR", temporary.clone().into());
    let mut command = sandbox.command(AUDIT);
    let mut tool = command
        .process_group(0)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    // The first training images are written before any program is started.
    let is_image = |entry: walkdir::DirEntry| {
        entry
            .path()
            .extension()
            .is_some_and(|ending| ending == "png")
    };
    while !walkdir::WalkDir::new(&temporary)
        .into_iter()
        .flatten()
        .any(is_image)
    {
        assert!(tool.try_wait().unwrap().is_none());
    }
    let group = rustix::process::Pid::from_child(&tool);
    rustix::process::kill_process_group(group, rustix::process::Signal::KILL).unwrap();
    tool.wait().unwrap();
    eventually(|| sandbox.files_in("../tmp").is_empty());

    // As a machine leaves it that has lost its power.
    sandbox.write("../tmp/fer-audit-abc/in-use", "");
    sandbox.write("../tmp/fer-audit-mine/notes", "");
    sandbox.run("clean").exits(0);
    assert_eq!(
        sandbox.files_in("../tmp"),
        [sandbox.path("../tmp/fer-audit-mine")]
    );
}

#[test]
fn a_detached_child_that_holds_the_input_does_not_hold_the_audit() {
    // There are more requests than a pipe holds. The child lives until the test ends it.
    let sandbox = Sandbox::targets(60);
    let body = "setsid bash -c 'echo $$ >../child; exec sleep 120' <&0 & until [[ -s ../child ]]; do sleep 0.01; done; exit 1";
    script(
        &sandbox,
        body,
        &format!("{UNCONFINED}\ntimeout = 30\nrestarts = 0"),
    );
    sandbox.run(AUDIT).exits(4);
    let kill = format!("kill {}", sandbox.read("../child"));
    finish(Command::new("bash").args(["-c", &kill])).exits(0);
}

#[test]
fn a_cache_and_a_private_folder_that_existed_are_closed_to_others() {
    let sandbox = Sandbox::targets(1);
    let folders = [".fer-audit", "private"];
    for folder in folders {
        sandbox.write(&format!("{folder}/.gitignore"), "*\n");
        fs::set_permissions(sandbox.path(folder), fs::Permissions::from_mode(0o755)).unwrap();
    }
    sandbox.run("blind --out kit").exits(0);
    sandbox.run("clean").exits(0);
    for folder in folders {
        let mode = fs::metadata(sandbox.path(folder))
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o777, 0o700, "{folder}");
    }
}
