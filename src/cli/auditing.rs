//! The commands that run a candidate.

use std::path::{Path, PathBuf};

use clap::Args;

use super::arguments::{Conditions, On, Signing};
use super::terminal;
use crate::audit::cluster::PlanFile;
use crate::audit::demo;
use crate::audit::{self, Certified, Request, Scope};
use crate::data::suite::Suite;
use crate::engine::Device;
use crate::record::protocol::Experiment;
use crate::util::error::Result;
use crate::util::text;

#[derive(Args)]
pub struct Certify {
    /// The candidate's file
    #[arg(long, value_name = "FILE", required_unless_present = "plan")]
    candidate: Option<PathBuf>,
    #[command(flatten)]
    scope: Conditions,
    /// Judge and sign the finished tasks of a plan, and run nothing
    #[arg(long, value_name = "FILE", conflicts_with_all = ["candidate", "conditions", "device", "dry_run", "rejudge", "afresh"])]
    plan: Option<PathBuf>,
    #[command(flatten)]
    signing: Signing,
    /// Who answers for the audit, as the report names them
    #[arg(long, value_name = "NAME")]
    signed_by: Option<String>,
    /// The audit's folder [default: audits/NAME in the workspace]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// A report template in place of the built-in one
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,
    /// Count the calls, and name the images outside a service's size limits, without asking it
    #[arg(long)]
    dry_run: bool,
    /// Judge a service's or a command's last replies again, with no new call
    #[arg(long)]
    rejudge: bool,
    /// Set aside a service's or a command's earlier replies, even those of an unfinished audit
    #[arg(long, conflicts_with = "rejudge")]
    afresh: bool,
    #[command(flatten)]
    on: On,
}

impl Certify {
    pub fn run(&self, suite: &Path) -> Result<u8> {
        let frozen = self.plan.as_deref().map(PlanFile::load).transpose()?;
        let (candidate, conditions) = (
            self.candidate.clone().unwrap_or_default(),
            self.scope.experiments(),
        );
        let order = frozen.as_ref().map_or(
            Scope {
                suite: suite.to_owned(),
                candidate,
                conditions,
            },
            |frozen| frozen.order.clone(),
        );
        let devices = if frozen.is_some() || self.dry_run {
            vec![Device::Cpu]
        } else {
            self.on.device.devices()?
        };
        let request = Request {
            frozen: frozen.as_ref(),
            devices: &devices,
            key: self.signing.key.as_deref(),
            out: self.out.as_deref(),
            template: self.template.as_deref(),
            signed_by: self.signed_by.as_deref(),
            rejudge: self.rejudge,
            afresh: self.afresh,
        };
        if self.dry_run {
            audit::dry_run(&order, &request)?
                .iter()
                .for_each(terminal::print);
            return Ok(0);
        }
        certify(&order, &request)
    }
}

pub fn demo(folder: &Path, signing: &Signing, on: &On) -> Result<()> {
    let devices = &on.device.devices()?;
    demo::write(folder)?;
    let [suite, candidate] =
        [crate::record::suite::SUITE_FILE, demo::RECIPE_FILE].map(|name| folder.join(name));
    let order = Scope {
        suite,
        candidate,
        conditions: Experiment::ALL.into(),
    };
    certify(
        &order,
        &Request {
            devices,
            key: signing.key.as_deref(),
            ..Request::default()
        },
    )
    .map(drop)
}

fn certify(order: &Scope, request: &Request) -> Result<u8> {
    let Certified {
        verdict,
        conditions,
        folder,
        private,
    } = audit::certify(order, request)?;
    for row in conditions {
        let (condition, cells) = (row.condition.to_string(), text::count(row.cells, "cell"));
        terminal::print(format_args!(
            "{condition:<15} {:>5}% over {cells}",
            text::percent(row.accuracy)
        ));
    }
    terminal::print(format_args!(
        "verdict: {verdict}\nreport: {}",
        folder.join("report.html").display()
    ));
    private.iter().for_each(|folder| {
        terminal::print(format_args!(
            "private part, not to be published: {}",
            folder.display()
        ))
    });
    Ok(verdict.exit_code())
}

#[derive(Args)]
pub struct Export {
    /// The recipe's file
    #[arg(long, value_name = "FILE")]
    candidate: PathBuf,
    /// The corpora that it trains on, separated by commas
    #[arg(long, value_name = "LIST", value_delimiter = ',', required = true)]
    sources: Vec<String>,
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u32,
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    on: On,
}

impl Export {
    pub fn run(&self, suite: &Path) -> Result<()> {
        let (suite, devices) = (Suite::load(suite)?, self.on.device.devices()?);
        audit::export(
            suite,
            &self.candidate,
            self.sources.clone(),
            self.seed,
            &devices,
            &self.out,
        )
    }
}
