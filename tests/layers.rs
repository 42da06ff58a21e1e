//! Reads the paths that each file in `src` names, and fails if they break the layers that
//! `docs/architecture.md` shows.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// From the top down. A module may import only from the rows below its own.
const LAYERS: &[&[&str]] = &[
    &["internals", "fuzz"],
    &["cli"],
    &["controller", "tester", "web"],
    &["outbound", "remote"],
    &["concurrency", "serving"],
    &["sim", "view", "import"],
    &["reconcile"],
    &["rollout"],
    &["validate", "adoption"],
    &["router"],
    &["workload"],
    &["plan"],
    &["query", "guard", "policy"],
    &["messages"],
    &["object"],
    &["api"],
    &["digest"],
    &["json", "text", "time"],
];
/// This module's row, and every row below it, does no I/O.
const HIGHEST_PURE: &str = "sim";
/// What a pure module must not name.
const IMPURE: [&str; 20] = [
    "async",
    "await",
    "axum",
    "backon",
    "futures",
    "prometheus_http_query",
    "reqwest",
    "tokio",
    "tracing",
    "println",
    "eprintln",
    "kube::Api",
    "kube::Client",
    "kube::api::Api",
    "kube::runtime",
    "std::env",
    "std::fs",
    "std::io",
    "std::net",
    "std::process",
];
/// These are `async` only because a `Shell` may wait.
const OVER_A_SHELL: [&str; 2] = ["reconcile", "sim::shell"];

/// The ways to read a clock. Of the pure modules only `time` may, to offer that to the others.
const CLOCKS: [&str; 4] = ["Instant", "SystemTime", "Timestamp::now", "Utc::now"];
/// The first must not import the second, although the rows allow it.
const KEPT_APART: [(&str, &str); 2] = [
    ("controller::observe", "controller::apply"),
    ("rollout", "workload::kinds"),
];

fn row(module: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&module))
}

/// Adds every path in `tokens` to `found`. Those in the braces of a `use` begin with `prefix`.
fn collect_paths(tokens: TokenStream, prefix: &str, found: &mut Vec<String>) {
    let (mut path, mut colons) = (String::new(), 0);
    let mut tokens = tokens.into_iter();
    while let Some(token) = tokens.next() {
        let goes_on = colons == 2;
        colons = match token {
            TokenTree::Punct(mark) if mark.as_char() == ':' => colons + 1,
            TokenTree::Ident(name) if goes_on => {
                path = format!("{path}::{name}");
                0
            }
            TokenTree::Group(list) if goes_on && list.delimiter() == Delimiter::Brace => {
                collect_paths(
                    list.stream(),
                    &format!("{}::", std::mem::take(&mut path)),
                    found,
                );
                0
            }
            other => {
                found.extend(Some(std::mem::take(&mut path)).filter(|path| !path.is_empty()));
                match other {
                    // Unit tests may use whatever they need.
                    TokenTree::Ident(name) if name == "tests" => drop(tokens.next()),
                    // The parentheses of `pub(crate)` hold no import.
                    TokenTree::Ident(name) if name == "pub" => {
                        if matches!(tokens.clone().next(), Some(TokenTree::Group(_))) {
                            tokens.next();
                        }
                    }
                    TokenTree::Ident(name) => path = format!("{prefix}{name}"),
                    TokenTree::Group(group) => collect_paths(group.stream(), "", found),
                    TokenTree::Punct(_) | TokenTree::Literal(_) => {}
                }
                0
            }
        };
    }
    found.extend(Some(path).filter(|path| !path.is_empty()));
}

/// The path from the crate's root, if `path` leads into this crate.
fn resolve(module: &str, path: &str) -> Option<String> {
    let mut names = path.split("::").peekable();
    let mut resolved: Vec<_> = match *names.peek()? {
        "crate" => names.next().map(|_| Vec::new())?,
        "super" => module.split("::").collect(),
        _ => return None,
    };
    while names.next_if_eq(&"super").is_some() {
        resolved.pop();
    }
    resolved.extend(names);
    Some(resolved.join("::"))
}

