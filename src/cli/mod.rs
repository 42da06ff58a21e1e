//! The commands. What they decide and print is pure, in `view`; the rest is I/O.

mod act;
mod check;
mod completions;
mod connection;
mod dashboard;
mod freeze;
mod go_flags;
mod import;
mod init;
mod installed;
mod load;
mod look;
mod manifests;
mod offline;
mod output;

mod preview;
mod progress;
mod receivers;
mod report;
mod run;
mod server;
mod settings;
mod tester;
mod wait;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tokio::runtime::Builder;

use self::act::Act;
use self::connection::Connection;
use self::output::print;
use crate::api::{self, Verb};
use crate::controller;
use crate::text::excerpt;

const PLUGIN: &str = "kubectl-serin";
const PLUGIN_COMPLETER: &str = "kubectl_complete-serin";

/// Progressive canary delivery for Kubernetes: every rollout ends, by a time known in advance,
/// with a named cause.
#[derive(Parser)]
#[command(name = "serin", version, after_help = examples(&[
    "list -A",
    "status shop -n prod --watch",
    "check k8s/ && kubectl apply -f k8s/ && serin wait shop",
]))]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Command {
    /// Show where a Canary stands, and what to type next
    #[command(after_help = examples(&["status shop -n prod --watch", "status shop -o json"]))]
    Status(look::Status),
    /// List Canaries, first those that harm users or need a person
    #[command(visible_alias = "ls", after_help = examples(&["list", "list -A -l team=payments"]))]
    List(look::List),
    /// Show past rollouts: what changed, how long it took, the outcome and its cause
    #[command(after_help = examples(&["history shop -n prod"]))]
    History(look::History),
    /// Sum up past releases: how many failed and why, how long they took, and where the time went
    #[command(after_help = examples(&["stats -A", "stats -n prod -l team=payments --days 7"]))]
    Stats(look::Stats),
    /// Print the record of a rollout as Markdown, for an incident review or a pull request
    #[command(after_help = examples(&["report shop -n prod > incident.md", "report shop 7 -o json"]))]
    Report(report::Report),
    /// Serve web pages that show rollouts as they run, with a button for each command
    #[command(after_help = examples(&["dashboard --demo", "dashboard --context prod --read-only"]))]
    Dashboard(Box<dashboard::Dashboard>),
    /// Open the gate that the rollout waits at
    #[command(after_help = examples(&["approve shop -n prod"]))]
    Approve(Act),
    /// Roll back now
    #[command(after_help = examples(&["abort shop -n prod"]))]
    Abort(Act),
    /// Run the failed revision again from the start
    #[command(after_help = examples(&["retry shop && serin wait shop"]))]
    Retry(Act),
    /// Move the running deadline, and endsBy with it
    #[command(after_help = examples(&["extend shop --by 30m"]))]
    Extend(act::Extend),
    /// Skip the remaining gates and checks; the pods must still get ready
    #[command(after_help = examples(&["promote shop -n prod"]))]
    Promote(Act),
    /// Hold weights and deadlines where they are, without editing the spec
    #[command(after_help = examples(&["pause shop -n prod"]))]
    Pause(Act),
    /// End a pause
    #[command(after_help = examples(&["resume shop -n prod"]))]
    Resume(Act),
    /// Let this revision take the room of the primary's pods, with downtime
    #[command(after_help = examples(&["force shop -n prod", "force shop --yes"]))]
    Force(act::Force),
    /// Put back the revision that was promoted before, with no analysis or gate
    #[command(after_help = examples(&["undo shop -n prod"]))]
    Undo(Act),
    /// Give the primary the live ConfigMaps and Secrets, with no analysis or gate
    #[command(after_help = examples(&["reconfigure shop -n prod", "reconfigure shop --only secret/shop-tls"]))]
    Reconfigure(act::Reconfigure),
    /// Start a release that a policy holds, if the policy allows that
    #[command(after_help = examples(&["start shop -n prod --reason 'fixes the checkout'"]))]
    Start(act::Start),
    /// Keep new rollouts from starting, in a namespace or in the cluster
    #[command(after_help = examples(&["freeze -n prod --reason 'incident 42'", "freeze -A --for 2h --allow-override"]))]
    Freeze(freeze::Freeze),
    /// End what `freeze` began
    #[command(after_help = examples(&["thaw -n prod", "thaw -A"]))]
    Thaw(freeze::Thaw),
    /// Wait for the verdict on the revision that the target holds now
    #[command(after_help = format!("{}\n\n{}", wait::EXIT_CODES, examples(&["wait shop --timeout 30m", "wait -l team=payments"])))]
    Wait(wait::Wait),
    /// Print a Canary that fits an app
    #[command(after_help = examples(&["init deployment/shop -n prod > canary.yaml", "init --all -f k8s/"]))]
    Init(init::Init),
    /// Turn Argo Rollouts' manifests into a Deployment, a Canary and MetricTemplates
    #[command(after_help = examples(&["import k8s/ > serin.yaml", "import - < rendered.yaml"]))]
    Import(import::Import),
    /// Validate manifests, or the Canaries of a cluster
    #[command(after_help = examples(&["check k8s/", "check - < rendered.yaml", "check --cluster -A"]))]
    Check(check::Check),
    /// Show the steps that a Canary will take, and its best and worst duration
    #[command(after_help = examples(&["plan canary.yaml --rps 50", "plan canary.yaml --cluster -n prod"]))]
    Plan(offline::Plan),
    /// Play a rollout of your Canary on a virtual cluster, and print its timeline
    #[command(after_help = examples(&["simulate canary.yaml --scenario gate-closed", "simulate canary.yaml --rps 50 --canary-errors 0.8"]))]
    Simulate(offline::Simulate),
    /// Run the controller
    #[command(after_help = examples(&["run --mesh-provider gatewayapi:v1"]))]
    Run(Box<run::Run>),
    /// Run the server that sends load, runs checks and holds gates for hooks
    #[command(after_help = examples(&["tester --port 8080"]))]
    Tester(tester::Tester),
    /// Print the CustomResourceDefinitions, or install them
    #[command(after_help = examples(&["crds --apply"]))]
    Crds {
        /// Create or update them in the cluster, with the admission policies that it serves
        #[arg(long)]
        apply: bool,
    },
    /// Print the settings that Argo CD needs, as a merge patch for its ConfigMap argocd-cm
    #[command(after_help = examples(&["argocd | kubectl patch configmap argocd-cm -n argocd --type merge --patch-file /dev/stdin"]))]
    Argocd,
    /// Print the completion script for a shell
    #[command(after_help = examples(&["completions bash > /etc/bash_completion.d/serin"]))]
    Completions { shell: clap_complete::Shell },
}

