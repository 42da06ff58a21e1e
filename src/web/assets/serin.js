// Every page works without this script. It adds live updates, countdowns, dialogs and the theme.
"use strict";

// The server sends an event every few seconds, so a longer silence means that it is gone.
const SILENCE_LIMIT_MS = 10_000;
const RECONNECT_MS = 2_000;
const ASK_AGAIN_MS = 5_000;
const DIALOG_LIMIT_MS = 15_000;

const root = document.documentElement;
const byId = (id) => document.getElementById(id);

// This runs before the first paint, so that a dark page does not flash white.
root.classList.add("has-script");
try {
  if (localStorage.theme) root.dataset.theme = localStorage.theme;
} catch {
  // The browser forbids storage, so the system's theme applies.
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  localStorage.theme = root.dataset.theme;
}

// Makes the children of `old` like those of `fresh`. Nodes that stay keep their focus, their
// selection and their ticks. Nodes with an id are matched by it, and others by their position.
function morph(old, fresh) {
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((node) => node.id));
  const named = new Map();
  for (const child of [...old.children].filter((child) => child.id)) {
    if (ids.has(child.id)) named.set(child.id, child);
    else child.remove();
  }
  let place = old.firstChild;
  for (const node of wanted) {
    const isAlike = place && !place.id && place.nodeName === node.nodeName;
    const match = node.id ? named.get(node.id) : isAlike && place;
    if (match === place && place) place = place.nextSibling;
    else old.insertBefore(match || node, place);
    if (match) update(match, node);
  }
  while (place) {
    const next = place.nextSibling;
    place.remove();
    place = next;
  }
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morph(old, fresh);
}

// The server writes times in UTC, which stays in each one's tooltip.
function localize(scope) {
  for (const time of scope.querySelectorAll("time[data-local]")) {
    const at = new Date(time.dateTime);
    const day = at.toDateString() === new Date().toDateString() ? {} : { dateStyle: "medium" };
    if (at.getTime()) time.textContent = at.toLocaleString([], { ...day, timeStyle: "medium" });
  }
}

function show(html) {
  const fresh = document.createElement("template");
  fresh.innerHTML = html;
  localize(fresh.content);
  // A row that moves to another group is a new node, which must stay ticked and focused.
  const ticked = new Set([...document.querySelectorAll("#live input:checked")].map((box) => box.value));
  const focused = document.activeElement;
  morph(byId("live"), fresh.content);
  for (const box of document.querySelectorAll("#live [type=checkbox]")) box.checked = ticked.has(box.value);
  if (focused && !focused.isConnected) {
    byId(focused.closest("[id]")?.id)?.querySelector(focused.localName)?.focus({ preventScroll: true });
  }
}

// The two largest units, as the server writes them.
function brief(seconds) {
  const parts = [[seconds / 86_400, "d"], [(seconds / 3600) % 24, "h"], [(seconds / 60) % 60, "m"], [seconds % 60, "s"]]
    .map(([amount, unit]) => [Math.floor(amount), unit]);
  const first = parts.findIndex(([amount]) => amount > 0);
  if (first < 0) return "0s";
  return parts.slice(first, first + 2).filter(([amount]) => amount > 0).flat().join("");
}

// The server's time minus this browser's. It is null while the page is not live, when clocks stand.
let skew = null;

function tick() {
  if (skew === null || byId("outage")) return;
  const now = Date.now() + skew;
  for (const clock of document.querySelectorAll("time[data-until], time[data-since]")) {
    const { until, since } = clock.dataset;
    const text = brief(until ? Math.ceil((until - now) / 1000) : (now - since) / 1000);
    if (clock.textContent !== text) clock.textContent = text;
  }
}

function setConnection(word, warning) {
  const [light, notice] = [byId("connection"), byId("disconnected")];
  if (light.textContent !== word) light.textContent = word;
  if (notice.firstChild.textContent !== warning) notice.firstChild.textContent = warning;
  byId("sign-in-again").search = new URLSearchParams({ next: location.pathname + location.search });
  byId("sign-in-again").hidden = word !== "Signed out";
  light.classList.toggle("live", word === "Live");
  notice.hidden = !warning;
  root.classList.toggle("stale", Boolean(warning));
  if (warning) skew = null;
}

