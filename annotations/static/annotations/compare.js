// Enhances the comparison form, which also works without this: it sends the same requests in the
// background and swaps the answer in, so the page never flashes.
import { dropDraft, keepDraft, restoreDraft } from "./drafts.js";
import { recall, remember } from "./preferences.js";
import { beginReading, fitHistory, switchSide, trackSide } from "./reading.js";
import { pressShortcut } from "./shortcuts.js";

// A second press this soon after a task appears was meant for the one before.
const SETTLE_MS = 250;
const TIMEOUT_MS = 30_000;
const root = document.documentElement;
const find = (selector) => document.querySelector(selector);
const busy = () => root.hasAttribute("data-busy");

function applyPreferences() {
  const keys = recall("keys") !== "off";
  root.classList.add("scripted");
  root.classList.toggle("keys", keys);
  find("#keys-switch").checked = keys;
  const view = document.getElementById(`view-${recall("view")}`);
  if (view) view.checked = true;
  for (const element of document.querySelectorAll("[data-key]:not(label)")) {
    element.ariaKeyShortcuts = keys ? element.dataset.key : null;
  }
}

const markDifferences = () => import("./marks.js").then((marks) => marks.markDifferences());

function prepare() {
  applyPreferences();
  restoreDraft();
  beginReading();
  if (find("#view-marked:checked")) markDifferences();
  document.dispatchEvent(new Event("tiebreak:shown"));
}

// The next task may need more than this one, as when it is the first with a picture.
function loadParts(page) {
  const isNew = (link) => ![...document.styleSheets].some((sheet) => sheet.href === link.href);
  const sheets = [...page.querySelectorAll("link[rel=stylesheet]")].filter(isNew).map(
    (link) => new Promise((onload, onerror) => document.head.append(Object.assign(link, { onload, onerror }))),
  );
  return Promise.all([...sheets, ...[...page.querySelectorAll("script[src]")].map((script) => import(script.src))]);
}

function show(page, address) {
  find("#page").replaceWith(page.querySelector("#page"));
  document.title = page.title;
  history.replaceState(null, "", address);
  const invalid = find("[aria-invalid=true]");
  if (!invalid) scrollTo(0, 0);
  prepare();
  (invalid ?? find("main")).focus({ preventScroll: !invalid });
  const news = [...document.querySelectorAll("[data-announce]")].map((element) => element.textContent.trim());
  find("#live").textContent = news.filter(Boolean).join(" ");
}

// Says what the page is waiting for, or with no message that it has stopped waiting.
function wait(message = "") {
  find("#waiting").textContent = find("#live").textContent = message;
  find("#waiting").hidden = !message;
  find("main").ariaBusy = message ? "true" : null;
}

function fail(message) {
  wait();
  const problem = find("#problem");
  problem.hidden = false;
  problem.textContent = message;
}

function explain(response) {
  if (response.redirected || response.status === 403) return "You may have been signed out. Sign in from another tab";
  if (response.status === 404) return "This comparison is no longer yours. Reload the page";
  return `The server had a problem (${response.status}). Wait a moment`;
}

async function load(address, body) {
  root.toggleAttribute("data-busy", true);
  find(":popover-open")?.hidePopover();
  find("#problem").hidden = true;
  wait(body ? "Sending your answer…" : "Loading…");
  const outcome = body ? "Your answer is still here, but may not be saved." : "That did not load.";
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const response = await fetch(address, { method: body ? "POST" : "GET", body, signal, headers: { "Tiebreak-Swap": "1" } });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (page.querySelector("#keys-switch")) {
      const refused = !response.ok || page.querySelector(".notice.error:not([hidden])");
      if (body && !refused) dropDraft();
      await loadParts(page).then(() => show(page, response.url), () => location.assign(response.url));
    } else fail(`${outcome} ${explain(response)}, then try again.`);
  } catch {
    fail(`${outcome} Check your connection, then try again.`);
  }
  setTimeout(() => root.removeAttribute("data-busy"), SETTLE_MS);
}

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!form.matches("[data-swap]") || submitter?.formMethod === "dialog") return;
  event.preventDefault();
  if (busy()) return;
  find(".answer.chosen")?.classList.remove("chosen");
  submitter?.classList.add("chosen");
  const body = new URLSearchParams(new FormData(form, submitter));
  // Signing in again from another tab changes the token.
  const token = /(?:^|; )csrftoken=([^;]+)/.exec(document.cookie);
  if (token) body.set("csrfmiddlewaretoken", token[1]);
  load(form.action, body);
});

document.addEventListener("click", (event) => {
  // The second half of a double click would land on the next comparison.
  if (event.detail > 1 && event.target.closest(".answer")) event.preventDefault();
  if (event.target.closest(".side-switch a")) switchSide(event);
  const link = event.target.closest("a[data-swap]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (!busy()) load(link.href);
});

document.addEventListener("change", ({ target }) => {
  if (target.name === "view") {
    remember("view", target.value);
    fitHistory();
    if (target.value === "marked") markDifferences().then((news) => (find("#live").textContent = news));
  }
  if (target.id === "keys-switch") {
    remember("keys", target.checked ? "on" : "off");
    applyPreferences();
  }
});

document.addEventListener("input", keepDraft);
document.addEventListener("keydown", pressShortcut);
document.addEventListener("scroll", trackSide, { passive: true });
addEventListener("resize", fitHistory);
prepare();
