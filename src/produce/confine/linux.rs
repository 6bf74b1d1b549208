//! Confinement by Landlock, for files, and by seccomp, for what Landlock leaves open. Both pass to every child.

use std::collections::BTreeMap;

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr,
    RulesetCreatedAttr, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::Rights;

/// Rights that later kernels know are taken away where they can be. The first version is required.
const LATEST: ABI = ABI::V9;
/// On x86-64, each call has a second number with this bit.
const X32: i64 = 0x4000_0000;

type Outcome = Result<(), Box<dyn std::error::Error>>;

pub fn confine(rights: &Rights) -> Outcome {
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V1))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(LATEST))?
        .scope(Scope::from_all(LATEST))?;
    if !rights.network {
        ruleset = ruleset.handle_access(AccessNet::from_all(LATEST))?;
    }
    ruleset
        .create()?
        .add_rules(path_beneath_rules(
            &rights.read,
            AccessFs::from_read(LATEST),
        ))?
        .add_rules(path_beneath_rules(
            &rights.write,
            AccessFs::from_all(LATEST),
        ))?
        .restrict_self()?;
    // With root's capabilities it could read the tool's environment, or a disk. It cannot regain them.
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(
        None,
        CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        },
    )?;

    let always = |calls: &[i64]| {
        calls
            .iter()
            .map(|&call| (call, Vec::new()))
            .collect::<BTreeMap<_, _>>()
    };
    // A ring can open sockets unseen by this filter, and the others reach into processes or the user's keyring.
    let mut refused = always(&[
        libc::SYS_io_uring_setup,
        libc::SYS_ptrace,
        libc::SYS_process_vm_readv,
        libc::SYS_process_vm_writev,
        libc::SYS_keyctl,
    ]);
    if !rights.network {
        let not_local = SeccompCondition::new(
            0,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::Ne,
            libc::AF_UNIX as u64,
        )?;
        refused.insert(libc::SYS_socket, vec![SeccompRule::new(vec![not_local])?]);
    }
    answer(refused, libc::EPERM)?;
    // These seem to succeed, so a program that starts a session still works, and still ends with its group.
    answer(always(&[libc::SYS_setsid, libc::SYS_setpgid]), 0)
}

/// Makes these calls return `error` without doing anything.
fn answer(mut calls: BTreeMap<i64, Vec<SeccompRule>>, error: i32) -> Outcome {
    if cfg!(target_arch = "x86_64") {
        calls.extend(
            calls
                .clone()
                .into_iter()
                .map(|(call, rules)| (call | X32, rules)),
        );
    }
    let (action, processor) = (
        SeccompAction::Errno(error as u32),
        std::env::consts::ARCH.try_into()?,
    );
    let filter: BpfProgram =
        SeccompFilter::new(calls, SeccompAction::Allow, action, processor)?.try_into()?;
    Ok(seccompiler::apply_filter(&filter)?)
}