function follow(address) {
  let source, timer;
  let heard = new Date();
  const outOfDate = () => `What you see is from ${heard.toLocaleTimeString()}, and may be out of date.`;
  const later = (action, delay) => {
    clearTimeout(timer);
    timer = setTimeout(action, delay);
  };
  const end = (word, cause, pause) => {
    source.close();
    setConnection(word, `${cause} ${outOfDate()}`);
    later(connect, pause);
  };
  const lost = async () => {
    source.close();
    clearTimeout(timer);
    // A local dashboard that was started again refuses the old token, and says so.
    const answer = await fetch("/-/healthz", { signal: AbortSignal.timeout(RECONNECT_MS) }).catch(() => null);
    const refusal = answer?.status === 403 && (await answer.text());
    if (source.readyState === EventSource.CLOSED) end("Disconnected", refusal || "The dashboard does not answer.", RECONNECT_MS);
  };
  const hear = (event) => {
    if (event.type === "signed-out") return end("Signed out", event.data, ASK_AGAIN_MS);
    if (event.type === "ended") return end("Out of date", event.data, ASK_AGAIN_MS);
    later(lost, SILENCE_LIMIT_MS);
    if (event.type === "failure") return setConnection("Out of date", `${event.data} ${outOfDate()}`);
    heard = new Date();
    skew = Number(event.lastEventId) - heard;
    if (event.type === "page") show(event.data);
    setConnection(byId("outage") ? "Out of date" : "Live", "");
    tick();
  };
  // A browser allows six connections to a server, so hidden tabs give theirs up.
  function connect() {
    source?.close();
    clearTimeout(timer);
    if (document.hidden) return setConnection("Not live", "");
    source = new EventSource(address);
    for (const type of ["page", "same", "failure", "ended", "signed-out"]) source.addEventListener(type, hear);
    source.addEventListener("error", lost);
    later(lost, SILENCE_LIMIT_MS);
  }
  document.addEventListener("visibilitychange", connect);
  connect();
  setInterval(tick, 250);
}

// Shows a confirmation over this page. If that fails, it is opened as a page.
async function confirmInDialog(address) {
  try {
    const response = await fetch(address, { signal: AbortSignal.timeout(DIALOG_LIMIT_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const sheet = page.querySelector("[data-dialog]");
    if (!sheet) throw new Error("not a confirmation");
    localize(sheet);
    byId("dialog").replaceChildren(sheet);
    byId("dialog").showModal();
  } catch {
    location.assign(address);
  }
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("a, button");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (target.id === "theme") {
    switchTheme();
  } else if (target.id === "select-all") {
    const boxes = [...target.form.querySelectorAll("[type=checkbox]")];
    const wanted = boxes.some((box) => !box.checked);
    for (const box of boxes) box.checked = wanted;
  } else if (target.matches("a[data-confirm]")) {
    event.preventDefault();
    confirmInDialog(target.href);
  } else if (target.matches("dialog [data-back]")) {
    event.preventDefault();
    byId("dialog").close();
  } else if (target.matches("section [data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  }
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.matches("[data-confirm]")) {
    event.preventDefault();
    confirmInDialog(`${form.getAttribute("action")}?${new URLSearchParams(new FormData(form, event.submitter))}`);
  } else if (form.matches("[data-dialog]")) {
    // The controller may take seconds to answer, and a second press would send a second command.
    const button = form.querySelector("button");
    button.disabled = true;
    button.textContent = "Waiting for the controller…";
  }
});

document.addEventListener("DOMContentLoaded", () => {
  localize(document);
  const address = byId("main").dataset.events;
  if (address) follow(address);
  if (byId("insecure")) byId("insecure").hidden = isSecureContext;
});
