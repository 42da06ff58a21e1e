// The chart's dashboard, visited by people with different rights. tests/cluster/dashboard.rs runs this.
// Each of the namespaces OURS and THEIRS has an app named shop. In OURS, the accounts `operator` and
// `reader` may patch and read Canaries, and so may the provider's user `operator`. DASHBOARD is behind
// TLS on the gateway, and SERVICE is not. The controller runs in the HOME_NAMESPACE.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { ID_TOKEN_SECONDS, startProvider } from "./provider.js";
import { audit, buttons, command, dashboard as startDashboard, eventually, kubectl, launch, leave, shows, visit } from "./support.js";

const { OURS: ours, THEIRS: theirs, HOME_NAMESPACE: home, DASHBOARD: dashboard, SERVICE: service, ISSUER: issuer, CLIENT_SECRET: secret } = process.env;
const [browser, provider] = await Promise.all([launch(), startProvider({ issuer, secret, dashboard })]);
after(() => Promise.all([browser.close(), provider.stop()]));

const canary = (namespace) => JSON.parse(kubectl("get", "canary", "shop", "-n", namespace, "-o", "json"));

const open = (path) => visit(browser, dashboard + path, { ignoreHTTPSErrors: true });

async function signIn(account, path) {
  return enterToken(await open(path), account, path);
}

async function enterToken(page, account, path) {
  await page.getByLabel("Kubernetes token").fill(` ${kubectl("create", "token", account, "-n", ours)} `);
  await page.getByRole("button", { name: "Sign in with the token" }).click();
  await page.waitForURL(dashboard + path);
  return page;
}

// Sends the form of a pause, with all that it needs, whether or not a button was offered.
function postPause(page, namespace) {
  const { metadata, status } = canary(namespace);
  const shown = new URLSearchParams({ uid: metadata.uid, revision: status.lastAppliedSpec, attempt: status.attempt, serial: status.lastCommandSerial ?? 0 });
  return page.evaluate(async (address) => {
    const response = await fetch(address, { method: "POST", body: new URLSearchParams({ reason: "a test" }) });
    return response.status;
  }, `/${namespace}/shop/commands/pause?${shown}`);
}

test("nothing is shown before signing in, or for a wrong token", async () => {
  const page = await visit(browser, `${service}/${ours}/shop`);
  await shows(page, "h1", "Sign in");
  await shows(page, "#insecure", "not encrypted");
  for (const [token, why] of [["not-a-token", "The cluster does not accept this token"], ["a\u200btoken", "U+200B"]]) {
    await page.getByLabel("Kubernetes token").fill(token);
    await page.getByRole("button", { name: "Sign in with the token" }).click();
    await shows(page, "[role=alert]", why);
  }
  await audit(page);
  for (const path of ["/-/stats", "/-/holds", `/${ours}/shop/rollouts/1/report.json`]) {
    await page.goto(service + path);
    await shows(page, "h1", "Sign in");
  }
  for (const path of ["/-/live", `/${ours}/shop/live`]) {
    assert.match(await page.evaluate(async (address) => (await fetch(address)).text(), path), /^event: signed-out\ndata: You are signed out.\nid: \d+\n\n$/);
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
    for (const type of ["page", "ended"]) source.addEventListener(type, (event) => resolve(event.data));
  }), `/${theirs}/shop/live`);
  assert.match(firstEvent, /^You may not read Canaries/);
  assert.equal(await postPause(page, theirs), 403);
  for (const path of [`/${theirs}/shop`, `/${theirs}/no-such`, `/${theirs}/shop/rollouts/1/report.md`, `/-/many?canary=${theirs}/shop`]) {
    assert.equal((await page.goto(dashboard + path)).status(), 403, path);
    await page.getByRole("button", { name: "Sign out" }).waitFor();
  }
  await page.goto(`${dashboard}/-/stats`);
  await shows(page, "#basis", "of 1 Canary ");
  assert.ok((await page.context().cookies()).every((cookie) => cookie.secure && cookie.httpOnly));
  assert.equal(canary(theirs).status.reason, "Initialized");

  await page.goto(`${dashboard}/${ours}/shop`);
  await command(page, "Pause", "ours to pause");
  assert.equal(canary(ours).status.commands[0].author, `system:serviceaccount:${ours}:operator`);
  await shows(page, "#buttons", "Resume");
  await command(page, "Resume", "and to resume");

  await page.locator("#buttons").getByText("Pause").click();
  await page.getByLabel("Why?").fill("too late");
  const other = await page.context().newPage();
  await other.goto(dashboard);
  await other.getByRole("button", { name: "Sign out" }).click();
  await shows(page, "#disconnected", "You are signed out");
  await page.getByRole("button", { name: "Pause" }).click();
  await shows(page, "[role=alert]", "your command was not sent");
  await enterToken(page, "operator", `/${ours}/shop`);
  assert.equal(canary(ours).status.reason, "Initialized");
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

