// The pages in a real browser, on `serin dashboard --demo`.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { PHONE, audit, buttons, command, dashboard, launch, leave, shows, visit } from "./support.js";

const browser = await launch();
after(() => browser.close());

// Each test has a demo of its own, because commands change it.
async function open(t, path, options) {
  const demo = await dashboard("--demo");
  t.after(demo.stop);
  const page = await visit(browser, demo.withToken, options);
  t.after(() => leave(page));
  await page.goto(demo.origin + path);
  return { page, demo };
}

const names = (page, scope = "") => page.locator(`${scope} .what a`).allTextContents();

for (const [look, options] of [["light, on a desk", { colorScheme: "light" }], ["dark, on a phone", { colorScheme: "dark", ...PHONE }]]) {
  test(`every kind of page is accessible: ${look}`, async (t) => {
    const { page, demo } = await open(t, "/", options);
    const paths = ["/", "/?q=nothing", "/-/stats", "/-/holds", "/shop/checkout", "/shop/recommendations", "/payments/ledger", "/platform/notifications", "/shop/search/rollouts/4", "/no/such"];
    for (const path of paths) {
      await page.goto(demo.origin + path);
      await audit(page);
    }
    await page.goto(`${demo.origin}/shop/checkout`);
    await page.locator("#buttons").getByText("Abort").click();
    await page.getByRole("dialog").waitFor();
    await audit(page);
  });
}

test("the list puts those that harm users first, and keeps its filters in the address", async (t) => {
  const { page } = await open(t, "/");
  assert.deepEqual(await page.locator(".group h2").allTextContents(), ["Users at risk", "Needs a person", "Running", "Queued", "Frozen", "At rest"]);
  await page.getByLabel("Namespace").selectOption("payments");
  await page.getByRole("button", { name: "Search" }).click();
  await page.waitForURL(/namespace=payments/);
  await page.locator("#tabs").getByText("Frozen").click();
  await page.waitForURL(/namespace=payments&state=frozen/);
  assert.deepEqual(await names(page), ["payments/payouts"]);
  await page.goto(new URL("/?q=+CHECKOUT:2.5+", page.url()).href);
  assert.deepEqual(await names(page), ["shop/checkout"]);
  for (const [words, name] of [["model.bin", "shop/recommendations"], ["request-duration", "shop/search"], ["database migration", "payments/invoices"]]) {
    await page.goto(new URL(`/?q=${words}`, page.url()).href);
    assert.deepEqual(await names(page), [name]);
  }
});

