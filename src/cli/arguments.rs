//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::bench::Work;
use crate::engine::DeviceChoice;
use crate::model::Backbone;
use crate::protocol::Experiment;
use crate::suite;

const EXIT_CODES: &str =
    "Exit codes: 0 pass or success, 1 fail, 2 bad input, 3 inconclusive, 4 incomplete (run again), 5 not authentic";

/// Audits whether a facial expression model works on corpora that it was not trained on
#[derive(Parser)]
#[command(name = "fer-audit", version, after_help = EXIT_CODES, term_width = 100)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// The suite file; its folder is the workspace
    #[arg(long, global = true, value_name = "FILE", default_value = suite::FILE_NAME)]
    pub suite: PathBuf,
    /// Threads to use [default: RAYON_NUM_THREADS, or every core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    pub threads: Option<u16>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Draw four small corpora of faces, and audit a recipe on them
    Demo {
        /// A new or empty folder for the workspace
        #[arg(default_value = "fer-audit-demo")]
        dir: PathBuf,
        #[command(flatten)]
        signing: Signing,
        #[command(flatten)]
        on: On,
    },
    /// Recognise the corpora in some folders, and write a commented suite
    Init {
        #[arg(required = true)]
        dirs: Vec<PathBuf>,
    },
    /// Hash the corpora into manifests, accepting any change
    Lock {
        /// Write nothing, and name the files that differ from the manifests
        #[arg(long)]
        check: bool,
    },
    /// Find and align the faces, into the cache
    Prepare {
        /// Write what was found in each image
        #[arg(long, value_name = "FILE")]
        csv: Option<PathBuf>,
        /// Draw contact sheets of prepared faces and of misses, inside the cache
        #[arg(long)]
        sheets: bool,
    },
    /// Show a recipe's source sets, fits and cells, without reading any image
    Plan {
        #[command(flatten)]
        scope: Scope,
        /// Print every cell as JSON
        #[arg(long)]
        json: bool,
    },
    /// Build and store the within-corpus baselines
    Baseline {
        #[command(flatten)]
        on: On,
    },
    /// Run the protocol on a candidate and sign the report; run it again to resume
    Certify {
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        signing: Signing,
        /// The audit's folder [default: audits/NAME in the workspace]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// A report template in place of the built-in one
        #[arg(long, value_name = "FILE")]
        template: Option<PathBuf>,
        #[command(flatten)]
        on: On,
    },
    /// Write one fit as safetensors that PyTorch loads, training it if the cache lacks it
    Export {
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
    },
    /// Check an audit's signature and digests, and recompute its verdict
    Verify {
        /// The audit's folder
        dir: PathBuf,
        /// The signer's public key, which you must get from the signer
        #[arg(long, value_name = "PUBLIC_PEM")]
        key: PathBuf,
    },
    /// Make a signing key
    Keygen {
        /// The private key's file; the public one goes beside it [default: in your configuration folder]
        #[arg(long, value_name = "PEM")]
        out: Option<PathBuf>,
    },
    /// Check a device's kernels, and a whole training step, against the CPU
    Doctor {
        #[command(flatten)]
        on: On,
    },
    /// Measure the engine, in images a second
    Bench(Bench),
}

#[derive(Args)]
pub struct Scope {
    /// The candidate's file
    #[arg(long, value_name = "FILE")]
    pub candidate: PathBuf,
    /// The conditions to run, separated by commas
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "round-robin,settings,leave-one-out")]
    pub conditions: Vec<Experiment>,
}

#[derive(Args)]
pub struct Signing {
    /// The private key to sign with [default: your own, made on first use]
    #[arg(long, value_name = "PEM")]
    pub key: Option<PathBuf>,
}

#[derive(Args)]
pub struct On {
    /// auto, cpu, cuda, or cuda:N,M,...
    #[arg(long, default_value = "auto")]
    pub device: DeviceChoice,
}

#[derive(Args)]
pub struct Bench {
    pub work: Work,
    #[arg(long, default_value = "resnet50")]
    pub backbone: Backbone,
    #[arg(long, value_name = "N", default_value_t = 16)]
    pub batch: usize,
    /// The faces' side [default: the backbone's usual one]
    #[arg(long, value_name = "PX")]
    pub size: Option<usize>,
    /// Also time each layer's kernels
    #[arg(long)]
    pub layers: bool,
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub on: On,
}
