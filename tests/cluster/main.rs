//! Serin as users run it: installed by Helm, in a pod, under its own RBAC. Start these tests with
//! `tests/cluster/run`, which provides the lab.

// A panic is how a test, and the code that supports it, reports a failure.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

// Tests start in the order of their names, and this one takes seven minutes.
mod abandoned_gate;
mod adoption;
mod argo_cd;
mod awkward;
mod bad_input;
mod bench;
mod chart;
mod commands;
mod config;
mod dashboard;
mod deadlines;
mod deletion;
mod demo;
mod drift;
mod evidence;
mod faults;
mod gates;
mod grpc;
mod health_checks;
mod helm;
mod hooks;
mod import;
mod in_place;
mod jobs;
mod judgement;
mod kinds;
mod knative;
mod metrics;
mod monitoring;
mod moves;
mod onboarding;
mod other_writers;
mod own_routes;
mod pipelines;
mod policies;
mod problems;
mod process;
mod records;
mod recovery;
mod release;
mod replicas;
mod restart;
mod restores;
mod revisions;
mod room;
mod route_health;
mod routers;
mod scalers;
mod stateful_sets;
mod steps;
mod strategies;
mod support;
mod takeover;
mod tenants;
mod tester;
mod tutorial;
mod unedited;
mod upstream;
mod workers;
mod workload;
