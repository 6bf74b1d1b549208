//! The Jobs on a real Kubernetes control plane, which `control_plane.py` starts.

use serde_json::json;

use crate::mock::{Mock, answer};
use crate::reading::drawn;
use crate::{peer, python};

#[test]
#[ignore = "needs Kubernetes and Python"]
fn a_service_and_its_baselines_run_on_their_own_nodes_and_a_failed_job_runs_again() {
    let sandbox = drawn(&["a", "b"], |_| 4);
    let recipe = "kind = \"recipe\"\nbackbone = \"small\"\nweights = \"random\"\nsize = 16\nepochs = 1\nseeds = 1";
    sandbox.write("head.toml", format!("name = \"head\"\n{recipe}"));
    let mock = Mock::new(|_| answer(200, "{\"faces\": []}"));
    let service = format!(
        "name = \"it\"\nkind = \"facepp\"\nendpoint = \"{}\"\nrate = 5000\nprobes = 0\n\
         credentials = {{ api_key = {{ env = \"KEY\" }}, api_secret = {{ env = \"KEY\" }} }}",
        mock.address
    );
    sandbox.write("it.toml", service);
    sandbox
        .run("plan --candidate it.toml --out plan.json")
        .exits(0);

    let programs = peer("kubernetes/bin");
    let arguments = [env!("CARGO_BIN_EXE_fer-audit"), programs.to_str().unwrap()];
    // A pre-emption is not counted, and exit 4 is tried again. Without its Secret, the service's task is bad input.
    let first = json!({
        "exit": 1,
        "pods": [
            "prepare on plain: 0",
            "tasks on h100: 0",
            "tasks on h100: 0",
            "tasks on h100: 137",
            "tasks on h100: 4",
            "tasks-2 on plain: 2",
        ],
        "failures": {"prepare": 0, "tasks": 1, "tasks-2": 1},
    });
    let second = json!({
        "exit": 0,
        "pods": ["prepare on plain: 0", "tasks on plain: 0"],
        "failures": {"prepare": 0, "tasks": 0},
    });
    assert_eq!(
        python(&sandbox, "control_plane.py", &arguments),
        json!([first, second])
    );
    sandbox.run("certify --plan plan.json").judged();
    assert_eq!(
        sandbox
            .read("audits/it/predictions.csv")
            .matches("no_face")
            .count(),
        14
    );
}
