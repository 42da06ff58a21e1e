// What the browser tests share. SERIN names the program, and CHROMIUM may name the browser.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import axe from "axe-core";
import { chromium } from "playwright-core";

// How long a condition may take. Only a failing test waits this long.
const PATIENCE_MS = 120_000;

export const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

export function launch() {
  const path = process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" });
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server"];
  return chromium.launch({ executablePath: path.trim(), args });
}

// A page with cookies of its own. Its `faults` are script errors and breaches of the security policy.
export async function visit(browser, url, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 900 }, ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  page.faults = [];
  page.on("pageerror", (error) => page.faults.push(error.message));
  page.on("console", (message) => {
    if (message.text().includes("Content Security Policy")) page.faults.push(message.text());
  });
  await page.goto(url);
  return page;
}

export async function leave(page) {
  await page.context().close();
  assert.deepEqual(page.faults, []);
}

// Starts `serin dashboard`, and gives the address that it prints.
export async function dashboard(...flags) {
  const port = flags.includes("--port") ? [] : ["--port", "0"];
  const child = spawn(process.env.SERIN, ["dashboard", ...port, ...flags], { stdio: ["ignore", "pipe", "inherit"] });
  const kill = () => child.kill();
  process.on("exit", kill);
  const ended = once(child, "exit").finally(() => process.off("exit", kill));
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), ended]);
  const url = new URL(String(line).split(" ").at(-1));
  const end = (signal) => async () => {
    child.kill(signal);
    await ended;
  };
  return { withToken: url.href, origin: url.origin, port: url.port, stop: end("SIGTERM"), crash: end("SIGKILL") };
}

export const shows = (page, selector, text) => page.locator(selector).filter({ hasText: text }).first().waitFor();

export const buttons = (page) => page.locator("#buttons a").allTextContents();

// Presses a command's button, gives a reason and confirms. Gives what the confirmation said.
export async function command(page, label, reason) {
  await page.locator("#buttons").getByText(label).click();
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Why?").fill(reason);
  const said = await dialog.innerText();
  const before = page.url();
  await dialog.getByRole("button", { name: label }).click();
  await page.waitForURL((url) => url.href !== before && url.searchParams.has("answer"));
  await page.locator("#answer").waitFor();
  return said;
}

// Fails on anything that axe-core finds, and on a page that is wider than its window.
export async function audit(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"] }));
  const found = violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
  assert.deepEqual(found, [], page.url());
  const width = await page.evaluate(() => document.documentElement.scrollWidth);
  assert.ok(width <= page.viewportSize().width, `${page.url()} is ${width} pixels wide`);
}

export const kubectl = (...words) => execFileSync("kubectl", words, { encoding: "utf8", timeout: PATIENCE_MS }).trim();

export async function eventually(what, holds) {
  for (const end = Date.now() + PATIENCE_MS; !(await holds()); await setTimeout(250)) {
    assert.ok(Date.now() < end, `gave up waiting for ${what}`);
  }
}
