//! What can be checked of the CUDA back end without a GPU, and what needs one.

use crate::support::{Sandbox, repository};

/// Each of our launches passes 64-bit words, and must find a function of that name.
#[test]
#[ignore = "needs NVRTC"]
fn every_kernel_compiles_and_takes_only_64_bit_arguments() {
    let launcher = ["launch", "products"]
        .map(|file| std::fs::read_to_string(repository(&format!("src/engine/cuda/{file}.rs"))).unwrap())
        .concat();
    let launched = regex::Regex::new(r#"\(\s*"([a-z_]+)","#).unwrap();
    let launched: std::collections::BTreeSet<_> =
        launched.captures_iter(&launcher).map(|found| found[1].to_owned()).collect();
    let entry = regex::Regex::new(r"\.entry (\w+)\(([^)]*)\)").unwrap();
    for capability in [(8, 0), (9, 0), (10, 0)] {
        let ptx = fer_audit::engine::cuda::compile(capability).unwrap().to_src();
        let entries: Vec<_> = entry.captures_iter(&ptx).collect();
        assert_eq!(launched, entries.iter().map(|entry| entry[1].to_owned()).collect());
        assert!(entries.iter().all(|entry| entry[2].split(',').all(|parameter| parameter.contains("64 "))));
        assert!(!ptx.contains("atom.") && !ptx.contains("\tred."), "atomics would make reruns differ");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu_doctor_passes_and_reruns_are_identical() {
    let sandbox = Sandbox::new();
    sandbox.run("doctor --device cuda").exits(0);
    let predictions = ["one", "two"].map(|folder| {
        sandbox.run(&format!("demo {folder} --device cuda")).exits(0);
        sandbox.verify(&format!("{folder}/audits/demo")).exits(0);
        sandbox.read(&format!("{folder}/audits/demo/predictions.csv"))
    });
    assert!(predictions[0] == predictions[1]);
}