fn is_within(path: &str, outer: &str) -> bool {
    format!("{path}::").starts_with(&format!("{outer}::"))
}

fn top(path: &str) -> &str {
    path.split("::").next().unwrap()
}

/// What the source of `module` does that the layers forbid.
fn breaches(module: &str, source: &str) -> Vec<String> {
    let Some(own_row) = row(top(module)) else {
        return vec![format!("{module} is in no layer")];
    };
    let is_pure = Some(own_row) >= row(HIGHEST_PURE);
    let is_breach = |path: &String| {
        let reads_clock = |clock| format!("::{path}::").contains(&format!("::{clock}::"));
        let is_generic = ["async", "await"].contains(&path.as_str())
            && OVER_A_SHELL.iter().any(|it| is_within(module, it));
        let is_impure = !is_generic && IMPURE.iter().any(|impure| is_within(path, impure))
            || module != "time" && CLOCKS.iter().any(reads_clock);
        let breaks_order = resolve(module, path).is_some_and(|target| {
            let is_apart =
                |(from, to): &(&str, &str)| is_within(module, from) && is_within(&target, to);
            top(&target) != top(module) && row(top(&target)) <= Some(own_row)
                || KEPT_APART.iter().any(is_apart)
        });
        is_pure && is_impure || breaks_order
    };
    let mut paths = Vec::new();
    collect_paths(source.parse().unwrap(), "", &mut paths);
    paths.retain(is_breach);
    (paths.iter().map(|path| format!("{module} names {path}"))).collect()
}

/// Each module in `folder` with its source, but for those that only tests use.
fn modules(folder: &Path, prefix: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let source = || fs::read_to_string(&path).unwrap();
        match path.file_stem().unwrap().to_str().unwrap() {
            "lib" | "main" | "tests" | "test_server" => {}
            name if path.is_dir() => found.extend(modules(&path, &format!("{prefix}{name}::"))),
            _ if path.extension().is_none_or(|extension| extension != "rs") => {}
            "mod" => found.push((prefix.trim_end_matches(':').into(), source())),
            name => found.push((format!("{prefix}{name}"), source())),
        }
    }
    found
}

#[test]
fn every_module_keeps_to_its_layer() {
    let modules = modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "");
    let apart = KEPT_APART.into_iter().flat_map(<[_; 2]>::from);
    for name in LAYERS.concat().into_iter().chain(apart) {
        let exists = modules.iter().any(|(module, _)| module == name);
        assert!(exists, "the rules name {name}, which is no module");
    }
    let found: Vec<_> = (modules.iter())
        .flat_map(|(module, source)| breaches(module, source))
        .collect();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_breach_is_found_however_it_is_written() {
    for (module, source) in [
        ("plan", "use crate::router::Routing;"),
        ("plan", "use crate::{api, router::{Routing}};"),
        ("plan::steps", "use super::super::router;"),
        ("plan", "fn f() { g(crate::router::render) }"),
        ("view", "use crate::sim::Cluster;"),
        ("controller", "use crate::hooks::Answer;"),
        ("rollout", "use kube::{api::Patch, Client};"),
        ("rollout", "use std::{fmt, fs::File};"),
        ("rollout", "pub async fn f() {}"),
        ("rollout", "fn f() { crate::time::Timestamp::now(); }"),
        (
            "controller::observe::network",
            "use super::super::apply::Writer;",
        ),
        ("newcomer", ""),
    ] {
        assert_eq!(breaches(module, source).len(), 1, "{module}: {source}");
    }
    let allowed = r#"
        use crate::{api::Reason, plan};
        /// See crate::controller.
        pub(crate) const A: &str = "crate::cli";
        #[cfg(test)] mod tests { use crate::cli; }
    "#;
    assert_eq!(breaches("rollout::stage", allowed), [""; 0]);
}
