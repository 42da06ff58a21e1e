//! What the controller and the tester share as processes: their log, their limits and their end.

use clap::ValueEnum;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing::warn;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// A container may start with 1,024, which is fewer than the calls that may run at once.
const OPEN_FILES: u64 = 16_384;

#[derive(Clone, Copy, ValueEnum)]
pub enum LogLevel {
    Debug,
    #[value(alias = "")]
    Info,
    #[value(alias = "warning")]
    Warn,
    #[value(aliases = ["fatal", "panic"])]
    Error,
}

pub fn prepare(level: LogLevel, ignored_flags: &[String]) {
    log_as_json(level);
    for flag in ignored_flags {
        warn!("--{flag} is a flag of Flagger's that means nothing to Serin; remove it");
    }
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit
        .current
        .map(|now| OPEN_FILES.min(limit.maximum.unwrap_or(u64::MAX)).max(now));
    if let Err(error) = setrlimit(Resource::Nofile, limit) {
        warn!(%error, "cannot raise the limit on open files");
    }
}

/// Ends at the first SIGTERM or SIGINT from now on.
pub fn shutdown() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

fn log_as_json(level: LogLevel) {
    let level = match level {
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Error => LevelFilter::ERROR,
    };
    // Only our own lines: those of libraries can hold URLs and bodies with credentials.
    let filter = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let format = tracing_subscriber::fmt::layer().json().flatten_event(true);
    let format = format
        .with_span_list(false)
        .with_target(false)
        .with_writer(std::io::stderr);
    tracing_subscriber::registry()
        .with(format)
        .with(filter)
        .init();
}
