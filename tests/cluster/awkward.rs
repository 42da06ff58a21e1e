//! Ordinary objects with awkward contents, through a Canary's whole life on the real API server.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use serin::api::CanaryStatus;

use crate::records::until_record_has_ended;
use crate::support::*;

/// What shells, JSON, YAML, Go and Unicode each treat specially.
const PIECES: [&str; 28] = [
    "a > b 2>&1",
    "<x>",
    "&&",
    "$(HOME)",
    "`id`",
    "'",
    "\"",
    "\\",
    "\\u003e",
    "%s",
    "{{ x }}",
    "#",
    ": ",
    "- ",
    "\n",
    "\r\n",
    "\t",
    "\u{8}\u{c}\u{1b}",
    "\u{7f}",
    "\u{85}",
    "\u{9f}",
    "\u{a0}",
    " \u{2028} ",
    "\u{2029}",
    "\u{feff}",
    "\u{ffff}",
    "é日本",
    "😀",
];

struct Case(Dice);

impl Case {
    /// Every piece once, and then more until it has this many bytes.
    fn text(&mut self, bytes: u64) -> String {
        let mut text = PIECES.concat();
        while (text.len() as u64) < bytes {
            text += PIECES[self.0.below(PIECES.len() as u64) as usize];
        }
        text
    }

    fn size(&mut self, largest: u64) -> u64 {
        [400, 4000, largest][self.0.below(3) as usize]
    }

    fn name(&mut self, start: &str, longest: usize) -> String {
        let length = [start.len(), longest - 7, longest][self.0.below(3) as usize];
        format!("{start:x<length$}")
    }

    /// A ConfigMap and a Secret.
    fn configs(&mut self) -> [(&'static str, Value); 2] {
        let bytes = Vec::from_iter((0..self.size(200_000)).map(|_| self.0.below(256) as u8));
        let (size, key) = (self.size(400_000), self.name("key", 253));
        let binary = json!({ "logo.bin": BASE64_STANDARD.encode(bytes) });
        [
            (
                "ConfigMap",
                json!({ "data": { key: self.text(size), "empty": "" }, "binaryData": binary }),
            ),
            ("Secret", json!({ "data": binary })),
        ]
    }

    fn deployment(&mut self, name: &str, config: &str) -> Value {
        let size = self.size(60_000);
        let mut target = deployment(name);
        let container = container(&mut target);
        container["args"] = json!(["-c", self.text(400)]);
        container["env"] = json!([{ "name": "NOTE", "value": self.text(size) }]);
        let volumes = json!([{ "name": "a", "configMap": { "name": config } }, { "name": "b", "secret": { "secretName": config } }]);
        let template = json!({ "metadata": { "annotations": { "note": self.text(400) } }, "spec": { "volumes": volumes } });
        merged(target, json!({ "spec": { "template": template } }))
    }
}

/// The primary must run `target`'s pods, with exactly these configs.
async fn assert_copied(
    ns: &Namespace,
    app: &App<'_>,
    target: &Value,
    configs: &[(&str, Value); 2],
) {
    let primary = app.primary().await;
    for part in [
        "/spec/containers/0/args",
        "/spec/containers/0/env",
        "/metadata/annotations/note",
    ] {
        let [copy, original] =
            [&primary, target].map(|it| it["spec"]["template"].pointer(part).unwrap());
        assert!(copy == original, "{}: {part} differs", ns.name);
    }
    let volumes = &primary["spec"]["template"]["spec"]["volumes"];
    let names = [
        &volumes[0]["configMap"]["name"],
        &volumes[1]["secret"]["secretName"],
    ];
    for ((kind, original), name) in configs.iter().zip(names) {
        assert_mentions(name.as_str().unwrap(), "-primary-");
        let copy = ns.get(kind, name.as_str().unwrap()).await;
        assert!(
            ["data", "binaryData"]
                .iter()
                .all(|part| copy[part] == original[part]),
            "{}: the {kind} differs",
            ns.name
        );
    }
}

/// A watch that lags may first show a revision that is half applied, which is then superseded.
async fn last_verdict_is(app: &App<'_>, reason: Reason) -> CanaryStatus {
    let is_last = |s: &CanaryStatus| s.history.first().is_some_and(|last| last.reason == reason);
    app.until(&reason.to_string(), is_last).await
}

async fn assert_silent(proxy: &Proxy) {
    sleep_until(Timestamp::now() + seconds(6)).await;
    let since = Timestamp::now();
    sleep_until(since + seconds(4)).await;
    let mut requests = proxy.requests(since);
    requests.retain(|line| !line.contains("watch=true"));
    assert_eq!(requests, [""; 0]);
}

async fn whole_life(seed: u64) {
    let (ns, proxy) = (
        Namespace::named(&format!("awkward-{seed}")).await,
        Proxy::new(seed).await,
    );
    let controller = Process::start(&ns, &proxy.flag());
    let mut case = Case(Dice(seed));
    let (name, config) = (case.name("shop", 63), case.name("settings", 253));
    let [first, second] = [(); 2].map(|()| (case.deployment(&name, &config), case.configs()));
    let apply = async |(target, configs): &(Value, [(&str, Value); 2])| {
        for (kind, content) in configs {
            let others = json!({ "data": null, "binaryData": null });
            ns.patch(kind, &config, others).await;
            ns.patch(kind, &config, content.clone()).await;
        }
        ns.patch("Deployment", &name, target.clone()).await;
    };
    for (kind, content) in &first.1 {
        ns.create(kind, &config, content.clone()).await;
    }
    let service = json!({ "name": "shop", "apex": { "annotations": { "note": case.text(400) } } });
    let changes = json!({ "skipAnalysis": true, "service": service });
    let app = App::start_from(
        &ns,
        first.0.clone(),
        merged(routed_by("kubernetes"), changes),
    )
    .await;
    assert_copied(&ns, &app, &first.0, &first.1).await;
    assert_eq!(
        ns.get("Service", "shop").await["metadata"]["annotations"]["note"],
        service["apex"]["annotations"]["note"]
    );

    // Suspended, so that the three objects change as one revision.
    app.edit(json!({ "suspend": true })).await;
    app.reason(Reason::Suspended).await;
    apply(&second).await;
    app.edit(json!({ "suspend": false })).await;
    last_verdict_is(&app, Reason::Promoted).await;
    assert_copied(&ns, &app, &second.0, &second.1).await;

    ns.serin(&format!("undo {name}")).succeeds().await;
    let undone = last_verdict_is(&app, Reason::Undone).await;
    assert_copied(&ns, &app, &first.0, &first.1).await;
    // The record follows the verdict, and comparing configs this large can take many seconds.
    until_record_has_ended(&ns, "serin.flagger.app/record-of", undone.attempt).await;
    assert_silent(&proxy).await;

    app.edit(json!({ "suspend": true })).await;
    app.reason(Reason::Suspended).await;
    apply(&first).await;
    ns.delete("Canary", &name).await;
    ns.until_gone("Canary", &name).await;
    assert!(app.primary().await.is_null());
    assert!(!controller.log().contains("a write failed"));
}

#[tokio::test]
async fn copies_are_exact_no_write_is_refused_and_rest_is_silent() {
    whole_life(1).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn alone_with_more_seeds() {
    for seeds in [2..5, 5..8] {
        join_all(seeds.map(whole_life)).await;
    }
}
