//! Help, completions, the kubectl plugin, and clusters that cannot be used.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::{fs, thread};

use serde_json::json;

use crate::snapshots::assert_snapshot;
use crate::{PROGRAM, assert_has, empty_folder, isolated, refusal, serin, stdout};

const ONLINE: [&[&str]; 6] = [
    &["status", "shop", "--watch"],
    &["list"],
    &["history", "shop"],
    &["abort", "shop"],
    &["wait", "shop"],
    &["check", "--cluster"],
];

#[test]
fn every_command_has_an_example() {
    let mut command = isolated(PROGRAM);
    let help = command.env("COLUMNS", "80").arg("--help").output().unwrap();
    assert_snapshot("help", stdout(&help));
    let listed = stdout(&help)
        .lines()
        .skip_while(|line| *line != "Commands:");
    let names = listed.take_while(|line| !line.is_empty());
    let names = names.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> = names.filter(|name| !["", "help"].contains(name)).collect();
    assert_eq!(names.len(), 30);
    for name in names {
        let help = serin(&[name, "--help"], "");
        assert_has(stdout(&help), &format!("Examples:\n  serin {name}"));
    }
}

#[test]
fn wrong_usage_exits_with_2_and_names_the_remedy() {
    for (arguments, remedy) in [
        (&["status", "prod/shop"][..], "its namespace with -n"),
        (&["status", "shop?watch=1"], "lower-case letters"),
        (&["list", "-n", "../x"], "lower-case letters"),
        (&["extend", "shop", "--by", "5min"], "--by"),
        (&["extend", "shop", "--by", "0s"], "longer than zero"),
        (&["check"], "<PATH>"),
        (&["wait", "shop", "--image", "shop:"], "as the pod template"),
        (
            &["run", "--dashboard-url", "serin"],
            "https://serin.example",
        ),
    ] {
        let output = serin(arguments, "");
        assert_eq!(output.status.code(), Some(2), "{arguments:?}");
        assert_has(str::from_utf8(&output.stderr).unwrap(), remedy);
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = stdout(&serin(&["completions", "bash"], "")).to_owned();
    let complete = |words: &str, last: &str, before: &str| {
        let call = format!(
            "COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _serin serin {last} {before}; echo ${{COMPREPLY[*]}}"
        );
        let mut bash = Command::new("bash");
        let output = bash.args(["-c", &format!("{script}\n{call}")]).output();
        stdout(&output.unwrap()).to_owned()
    };
    assert_eq!(complete("serin app", "app", "serin"), "approve\n");
    assert_eq!(complete("serin status --wa", "--wa", "status"), "--watch\n");
}

#[test]
fn under_kubectls_names_it_is_a_plugin_and_its_completer() {
    let folder = empty_folder("plugin");
    let run = |name: &str, arguments: &[&str]| {
        let _ = symlink(PROGRAM, folder.join(name));
        let output = isolated(folder.join(name)).args(arguments).output();
        stdout(&output.unwrap()).to_owned()
    };
    assert_has(
        &run("kubectl-serin", &["undo", "-h"]),
        "Usage: kubectl serin undo",
    );
    let complete = |words| run("kubectl_complete-serin", words);
    assert_eq!(
        complete(&["re"]),
        "report\nretry\nresume\nreconfigure\n:4\n"
    );
    assert_eq!(complete(&["-n", "a", "status", "--c"]), "--context\n:4\n");
    assert_eq!(complete(&["check", ""]), ":0\n");
    fs::remove_dir_all(folder).unwrap();
}

#[test]
fn no_kubeconfig_gets_one_line() {
    for arguments in ONLINE {
        assert_one_line(&refusal(arguments, ""), "no cluster is configured");
    }
}

/// The lab always has the CRDs, so this plays an API server that has none.
#[test]
fn no_crd_no_context_and_no_answer_get_one_line_each() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    let config = json!({
        "current-context": "test",
        "contexts": [{ "name": "test", "context": { "cluster": "test" } }],
        "clusters": [{ "name": "test", "cluster": { "server": url } }],
    });
    let folder = empty_folder("kubeconfig");
    fs::write(folder.join("config"), config.to_string()).unwrap();
    let flag = format!("--kubeconfig={}/config", folder.display());
    let refused = |arguments: &[&str]| refusal(&[arguments, &[&flag]].concat(), "");
    let answer = |count, response: &'static str| {
        let server = server.try_clone().unwrap();
        thread::spawn(move || {
            for mut client in server.incoming().take(count).flatten() {
                assert!(client.read(&mut [0; 8192]).unwrap() > 0);
                client.write_all(response.as_bytes()).unwrap();
                client.shutdown(std::net::Shutdown::Write).unwrap();
                let _ = client.read_to_end(&mut Vec::new());
            }
        })
    };
    for (response, cause) in [
        (
            "HTTP/1.0 404 Not Found\r\n\r\n404 page not found",
            "no CRD for Canary; install Serin",
        ),
        ("HTTP/1.0 401 Unauthorized\r\n\r\n", "log in again"),
        ("", "cannot reach the cluster"),
    ] {
        let answering = answer(ONLINE.len(), response);
        for arguments in ONLINE {
            assert_one_line(&refused(arguments), cause);
        }
        answering.join().unwrap();
    }
    assert_one_line(&refused(&["list", "--context", "prod"]), "prod");
    fs::remove_dir_all(folder).unwrap();
}

#[track_caller]
fn assert_one_line(text: &str, part: &str) {
    assert_has(text, part);
    assert_eq!(text.lines().count(), 1, "{text}");
}
