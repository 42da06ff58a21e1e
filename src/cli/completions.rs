//! Completions for shells, and for kubectl's own.

use clap::Command;
use clap_complete::Shell;

use super::Exit;
use super::output::print;

/// The last line of an answer to kubectl: whether the shell may offer file names.
const WITH_FILES: &str = ":0";
const WITHOUT_FILES: &str = ":4";

pub fn script(shell: Shell, mut command: Command) -> anyhow::Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "serin", &mut script);
    print(&String::from_utf8_lossy(&script))
}

/// kubectl passes the words after `kubectl serin`, of which the last is being typed.
pub fn for_kubectl(mut root: Command) -> anyhow::Result<Exit> {
    root.build();
    let arguments = std::env::args_os().skip(1);
    let mut words: Vec<_> = arguments.filter_map(|a| a.into_string().ok()).collect();
    let typed = words.pop().unwrap_or_default();
    let chosen = words.iter().find_map(|word| root.find_subcommand(word));
    let command = chosen.unwrap_or(&root);
    let mut offers: Vec<String> = if typed.starts_with('-') {
        let flags = command.get_arguments().filter_map(|flag| flag.get_long());
        flags.map(|flag| format!("--{flag}")).collect()
    } else {
        let names = command.get_subcommands().map(Command::get_name);
        names.map(String::from).collect()
    };
    offers.retain(|offer| offer.starts_with(&typed));
    let takes_files = command
        .get_positionals()
        .any(|argument| argument.get_value_hint() == clap::ValueHint::AnyPath);
    offers.push(
        if takes_files {
            WITH_FILES
        } else {
            WITHOUT_FILES
        }
        .into(),
    );
    print(&(offers.join("\n") + "\n"))
}
