//! The files of a release, used as their users would.

use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Deletes what `install.yaml` made outside its namespace when dropped, other than the CRDs.
struct PlainInstall<'a>(&'a Namespace);

impl Drop for PlainInstall<'_> {
    fn drop(&mut self) {
        let own = "-l app.kubernetes.io/managed-by=kubectl,app.kubernetes.io/name=serin";
        // The pods go before their roles, because a refused request would fail the whole run.
        for kinds in ["deployments,pods", "clusterroles,clusterrolebindings"] {
            let _ = self.0.kubectl(&format!("delete {kinds} {own}"));
        }
    }
}

#[tokio::test]
async fn the_archive_runs_and_install_yaml_gives_a_controller_that_looks_names_up() {
    let ns = Namespace::unmanaged().await;
    let folder = lab_file("dist");
    let _ = std::fs::remove_dir_all(&folder);
    let image = lab_file("serin-image.tar");
    let arguments = [
        env!("CARGO_BIN_EXE_serin"),
        image.to_str().unwrap(),
        "lab.invalid/serin",
        "https://example.com/files",
        folder.to_str().unwrap(),
    ];
    run("packaging/dist", &arguments).unwrap();
    let shell = |script: &str| {
        let script = format!("cd {}\n{script}", folder.display());
        run("sh", &["-ec", &script]).unwrap()
    };
    assert_eq!(shell("sha256sum --check SHA256SUMS").lines().count(), 5);

    let plugin: Value = serde_saphyr::from_str(&shell("cat serin.yaml")).unwrap();
    let field = |name: &str| plugin["spec"]["platforms"][0][name].as_str().unwrap();
    let archive = field("uri").replace("https://example.com/files/", "");
    assert_mentions(&shell(&format!("sha256sum {archive}")), field("sha256"));
    let unpack_and_run = format!("tar -xf {archive}; ./{} --version", field("bin"));
    assert_eq!(shell(&unpack_and_run), format!("serin {VERSION}\n"));

    // Other tests use the usual namespace, and the lab has the image under the tag dev.
    let _installed = PlainInstall(&ns);
    shell(&format!(
        "sed 's/serin-system/{}/g; s|/serin:{VERSION}|/serin:dev|' install.yaml |
        kubectl apply --server-side --force-conflicts -f -",
        ns.name
    ));
    let alias = json!({ "hostAliases": [{ "ip": NODE, "hostnames": ["tests"] }] });
    let changes = json!({ "spec": { "template": { "spec": alias } } });
    ns.patch("Deployment", "serin", changes).await;
    ns.kubectl("rollout status deployment/serin --timeout=2m")
        .unwrap();

    // A static glibc must follow the pod's search path through the cluster's DNS, and read its hosts file.
    let endpoint = Endpoint::new(Reply::Approve).await;
    let webhooks = [
        json!({ "name": "dns", "type": "pre-rollout", "url": "http://shop-primary/" }),
        json!({ "name": "hosts", "type": "pre-rollout", "url": endpoint.url.replace(NODE, "tests") }),
    ];
    let app = App::start(&ns, with_hooks(&webhooks)).await;
    app.release(2).await;
    app.ends(Reason::Promoted).await;
}