test("a gate is approved by keyboard alone, and the reason stays text", async (t) => {
  const { page } = await open(t, "/shop/checkout");
  const reason = `<img src=x onerror="document.title='run'"> & "so on"`;
  for (let presses = 0; (await page.evaluate(() => document.activeElement.textContent)) !== "Approve"; presses++) {
    assert.ok(presses < 10, "Tab does not reach the button");
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
  await shows(page, "dialog", "checkout:2.5 goes on to its next step");
  await page.keyboard.type(reason);
  await page.keyboard.press("Enter");
  await shows(page, "#answer", "Opened the gate approval/sign-off");
  await shows(page, "#commands", "by demo-user");
  await shows(page, "#connection", /^Live$/);
  assert.equal(await page.locator("#commands q").first().textContent(), reason);
  assert.equal(await page.locator("main img").count(), 0);
});

test("what a pod said stays text", async (t) => {
  const { page } = await open(t, "/shop/recommendations");
  await shows(page, "#warnings", "cannot load <model.bin>: no such file");
});

test("a confirmation that was opened for one rollout does not act on the next", async (t) => {
  const { page } = await open(t, "/shop/checkout");
  await page.locator("#buttons").getByText("Promote now").click();
  await page.getByLabel("Why?").fill("opened long ago");
  const other = await page.context().newPage();
  await other.goto(page.url());
  await command(other, "Abort", "wrong build");
  await other.goto(page.url());
  await command(other, "Retry", "right build");
  await page.getByRole("button", { name: "Promote now" }).click();
  await shows(page, "#problem", /this is attempt 5.*demo-user sent abort .*wrong build.*demo-user sent retry/);
  await other.reload();
  assert.deepEqual((await other.locator("#commands b").allTextContents()).slice(0, 2), ["retry", "abort"]);
});

test("an old Resume does not lift a newer pause, and an answer goes once it is out of date", async (t) => {
  const { page } = await open(t, "/payments/invoices");
  await page.locator("#buttons").getByText("Resume").click();
  await page.getByLabel("Why?").fill("the migration is done");
  const other = await page.context().newPage();
  await other.goto(page.url());
  await command(other, "Resume", "it is done");
  const third = await page.context().newPage();
  await third.goto(page.url());
  await command(third, "Pause", "do not resume");
  await other.locator("#answer").waitFor({ state: "detached" });
  await page.getByRole("button", { name: "Resume" }).click();
  await shows(page, "#problem", /demo-user sent pause at .*"do not resume"/);
  await page.reload();
  await shows(page, ".consequence", 'This ends the pause "do not resume"');
  assert.equal(await page.getByLabel("Why?").inputValue(), "the migration is done");
  await shows(third, "#state", "Paused");
  await audit(page);
});

test("a mistyped duration keeps the form, and a long reason is kept whole", async (t) => {
  const { page } = await open(t, "/shop/checkout");
  const reason = "ü".repeat(200);
  await page.locator("#buttons").getByText("Extend").click();
  await page.getByLabel("Extend by").fill("30 min");
  await page.getByLabel("Why?").fill(reason);
  await page.getByRole("button", { name: "Extend" }).click();
  await shows(page, "#problem", "is not a duration");
  await page.getByLabel("Extend by").fill("30m");
  await page.getByRole("button", { name: "Extend" }).click();
  await shows(page, "#answer", "Moved the deadline");
  assert.equal(await page.locator("#commands q").first().textContent(), reason);
});

test("an incident is paused and frozen with one reason, and all of it is resumed", async (t) => {
  const { page, demo } = await open(t, "/");
  async function act(button, title, done) {
    await page.locator("#bulk").getByRole("button", { name: button }).click();
    await page.getByLabel("Why?").fill("incident 42");
    await page.getByRole("button", { name: title }).click();
    await shows(page, "h1", done);
  }
  for (const name of ["shop/storefront", "payments/payouts", "payments/invoices"]) await page.getByLabel(`Select ${name}`).check();
  const other = await page.context().newPage();
  await other.goto(`${demo.origin}/payments/payouts`);
  await command(other, "Abort", "not this week");
  await shows(page, "#group-attention", "payments/payouts");
  await act("Pause", "Pause 3 Canaries", "Paused 3 Canaries");
  await shows(page, ".good", /payments\/invoices.*\s*It was paused already/);
  const results = page.url();
  await page.goto(demo.origin);
  await page.getByLabel("Select platform/accounts").check();
  await act("Freeze", "Freeze 1 namespace", "Froze 1 namespace");

  await page.getByRole("link", { name: "See what is held" }).click();
  const hold = page.locator(".hold", { hasText: "incident 42" });
  assert.deepEqual(await hold.locator("li :is(a, b)").allTextContents(), ["Namespace platform", "payments/payouts", "shop/storefront"]);
  await audit(page);
  await hold.getByRole("link", { name: "Resume all of it" }).click();
  await page.getByLabel("Why?").fill("it is over");
  await page.getByRole("button", { name: "Resume 2 Canaries and 1 freeze" }).click();
  await shows(page, "h1", "Resumed 2 Canaries and 1 freeze");
  await audit(page);

  await page.goto(results);
  await page.reload();
  await page.goto(`${demo.origin}/-/holds`);
  assert.deepEqual(await page.locator(".hold li :is(a, b)").allTextContents(), ["payments/invoices"]);
});

test("on a small phone, the first cause shows without scrolling, whatever was rolled back", async (t) => {
  const viewport = { width: 320, height: 568 };
  const { page, demo } = await open(t, "/", { ...PHONE, viewport });
  async function assertInView(selector) {
    const { y, height } = await page.locator(selector).first().boundingBox();
    assert.ok(y + height <= viewport.height, `${selector} ends at ${y + height}`);
    await audit(page);
  }
  for (const name of ["shop/checkout", "platform/onboarding"]) {
    await page.goto(`${demo.origin}/${name}`);
    await assertInView("#lead");
    await command(page, "Abort", "harmless");
    await shows(page, "#split", "canary 0%");
  }
  await page.goto(demo.origin);
  assert.deepEqual((await names(page)).slice(0, 2), ["payments/ledger", "platform/notifications"]);
  await assertInView(".summary");
});

test("the view over time follows the list's filters, and agrees with each Canary's page", async (t) => {
  const { page, demo } = await open(t, "/?q=accounts");
  await page.getByRole("link", { name: "Over time" }).click();
  await shows(page, "#basis", "1 Canary");
  await shows(page, "#figures", "3 promoted, 1 failed");
  await shows(page, "#causes", /ChecksFailed\s*1\s*100%/);
  await page.goto(`${demo.origin}/platform/accounts/`);
  assert.deepEqual(await page.locator("#history .badge").allTextContents(), ["Promoted", "Promoted", "Checks failed", "Promoted"]);
});

test("times are in the visitor's zone, and no backtick shows", async (t) => {
  const { page, demo } = await open(t, "/", { timezoneId: "Asia/Kolkata", locale: "en-GB" });
  for (const path of ["/payments/payouts", "/shop/checkout/rollouts/3", "/payments/invoices", "/shop/checkout/rollouts/4"]) {
    await page.goto(demo.origin + path);
    assert.doesNotMatch(await page.locator("main").innerText(), /`|\d:\d\dZ/, path);
  }
  const time = page.locator("time[data-local]").first();
  const local = new Date(Date.parse(await time.getAttribute("datetime")) + 5.5 * 3600_000);
  assert.ok((await time.textContent()).endsWith(local.toISOString().slice(11, 19)));
});

test("a silent controller shows, with commands to paste and no buttons", async (t) => {
  const { page } = await open(t, "/platform/notifications");
  await shows(page, "#silence", "Traffic is split: the canary keeps 25%");
  await shows(page, "#silence", "kubectl patch service notifications-canary -n platform");
  assert.deepEqual(await buttons(page), []);
  assert.equal(await page.locator("#tiles").count(), 0);
});

test("a page that loses its server says so, stops its clocks, and recovers", async (t) => {
  const { page, demo } = await open(t, "/shop/checkout");
  const clock = page.locator("#tiles time").first();
  const before = await clock.textContent();
  await clock.filter({ hasNotText: before }).waitFor();
  await demo.stop();
  await shows(page, "#disconnected", /^The dashboard does not answer\. .* may be out of date/);
  await shows(page, "#by-hand", "serin abort checkout -n shop");
  assert.ok(await page.locator("#buttons").isHidden());
  const stopped = await clock.textContent();
  await page.waitForTimeout(2000);
  assert.equal(await clock.textContent(), stopped);
  const restarted = await dashboard("--demo", "--port", demo.port);
  t.after(restarted.stop);
  // The new process has a new token, and tells the page nothing until the browser has that.
  await shows(page, "#disconnected", "open the address with the token");
  await (await page.context().newPage()).goto(restarted.withToken);
  await page.bringToFront();
  await shows(page, "#connection", /^Live$/);
  assert.ok(await page.locator("#disconnected").isHidden());
});

test("commands work without JavaScript", async (t) => {
  const { page } = await open(t, "/payments/invoices", { javaScriptEnabled: false });
  await page.getByRole("link", { name: "Resume" }).click();
  await page.getByLabel("Why?").fill("the migration is done");
  await page.getByRole("button", { name: "Resume" }).click();
  await shows(page, "#answer", "The clocks run again");
});
