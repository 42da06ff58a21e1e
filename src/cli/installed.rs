//! The settings of the controller that runs in a cluster, read from its Deployment's arguments.

use std::collections::BTreeMap;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use kube::ResourceExt;
use kube::api::DynamicObject;

use super::complain;
use super::settings::PlanFlags;
use crate::json::items;
use crate::object::Kind;
use crate::plan::Settings;
use crate::remote::{Error, Objects};

const NAME_LABEL: &str = "app.kubernetes.io/name";

/// By long name.
type Flags = BTreeMap<String, String>;

/// [`PlanFlags`] that know which of them were typed.
#[derive(Clone)]
pub struct TypedFlags {
    settings: Settings,
    typed: Flags,
}

fn plan_flags() -> Command {
    PlanFlags::augment_args(Command::new("serin").no_binary_name(true))
}

impl Args for TypedFlags {
    fn augment_args(command: Command) -> Command {
        PlanFlags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        PlanFlags::augment_args_for_update(command)
    }
}

impl FromArgMatches for TypedFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let typed = |flag: &clap::Arg| {
            let id = flag.get_id().as_str();
            let values = matches
                .get_raw(id)
                .filter(|_| matches.value_source(id) == Some(ValueSource::CommandLine))?;
            let values = Vec::from_iter(values.map(|value| value.to_string_lossy()));
            Some((flag.get_long()?.to_owned(), values.join(",")))
        };
        Ok(Self {
            settings: PlanFlags::from_arg_matches(matches)?.into(),
            typed: plan_flags().get_arguments().filter_map(typed).collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

/// The controllers of a cluster, and the flags that were typed, which take precedence.
pub struct Installed {
    flags: TypedFlags,
    /// The likeliest first.
    controllers: Vec<Flags>,
    /// The first one's.
    pub namespace: Option<String>,
}

impl Installed {
    /// Without a client, only the typed flags count. Until Serin is installed, Flagger's do too.
    pub async fn find(flags: &TypedFlags, client: Option<&kube::Client>) -> Result<Self, Error> {
        let mut found = Vec::new();
        if let Some(client) = client {
            let labels = format!("{NAME_LABEL} in (serin,flagger)");
            let list = async |namespace| {
                Objects::new(client.clone(), Kind::DEPLOYMENT, namespace)
                    .list(Some(&labels))
                    .await
            };
            found = match list(None).await {
                Err(Error::Forbidden(_)) => list(Some(client.default_namespace()))
                    .await
                    .unwrap_or_default(),
                everywhere => everywhere?,
            };
            if found.is_empty() && !flags.typed.contains_key("mesh-provider") {
                complain(
                    "found no controller that you may read, so its flags are taken to have their defaults, such as --mesh-provider istio",
                );
            }
        }
        found.sort_by_cached_key(|it| {
            (
                it.labels()
                    .get(NAME_LABEL)
                    .is_none_or(|name| name != "serin"),
                namespaces(&flags_of(it)).is_empty(),
            )
        });
        Ok(Self {
            flags: flags.clone(),
            controllers: found.iter().map(flags_of).collect(),
            namespace: found.first().and_then(ResourceExt::namespace),
        })
    }

    fn controller_of(&self, namespace: &str, labels: &BTreeMap<String, String>) -> Option<&Flags> {
        let manages = |flags: &&Flags| {
            let watched = namespaces(flags);
            (watched.is_empty() || watched.contains(&namespace))
                && flags
                    .get("selector")
                    .is_none_or(|it| may_select(it, labels))
        };
        self.controllers.iter().find(manages)
    }

    /// Whether the controller of such a Canary may read the logs of pods.
    pub fn reads_logs(&self, namespace: &str, labels: &BTreeMap<String, String>) -> bool {
        let flags = self.controller_of(namespace, labels);
        flags.is_some_and(|flags| flags.contains_key("read-logs"))
    }

    /// For a Canary in this namespace and with these labels.
    pub fn settings(&self, namespace: &str, labels: &BTreeMap<String, String>) -> Settings {
        let Some(mut flags) = self.controller_of(namespace, labels).cloned() else {
            return self.flags.settings.clone();
        };
        flags.extend(self.flags.typed.clone());
        let command = plan_flags();
        flags.retain(|name, _| {
            command
                .get_arguments()
                .any(|flag| flag.get_long() == Some(name))
        });
        let matches = command.try_get_matches_from(
            flags
                .iter()
                .map(|(name, value)| format!("--{name}={value}")),
        );
        // A controller would not start with flags that do not parse.
        let parsed = matches.and_then(|matches| PlanFlags::from_arg_matches(&matches));
        parsed.map_or_else(|_| self.flags.settings.clone(), Settings::from)
    }
}

fn flags_of(deployment: &DynamicObject) -> Flags {
    let container = &deployment.data["spec"]["template"]["spec"]["containers"][0];
    let words = ["command", "args"]
        .into_iter()
        .flat_map(|field| items(&container[field]));
    let mut words = words.filter_map(|word| word.as_str()).peekable();
    let mut flags = Flags::new();
    while let Some(word) = words.next() {
        let Some(flag) = word
            .strip_prefix('-')
            .map(|flag| flag.trim_start_matches('-'))
        else {
            continue;
        };
        let (name, value) = flag.split_once('=').unwrap_or_else(|| {
            (
                flag,
                words
                    .next_if(|next| !next.starts_with('-'))
                    .unwrap_or("true"),
            )
        });
        // An empty server means that there is none. Any other empty flag means its default.
        let is_set = !value.is_empty() || name == "metrics-server";
        flags.extend(is_set.then(|| (name.into(), value.into())));
    }
    flags
}

fn namespaces(flags: &Flags) -> Vec<&str> {
    let lists = ["namespace", "namespaces"]
        .into_iter()
        .filter_map(|name| flags.get(name));
    lists.flat_map(|list| list.split(',')).collect()
}

/// A selector with sets of values, which only the API server evaluates, may select anything.
fn may_select(selector: &str, labels: &BTreeMap<String, String>) -> bool {
    let has = |key: &str, value: &str| {
        labels
            .get(key.trim())
            .is_some_and(|own| own == value.trim_matches(['=', ' ']))
    };
    selector.contains('(')
        || selector.split(',').map(str::trim).all(|term| {
            match (term.split_once("!="), term.split_once('=')) {
                (Some((key, value)), _) => !has(key, value),
                (None, Some((key, value))) => has(key, value),
                (None, None) => term
                    .strip_prefix('!')
                    .map_or(labels.contains_key(term), |key| !labels.contains_key(key)),
            }
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_controller_of_a_canary_gives_the_settings_that_were_not_typed() {
        let controller = |args: &str| {
            let pod = json!({ "containers": [{ "args": args.split(' ').collect::<Vec<_>>() }] });
            flags_of(
                &serde_json::from_value(
                    json!({ "metadata": {}, "spec": { "template": { "spec": pod } } }),
                )
                .unwrap(),
            )
        };
        let typed = plan_flags().get_matches_from(["--metrics-server", "http://prometheus:9090"]);
        let installed = Installed {
            flags: TypedFlags::from_arg_matches(&typed).unwrap(),
            namespace: None,
            controllers: vec![
                controller(
                    "run --namespaces=a,b --mesh-provider nginx --no-cross-namespace-refs --metrics-server=http://other",
                ),
                controller(
                    "-selector=shard=x,!old -mesh-provider=contour -threadiness=2 -metrics-server=",
                ),
            ],
        };
        let shard = BTreeMap::from([("shard".into(), "x".into())]);
        let own = installed.settings("b", &shard);
        assert_eq!(
            (
                &*own.mesh_provider,
                &*own.metrics_server,
                own.no_cross_namespace_refs
            ),
            ("nginx", "http://prometheus:9090", true)
        );
        assert_eq!(installed.controllers[1]["metrics-server"], "");
        assert_eq!(installed.settings("c", &shard).mesh_provider, "contour");
        assert_eq!(
            installed.settings("c", &BTreeMap::new()).mesh_provider,
            "istio"
        );
    }
}
