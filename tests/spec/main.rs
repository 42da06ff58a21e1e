//! From what a user writes to plans, route objects and queries. Needs no cluster.
#![cfg(test)]

mod acceptance;
mod evidence;
mod examples;
mod judgement;
mod metrics;
mod plans;
mod promql;
mod recorded;
mod refusals;
mod routes;
mod schema;
mod sources;
mod steps;
mod strategies;
mod support;
mod takeover;
mod templates;
mod workloads;
