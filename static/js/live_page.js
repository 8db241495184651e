// Keeps the page in step with the site, by fetching it again and merging in what has changed.
//
// The element with data-refresh gives the seconds between fetches. With data-address, all that it
// holds is merged with the page at that address. With data-banner, only the outage banner and the
// unread count are. Afterwards the document gets a "refreshed" event.
//
// A script that fills an element marks it with data-keep, and only its data- attributes are updated.
import { Idiomorph } from "../vendor/idiomorph/idiomorph.esm.js";

const root = document.querySelector("[data-refresh]");
const TIMEOUT_MS = 30000;
const FAILURES_BEFORE_WARNING = 2;
const FIELD_STATE = ["value", "checked", "selected"];

// A form that came back with errors shows what was typed as its defaults, so it cannot be seen to be edited.
const postedForms = root?.hasAttribute("data-posted") ? [...document.forms].filter((form) => form.action === location.href) : [];

function fields() {
  return [...root.querySelectorAll("input, select, textarea")].filter((field) => !field.closest("dialog"));
}

function isEdited(field) {
  if (field.options) return field.selectedIndex !== Math.max(0, [...field.options].findIndex((option) => option.defaultSelected));
  return field.checked !== field.defaultChecked || (!field.matches("[type=checkbox], [type=radio]") && field.value !== field.defaultValue);
}

function formsInUse() {
  const inUse = fields().filter((field) => field === document.activeElement || isEdited(field));
  return new Set([...postedForms, ...inUse.map((field) => field.form)]);
}

let pointerIsDown = false;
addEventListener("pointerdown", () => (pointerIsDown = true));
for (const name of ["pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(name, () => setTimeout(() => (pointerIsDown = false), 50));
}

// Nothing may move under a press, or behind a question about a form.
function isBusy() {
  return pointerIsDown || root.querySelector("[data-sending]") || document.getElementById("confirm")?.open;
}

// Gives each form an id that says what it does. Otherwise the merge could turn one row's form into
// another's, along with its focus and whatever was typed in it.
function identifyForms(page) {
  for (const form of page.querySelectorAll("form[action]:not([id])")) {
    const label = form.querySelector("button")?.textContent.trim();
    form.setAttribute("id", encodeURIComponent(`${form.getAttribute("action")} ${label}`));
  }
}

function mayUpdateNode(shown, fresh) {
  if (!(shown instanceof Element)) return true;
  if (shown.matches("[data-keep]") && fresh.matches("[data-keep]")) {
    Object.assign(shown.dataset, fresh.dataset);
    return false;
  }
  const openList = CSS.supports("selector(:open)") ? "select:open" : "select:focus";
  return !shown.matches(`dialog, .dropdown:has(.show), form:has([data-error]), [data-once], [data-unsaved], ${openList}`);
}

function mayUpdateAttribute(name, element, inUse) {
  if (FIELD_STATE.includes(name)) return element.type === "hidden" || !inUse.has(element.form);
  if (name === "class") return !element.matches(".navbar-collapse");
  return name !== "open" && name !== "aria-expanded";
}

function merge(shown, fresh) {
  [shown, fresh].forEach(identifyForms);
  const inUse = formsInUse();
  const callbacks = { beforeNodeMorphed: mayUpdateNode, beforeAttributeUpdated: (name, element) => mayUpdateAttribute(name, element, inUse) };
  Idiomorph.morph(shown, [...fresh.childNodes], { morphStyle: "innerHTML", callbacks });
}

function update(page) {
  const before = root.textContent;
  if (root.dataset.address) {
    const fresh = page.querySelector("[data-refresh]");
    merge(root, fresh);
    root.dataset.refresh = fresh.dataset.refresh;
    document.title = page.title;
  } else {
    for (const fresh of [...page.body.children]) merge(document.getElementById(fresh.id), fresh);
  }
  const changed = Boolean(root.dataset.address) && root.textContent !== before;
  document.dispatchEvent(new CustomEvent("refreshed", { detail: { changed } }));
}

async function fetchPage() {
  const options = { headers: { "X-Refresh": "1" }, redirect: "manual", signal: AbortSignal.timeout(TIMEOUT_MS) };
  const response = await fetch(root.dataset.address ?? root.dataset.banner, options);
  // The person is signed out, or the page's subject is gone. Loading the page again says which,
  // but would lose what has been typed.
  const isGone = response.type === "opaqueredirect" || [403, 404].includes(response.status);
  if (isGone && !fields().some(isEdited)) location.replace(root.dataset.address ?? location.pathname + location.search);
  // A page with an invalid search or filter has the status 422, and is still a whole page.
  if (!response.ok && response.status !== 422) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

let failures = 0;
async function refresh() {
  const page = await fetchPage().catch(() => null);
  failures = page ? 0 : failures + 1;
  document.getElementById("out-of-date").hidden = failures < FAILURES_BEFORE_WARNING;
  if (page && !isBusy()) update(page);
}

// The wait ends early when the tab is shown again, or the network is back.
let wake = () => {};
document.addEventListener("visibilitychange", () => wake());
addEventListener("online", () => wake());

while (root) {
  await new Promise((resolve) => {
    wake = resolve;
    setTimeout(resolve, root.dataset.refresh * 1000);
  });
  if (!document.hidden) await refresh().catch(reportError);
}
