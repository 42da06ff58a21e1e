// The chart's dashboard, visited by people with different rights. tests/cluster/dashboard.rs runs this.
// Each of the namespaces OURS and THEIRS has an app named shop. In OURS, the accounts `operator` and
// `reader` may patch and read Canaries, and so may the provider's user `operator`.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { startProvider } from "./provider.js";
import { audit, buttons, command, kubectl, launch, leave, shows, visit } from "./support.js";

const { OURS: ours, THEIRS: theirs, DASHBOARD: dashboard, ISSUER: issuer, CLIENT_SECRET: secret } = process.env;
const [browser, provider] = await Promise.all([launch(), startProvider({ issuer, secret, dashboard })]);
after(() => Promise.all([browser.close(), provider.stop()]));

const canary = (namespace) => JSON.parse(kubectl("get", "canary", "shop", "-n", namespace, "-o", "json"));

async function signIn(account, path) {
  const page = await visit(browser, dashboard + path);
  await page.getByLabel("Kubernetes token").fill(` ${kubectl("create", "token", account, "-n", ours)} `);
  await page.getByRole("button", { name: "Sign in with the token" }).click();
  await page.waitForURL(dashboard + path);
  return page;
}

// Sends the form of a pause, with all that it needs, whether or not a button was offered.
function postPause(page, namespace) {
  const { metadata, status } = canary(namespace);
  const shown = new URLSearchParams({ uid: metadata.uid, revision: status.lastAppliedSpec, attempt: status.attempt });
  return page.evaluate(async (address) => {
    const response = await fetch(address, { method: "POST", body: new URLSearchParams({ reason: "a test" }) });
    return response.status;
  }, `/${namespace}/shop/commands/pause?${shown}`);
}

test("nothing is shown before signing in, or for a wrong token", async () => {
  const page = await visit(browser, `${dashboard}/${ours}/shop`);
  await shows(page, "h1", "Sign in");
  await shows(page, "#insecure", "not encrypted");
  await page.getByLabel("Kubernetes token").fill("not-a-token");
  await page.getByRole("button", { name: "Sign in with the token" }).click();
  await shows(page, "[role=alert]", "The cluster does not accept this token");
  await audit(page);
  for (const path of ["/-/live", `/${ours}/shop/live`, `/${ours}/shop/rollouts/1/report.json`]) {
    await page.goto(dashboard + path);
    await shows(page, "h1", "Sign in");
  }
  await leave(page);
});

test("a user with rights in one namespace can neither see nor act in another", async () => {
  const page = await signIn("operator", "/");
  await shows(page, "#connection", /^Live$/);
  assert.deepEqual(await page.locator(".what a").allTextContents(), [`${ours}/shop`]);
  assert.ok(!(await page.content()).includes(theirs));
  const firstEvent = await page.evaluate((address) => new Promise((resolve) => {
    const source = new EventSource(address);
    for (const type of ["page", "failure"]) source.addEventListener(type, (event) => resolve(event.data));
  }), `/${theirs}/shop/live`);
  assert.match(firstEvent, /^You may not read Canaries/);
  assert.equal(await postPause(page, theirs), 403);
  for (const path of [`/${theirs}/shop`, `/${theirs}/no-such`, `/${theirs}/shop/rollouts/1/report.md`, `/-/pause?canary=${theirs}/shop`]) {
    assert.equal((await page.goto(dashboard + path)).status(), 403, path);
  }
  assert.equal(canary(theirs).status.reason, "Initialized");

  await page.goto(`${dashboard}/${ours}/shop`);
  await command(page, "Pause", "ours to pause");
  assert.equal(canary(ours).status.commands[0].author, `system:serviceaccount:${ours}:operator`);
  await shows(page, "#buttons", "Resume");
  await command(page, "Resume", "and to resume");

  const other = await page.context().newPage();
  await other.goto(dashboard);
  await other.getByRole("button", { name: "Sign out" }).click();
  await shows(page, "#disconnected", "You are signed out");
  await leave(page);
});

test("a user who may only read is offered no button, and cannot act without one", async () => {
  const page = await signIn("reader", `/${ours}/shop`);
  await shows(page, "#bar", "You may look, but not act");
  assert.deepEqual(await buttons(page), []);
  assert.equal(await postPause(page, ours), 403);
  await page.goto(dashboard);
  assert.equal(await page.getByRole("checkbox").count(), 0);
  await leave(page);
});

test("a user signs in with OpenID Connect, and stays signed in when the ID token is renewed", async () => {
  const page = await visit(browser, `${dashboard}/${ours}/shop`, { ignoreHTTPSErrors: true });
  await page.getByRole("link", { name: "Sign in with your organization" }).click();
  await shows(page, "[role=alert]", "The provider refused the sign-in");

  provider.nextUser = "operator";
  // The API server looks for its provider every ten seconds, and refuses its tokens until it has found it.
  for (let tries = 0; !page.url().endsWith("/shop"); tries++) {
    assert.ok(tries < 30, await page.locator("main").innerText());
    await setTimeout(1000);
    await page.getByRole("link", { name: "Sign in with your organization" }).click();
    await page.locator("#live, .sheet [role=alert]").waitFor();
  }
  await shows(page, ".user", "oidc:operator");
  for (let waited = 0; provider.renewals < 2; waited++) {
    assert.ok(waited < 60, "the ID token was not renewed");
    await setTimeout(1000);
  }
  await command(page, "Pause", "signed in with the provider");
  assert.equal(canary(ours).status.commands[0].author, "oidc:operator");
  assert.equal((await page.goto(`${dashboard}/${theirs}/shop`)).status(), 403);
  await leave(page);
});
