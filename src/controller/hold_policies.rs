//! Installing the admission policies by which the API server holds new templates back.

use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Client, ResourceExt};

use super::client::{MANAGER, bounded, enforcement};
use crate::object::Kind;
use crate::workload::held::Enforcement;

const GROUP: &str = "admissionregistration.k8s.io";

/// Each with the versions of the API that can take it, the best first. The validating one comes
/// first, since the mutating one lets Deployments go without a pause.
const POLICIES: [(&str, &str, &[&str]); 2] = [
    (
        "Validating",
        include_str!("../../crds/policies/validating.yaml"),
        &["v1"],
    ),
    (
        "Mutating",
        include_str!("../../crds/policies/mutating.yaml"),
        &["v1", "v1beta1"],
    ),
];

/// Applies those that the cluster serves, and gives a sentence on what that means.
pub(crate) async fn apply(client: &Client) -> anyhow::Result<String> {
    let mut outcome = "The cluster serves no admission policy, so Canaries cannot have inPlace.";
    for (form, manifests, versions) in POLICIES {
        let Some(version) =
            served_version(client, &format!("{form}AdmissionPolicy"), versions).await?
        else {
            break;
        };
        for mut object in serde_saphyr::from_multiple::<DynamicObject>(manifests)? {
            let types = object.types.get_or_insert_default();
            types.api_version = format!("{GROUP}/{version}");
            let resource =
                ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, version, &types.kind));
            let (api, name) = (
                Api::<DynamicObject>::all_with(client.clone(), &resource),
                object.name_any(),
            );
            let (params, patch) = (PatchParams::apply(MANAGER).force(), Patch::Apply(&object));
            match bounded(
                || format!("apply {} {name}", resource.kind),
                api.patch(&name, &params, &patch),
            )
            .await
            {
                Err(error) if error.is_forbidden() => {
                    return Ok(format!(
                        "The admission policies are not, and inPlace needs them: {error}."
                    ));
                }
                applied => drop(applied?),
            }
        }
        outcome = match form {
            "Mutating" => {
                "So are the admission policies, which hold each new template as it is written."
            }
            _ => {
                "So is the validating admission policy. Without the mutating one, held Deployments stay paused."
            }
        };
    }
    Ok(outcome.into())
}

async fn served_version(
    client: &Client,
    kind: &str,
    versions: &[&'static str],
) -> anyhow::Result<Option<&'static str>> {
    for version in versions {
        let group = format!("{GROUP}/{version}");
        match bounded(
            || format!("discover {group}"),
            client.list_api_group_resources(&group),
        )
        .await
        {
            Ok(list) if list.resources.iter().any(|it| it.kind == kind) => {
                return Ok(Some(version));
            }
            Err(error) if !error.is_not_found() => return Err(error.into()),
            _ => {}
        }
    }
    Ok(None)
}

/// Which of them applies to this Deployment. `None` if it does not exist, or may not be written.
pub(crate) async fn enforcement(
    client: &Client,
    namespace: &str,
    name: &str,
) -> Option<Enforcement> {
    let api = Api::namespaced_with(client.clone(), namespace, &Kind::DEPLOYMENT.into());
    enforcement::dry_run(&api, name).await.ok()
}
