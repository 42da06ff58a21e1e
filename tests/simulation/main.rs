//! The real `decide` on the virtual cluster: stories told step by step, and seeded properties.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod adoption;
mod alerts;
mod clock;
mod commands;
mod deadlines;
mod deletion;
mod evidence;
mod fleet;
mod groups;
mod in_place;
mod incidents;
mod judgement;
mod lifecycle;
mod other_writers;
mod own_trouble;
mod pod_shares;
mod policies;
mod ports;
mod problems;
mod properties;
mod records;
mod recovery;
mod restores;
mod revisions;
mod room;
mod routes;
mod screens;
mod silence;
#[path = "../snapshots/mod.rs"]
mod snapshots;
mod steps;
mod stored;
mod story;
mod templates;
mod timing;
mod trace;
mod verdicts;
mod workloads;
mod world;
