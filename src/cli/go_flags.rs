//! Flagger's way of writing flags, and those of its flags that mean nothing here.

use std::ffi::OsString;

use clap::Command;

/// Flagger's own, then those of its logging library.
const IGNORED_WITH_VALUE: [&str; 12] = [
    "control-loop-interval",
    "threadiness",
    "kubeconfig-qps",
    "kubeconfig-burst",
    "zap-encoding",
    "v",
    "vmodule",
    "stderrthreshold",
    "log_backtrace_at",
    "log_dir",
    "log_file",
    "log_file_max_size",
];
const IGNORED_SWITCHES: [&str; 7] = [
    "zap-replace-globals",
    "add_dir_header",
    "alsologtostderr",
    "logtostderr",
    "one_output",
    "skip_headers",
    "skip_log_headers",
];

pub struct Arguments {
    pub kept: Vec<OsString>,
    /// The names of the flags that were left out.
    pub ignored: Vec<String>,
}

/// Takes one dash for two, and flags without a command for `run`, which is all that Flagger does.
pub fn translate(arguments: impl IntoIterator<Item = OsString>, cli: &Command) -> Arguments {
    let commands = || cli.get_subcommands().chain([cli]);
    let flag = |name: &str| {
        let mut flags = commands().flat_map(Command::get_arguments);
        flags.find(|flag| flag.get_long() == Some(name))
    };
    let mut arguments = arguments.into_iter();
    let (mut kept, mut ignored) = (Vec::from_iter(arguments.next()), Vec::new());
    let (mut has_command, mut has_flag) = (false, false);
    while let Some(argument) = arguments.next() {
        let text = argument.to_str().unwrap_or_default();
        let bare = text.strip_prefix("--").or(text.strip_prefix('-'));
        let Some(bare) = bare.filter(|bare| !bare.is_empty()) else {
            has_command = true;
            kept.push(argument.clone());
            if text == "--" {
                kept.extend(&mut arguments);
            }
            continue;
        };
        let (name, has_value) = bare
            .split_once('=')
            .map_or((bare, false), |(name, _)| (name, true));
        let is_running = !has_command || kept.iter().any(|word| word == "run" || word == "tester");
        let takes_value = IGNORED_WITH_VALUE.contains(&name);
        if is_running && (takes_value || IGNORED_SWITCHES.contains(&name)) {
            if takes_value && !has_value {
                arguments.next();
            }
            ignored.push(name.to_owned());
            continue;
        }
        let known = flag(name);
        has_flag |= known.is_some_and(|flag| !flag.is_global_set() || !text.starts_with("--"));
        let is_long = known.is_some() || name == "version" || name == "help";
        kept.push(if is_long {
            format!("--{bare}").into()
        } else {
            argument.clone()
        });
        let wants_value =
            |flag: &clap::Arg| flag.get_action().takes_values() && !flag.is_require_equals_set();
        if !has_value && (known.is_some_and(wants_value) || text == "-n") {
            kept.extend(arguments.next());
        }
    }
    if !has_command && (has_flag || !ignored.is_empty()) {
        kept.insert(1, "run".into());
    }
    Arguments { kept, ignored }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    #[rustfmt::skip]
    fn flaggers_arguments_become_ours_and_ours_stay() {
        for (written, meant, ignored) in [
            ("-log-level=info -mesh-provider istio", "run --log-level=info --mesh-provider istio", ""),
            ("run -enable-config-tracking=false -enable-leader-election -port 1", "run --enable-config-tracking=false --enable-leader-election --port 1", ""),
            ("-threadiness 2 -v=4 --logtostderr -namespace a", "run --namespace a", "threadiness v logtostderr"),
            ("run -slack-channel -port", "run --slack-channel -port", ""),
            ("tester -port=8080 -timeout 1h -zap-encoding=json", "tester --port=8080 --timeout 1h", "zap-encoding"),
            ("-version", "--version", ""),
            ("-n prod status shop -w", "-n prod status shop -w", ""),
            ("--context a", "--context a", ""),
            ("check - -mesh-provider=nginx -- -port", "check - --mesh-provider=nginx -- -port", ""),
            ("list -v", "list -v", ""),
        ] {
            let words = ["serin"].into_iter().chain(written.split(' ')).map(OsString::from);
            let found = translate(words, &crate::cli::Cli::command());
            assert_eq!(found.kept[1..].join(" ".as_ref()), meant);
            assert_eq!(found.ignored.join(" "), ignored);
        }
    }
}
