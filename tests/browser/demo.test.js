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
    const paths = ["/", "/?q=nothing", "/shop/checkout", "/shop/recommendations", "/payments/ledger", "/platform/notifications", "/shop/search/rollouts/4", "/no/such"];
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

test("the list puts those that need a person first, and keeps its filters in the address", async (t) => {
  const { page } = await open(t, "/");
  assert.deepEqual(await page.locator(".group h2").allTextContents(), ["Needs a person", "Running", "Queued", "Frozen", "At rest"]);
  await page.getByLabel("Namespace").selectOption("payments");
  await page.getByRole("button", { name: "Search" }).click();
  await page.waitForURL(/namespace=payments/);
  await page.locator("#tabs").getByText("Frozen").click();
  await page.waitForURL(/namespace=payments&state=frozen/);
  assert.deepEqual(await names(page), ["payments/payouts"]);
  await page.goto(new URL("/?q=+CHECKOUT:2.5+", page.url()).href);
  assert.deepEqual(await names(page), ["shop/checkout"]);
});

test("a gate is approved by keyboard alone, and the reason stays text", async (t) => {
  const { page } = await open(t, "/shop/checkout");
  const reason = `<img src=x onerror="document.title='run'"> & "so on"`;
  for (let presses = 0; (await page.evaluate(() => document.activeElement.textContent)) !== "Approve"; presses++) {
    assert.ok(presses < 10, "Tab does not reach the button");
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
  await shows(page, "dialog", "checkout:2.5 replaces the primary and takes all traffic");
  await page.keyboard.type(reason);
  await page.keyboard.press("Enter");
  await shows(page, "#answer", "Opened the gate confirm-promotion/release-manager");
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
  await shows(page, "main", "Another rollout has begun since your page showed shop/checkout");
  await other.reload();
  assert.deepEqual((await other.locator("#commands b").allTextContents()).slice(0, 2), ["retry", "abort"]);
});

test("bulk pause keeps its ticks while the list changes, and pauses what was ticked", async (t) => {
  const { page, demo } = await open(t, "/");
  await page.getByLabel("Select shop/storefront").check();
  await page.getByLabel("Select payments/payouts").check();
  const other = await page.context().newPage();
  await other.goto(`${demo.origin}/payments/payouts`);
  await command(other, "Abort", "not this week");
  await shows(page, "#group-attention", "payments/payouts");
  await page.getByRole("button", { name: "Pause selected" }).click();
  await page.getByLabel("Why?").fill("incident");
  await page.getByRole("button", { name: "Pause 2 Canaries" }).click();
  await shows(page, "h1", "Paused 2 of 2 Canaries");
  await page.goto(`${demo.origin}/?q=paused`);
  assert.deepEqual((await names(page)).sort(), ["payments/invoices", "payments/payouts", "shop/storefront"]);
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
  await shows(page, "#disconnected", "may be out of date");
  const stopped = await clock.textContent();
  await page.waitForTimeout(2000);
  assert.equal(await clock.textContent(), stopped);
  const restarted = await dashboard("--demo", "--port", demo.port);
  t.after(restarted.stop);
  // The new process has a new token, and tells the page nothing until the browser has that.
  await page.waitForResponse((response) => response.url().includes("/live") && response.status() === 403);
  assert.ok(await page.locator("#disconnected").isVisible());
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