fn examples(lines: &[&str]) -> String {
    format!("Examples:\n  serin {}", lines.join("\n  serin "))
}

/// The exit codes. clap gives 2 for wrong usage.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Exit {
    Success = 0,
    Error = 1,
    /// The rollout failed, or the command was refused.
    Refused = 3,
    Superseded = 4,
    TimedOut = 5,
}

/// Runs the `serin` command with this process's arguments.
pub fn main() -> ExitCode {
    // An error only says that one is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let result = match invoked_as().to_str() {
        Some(PLUGIN_COMPLETER) => completions::for_kubectl(Cli::command()),
        _ => {
            let command = Cli::command().bin_name(program());
            let arguments = go_flags::translate(std::env::args_os(), &command);
            let matches = command.get_matches_from(arguments.kept);
            let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
            cli.command.run(&cli.connection, &arguments.ignored)
        }
    };
    let exit = result.unwrap_or_else(|error| {
        complain(&format!("{error:#}"));
        Exit::Error
    });
    ExitCode::from(exit as u8)
}

impl Command {
    fn run(self, connection: &Connection, ignored_flags: &[String]) -> anyhow::Result<Exit> {
        match self {
            Self::Status(status) => block_on(status.run(connection)),
            Self::List(list) => block_on(list.run(connection)),
            Self::History(history) => block_on(history.run(connection)),
            Self::Stats(stats) => block_on(stats.run(connection)),
            Self::Report(report) => block_on(report.run(connection)),
            Self::Dashboard(dashboard) => block_on(dashboard.run(connection)),
            Self::Approve(act) => block_on(act.run(Verb::Approve, connection)),
            Self::Abort(act) => block_on(act.run(Verb::Abort, connection)),
            Self::Retry(act) => block_on(act.run(Verb::Retry, connection)),
            Self::Promote(act) => block_on(act.run(Verb::Promote, connection)),
            Self::Pause(act) => block_on(act.run(Verb::Pause, connection)),
            Self::Resume(act) => block_on(act.run(Verb::Resume, connection)),
            Self::Reconfigure(reconfigure) => block_on(reconfigure.run(connection)),
            Self::Undo(act) => block_on(act.run(Verb::Undo, connection)),
            Self::Start(start) => block_on(start.run(connection)),
            Self::Freeze(freeze) => block_on(freeze.run(connection)),
            Self::Thaw(thaw) => block_on(thaw.run(connection)),
            Self::Extend(extend) => block_on(extend.run(connection)),
            Self::Force(force) => block_on(force.run(connection)),
            Self::Wait(wait) => block_on(wait.run(connection)),
            Self::Check(check) => block_on(check.run(connection)),
            Self::Plan(plan) => block_on(plan.run(connection)),
            Self::Init(init) => block_on(init.run(connection)),
            Self::Import(import) => import.run(),
            Self::Simulate(simulate) => block_on(simulate.run(connection)),
            Self::Run(run) => block_on(run.run(connection, ignored_flags)),
            // One thread spends far less on waking up than several that pass requests between them.
            Self::Tester(tester) => run_on(
                Builder::new_current_thread(),
                tester.run(connection, ignored_flags),
            ),
            Self::Crds { apply: false } => print(&api::crds_yaml()),
            Self::Crds { apply: true } => block_on(async {
                let client = connection.client().await?;
                controller::crds::apply(&client).await?;
                let policies = controller::hold_policies::apply(&client).await?;
                print(&format!("The CRDs are up to date. {policies}\n"))
            }),
            Self::Argocd => print(include_str!("argocd.yaml")),
            Self::Completions { shell } => completions::script(shell, Cli::command()),
        }
    }
}

fn invoked_as() -> OsString {
    let path = std::env::args_os().next().unwrap_or_default();
    Path::new(&path).file_stem().unwrap_or_default().into()
}

/// What the user types to run this program.
fn program() -> &'static str {
    match invoked_as().to_str() {
        Some(PLUGIN) => "kubectl serin",
        _ => "serin",
    }
}

/// One line on standard error.
fn complain(message: &str) {
    output::tell(&format!("serin: {}\n", excerpt(message, 2000)));
}

fn block_on(work: impl Future<Output = anyhow::Result<Exit>>) -> anyhow::Result<Exit> {
    run_on(Builder::new_multi_thread(), work)
}

fn run_on(
    mut threads: Builder,
    work: impl Future<Output = anyhow::Result<Exit>>,
) -> anyhow::Result<Exit> {
    let runtime = threads.enable_all().build()?;
    let result = runtime.block_on(work);
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    result
}