test("a sign-in ends the session that it replaces, and one user cannot take every live page", async () => {
  const page = await signIn("operator", "/-/holds");
  const first = await page.context().cookies();
  await page.goto(`${dashboard}/-/sign-in?next=/-/holds`);
  await enterToken(page, "reader", "/-/holds");
  const answers = await page.evaluate(() => Promise.all(Array.from({ length: 25 }, () => new Promise((resolve) => {
    const source = new EventSource("/-/live");
    for (const type of ["page", "ended"]) source.addEventListener(type, () => resolve(type));
  }))));
  assert.equal(answers.filter((type) => type === "page").length, 20);
  const other = await signIn("operator", "/");
  await shows(other, "#connection", /^Live$/);
  await page.context().addCookies(first);
  await page.goto(dashboard);
  await shows(page, "h1", "Sign in");
  await Promise.all([leave(page), leave(other)]);
});

async function signInAtProvider(page) {
  // The API server looks for its provider every ten seconds, and refuses its tokens until it has found it.
  await eventually("the API server to trust the provider", async () => {
    await page.getByRole("link", { name: "Sign in with your organization" }).click();
    await page.locator("#live, .sheet [role=alert]").waitFor();
    return new URL(page.url()).pathname.endsWith("/shop");
  });
}

test("a session from OpenID Connect outlives its token, an outage of the provider, and a closed page", async () => {
  const page = await open(`/${ours}/shop`);
  await page.getByRole("link", { name: "Sign in with your organization" }).click();
  await shows(page, "[role=alert]", "The provider refused the sign-in");

  // This one is begun first, and finished last.
  const begun = await page.request.get(`${dashboard}/-/oidc?next=/${ours}/shop`, { maxRedirects: 0 });
  provider.nextUser = "operator";
  await signInAtProvider(page);
  await page.goto(begun.headers().location);
  await shows(page, ".user", "oidc:operator");

  provider.isDown = true;
  await setTimeout(ID_TOKEN_SECONDS * 1000);
  await shows(page, "#disconnected", "has not renewed your token yet");
  assert.ok(provider.refusals > 0);
  await page.goto("about:blank");
  Object.assign(provider, { isDown: false, delay: 2000, renewals: 0 });
  await eventually("a renewal that nobody waits for", async () => {
    await page.request.get(dashboard, { timeout: 500 }).catch(() => {});
    return provider.renewals > 0;
  });
  provider.delay = 0;
  await page.goto(`${dashboard}/${ours}/shop`);
  await eventually("the next renewal", () => provider.renewals > 1);
  await command(page, "Pause", "signed in with the provider");
  assert.equal(canary(ours).status.commands[0].author, "oidc:operator");
  await command(page, "Resume", "and still");
  assert.equal((await page.request.get(`${dashboard}/${theirs}/shop`)).status(), 403);

  provider.revoked = true;
  await shows(page, "#disconnected", "You are signed out");
  provider.revoked = false;
  await page.getByRole("link", { name: "Sign in again" }).click();
  await signInAtProvider(page);
  await page.getByRole("button", { name: "Sign out" }).click();
  await shows(page, "h1", "Sign in");
  await page.goto(`${dashboard}/${ours}/shop`);
  await shows(page, "h1", "Sign in");
  await leave(page);
});

