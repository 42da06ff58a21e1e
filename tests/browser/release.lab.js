// Real releases, followed on `serin dashboard` with the kubeconfig. tests/cluster/dashboard.rs runs
// this beside an app named shop, whose promotion needs an approval.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { audit, buttons, command, dashboard, kubectl, launch, leave, shows, visit } from "./support.js";

const namespace = process.env.NAMESPACE;
const [browser, server] = await Promise.all([launch(), dashboard()]);
after(() => Promise.all([browser.close(), server.stop()]));

function push(version, variables = {}) {
  const env = Object.entries({ VERSION: String(version), ...variables }).map(([name, value]) => ({ name, value }));
  const containers = [{ name: "app", image: `lab.invalid/app:${version}`, env }];
  kubectl("patch", "deployment", "shop", "-n", namespace, "-p", JSON.stringify({ spec: { template: { spec: { containers } } } }));
}

test("a good release is followed from the push to its approval", async () => {
  const page = await visit(browser, server.withToken);
  await page.goto(`${server.origin}/?namespace=${namespace}`);
  await shows(page, "#group-resting", "shop");
  push(2);
  await shows(page, "#group-attention", "Waiting for gate");
  await page.getByRole("link", { name: `${namespace}/shop` }).click();
  await shows(page, "#split", "canary 50%, primary 50%");
  await shows(page, "#tiles", "Gate expires in");
  await shows(page, "#diff .added", "lab.invalid/app:2");
  await shows(page, "#metrics", "request-success-rate");
  assert.deepEqual(await buttons(page), ["Approve", "Extend", "Pause", "Promote now", "Abort"]);
  await audit(page);

  assert.match(await command(page, "Approve", "checked by hand"), /lab.invalid\/app:2 replaces the primary/);
  await shows(page, "#state", "Promoted");
  await page.getByRole("link", { name: "Report #1" }).click();
  await shows(page, "#gates", "approved by command");
  await shows(page, "#commands", /by admin[^]*checked by hand/);
  await leave(page);
});

test("a release that crashes is followed to its report", async () => {
  const page = await visit(browser, `${server.origin}/${namespace}/shop`);
  await shows(page, "body", "open the address with the token");
  await page.goto(server.withToken);
  await page.goto(`${server.origin}/${namespace}/shop`);
  const lastWords = "<script>document.title='run'</script> no database";
  push(3, { CRASH_IN: "shop", LAST_WORDS: lastWords });
  await shows(page, "#state", "Canary not ready");
  await page.getByRole("link", { name: "Report #2" }).click();
  await shows(page, "#problems", lastWords);
  await shows(page, "#diff", "env[CRASH_IN]");
  await shows(page, "#steps", "ended here");
  await audit(page);
  await page.getByRole("link", { name: "Markdown" }).click();
  await shows(page, "body", /# Rollout 2 of .*Failed \(CanaryNotReady\)/);
  await leave(page);
});