function push(version) {
  kubectl("set", "image", "deployment/shop", `app=lab.invalid/app:${version}`, "-n", ours);
}

test("of two people who act at once, one is told what the other did", async () => {
  const second = await open(`/${ours}/shop`);
  await signInAtProvider(second);
  const pages = [await signIn("operator", `/${ours}/shop`), second];
  push(2);
  for (const page of pages) {
    await shows(page, "#state", "Waiting for gate");
    await page.locator("#buttons").getByText("Extend").click();
    await page.getByLabel("Why?").fill("more time");
  }
  const deadline = () => Date.parse(canary(ours).status.rollout.gate.deadline);
  const before = deadline();
  await Promise.all(pages.map((page) => page.getByRole("button", { name: "Extend" }).click()));
  const said = await Promise.all(pages.map((page) => page.locator("#answer, #problem").innerText()));
  const winner = canary(ours).status.commands.find((answer) => answer.accepted).author;
  assert.equal(said.filter((words) => words.startsWith("Done.")).length, 1, said.join());
  assert.equal(said.filter((words) => words.includes(`${winner} sent extend`)).length, 1, said.join());
  assert.equal(deadline() - before, 30 * 60_000);
  await Promise.all(pages.map(leave));
});

test("an approval that outlives its sender does not act", async () => {
  const scale = (replicas) => kubectl("scale", "deployment", "serin", "-n", home, `--replicas=${replicas}`);
  const sender = await startDashboard();
  const page = await visit(browser, sender.withToken);
  await page.goto(`${sender.origin}/${ours}/shop`);
  await page.locator("#buttons").getByText("Approve").click();
  await page.getByLabel("Why?").fill("nobody is there");
  scale(0);
  await eventually("the controller to stop", () => !kubectl("get", "pods", "-n", home, "-l", "app.kubernetes.io/name=serin", "-o", "name"));
  const pressed = page.getByRole("button", { name: "Approve" }).click().catch(() => {});
  await eventually("the command", () => canary(ours).metadata.annotations["serin.flagger.app/command"].includes("approve"));
  await sender.crash();
  await pressed;

  const other = await signIn("reader", `/${ours}/shop`);
  await shows(other, "#warnings", /approve from admin has no answer from the controller. It expired/);
  scale(1);
  await shows(other, "#commands", /approve, refused[^]*Its sender stopped waiting/);
  assert.equal(canary(ours).status.reason, "WaitingForGate");
  await Promise.all([leave(page), leave(other)]);
});

test("a freeze from the list holds a release, and ends with the pauses of its reason", async () => {
  const page = await signIn("operator", `/${ours}/shop`);
  await command(page, "Abort", "incident 7");
  for (const [button, title] of [["Freeze", "Freeze 1 namespace"], ["Pause", "Pause 1 Canary"]]) {
    await page.goto(dashboard);
    await page.getByLabel(`Select ${ours}/shop`).check();
    await page.locator("#bulk").getByRole("button", { name: button }).click();
    await page.getByLabel("Why?").fill("incident 7");
    await page.getByRole("button", { name: title }).click();
    await page.locator(".notice.good").waitFor();
    if (button !== "Freeze") continue;
    push(3);
    await eventually("the freeze to hold it", () => canary(ours).status.rollout?.hold?.cause === "Freeze");
    await page.goto(`${dashboard}/-/holds`);
    await shows(page, ".hold", /incident 7[^]*shop\s*Frozen. Its release of lab.invalid\/app:3 waits/);
  }
  await page.getByRole("link", { name: "See what is held" }).click();
  await page.getByRole("link", { name: "Resume all of it" }).click();
  await page.getByLabel("Why?").fill("it is over");
  await page.getByRole("button", { name: "Resume 1 Canary and 1 freeze" }).click();
  await shows(page, "h1", "Resumed 1 Canary and 1 freeze");
  await eventually("the release to start", () => canary(ours).status.canaryWeight > 0);
  assert.equal(kubectl("get", "rolloutpolicies", "-n", ours, "-o", "name"), "");
  await leave(page);
});
