// Behaviour that any page can ask for with a data- attribute.
import { confirmed } from "./asking.js";

// A form that is on its way shows it, and is not sent twice. data-busy: its button's words meanwhile.
let sending = null;

function showSending(form, button) {
  const label = [...button.childNodes];
  sending = { form, button, label };
  button.dataset.sending = "";
  if (button.dataset.busy) button.textContent = button.dataset.busy;
}

function stopSending() {
  sending?.button.replaceChildren(...sending.label);
  sending?.button.removeAttribute("data-sending");
  sending = null;
}

// The Back button can bring the page back as it was left, and Stop leaves it where it is.
addEventListener("pageshow", (event) => event.persisted && stopSending());
window.navigation?.addEventListener("navigateerror", stopSending);

// data-confirm: ask before posting.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.getAttribute("method") === "dialog") return;
  if (sending?.form === form) return event.preventDefault();
  const button = event.submitter ?? form.querySelector("button");
  if (form.dataset.confirm) {
    event.preventDefault();
    if (!(await confirmed(form.dataset.confirm, button.textContent))) return;
    form.submit();
  }
  stopSending();
  showSending(form, button);
});

// data-live: refresh, but never from under someone's hands, and only if something changed.
const lastSeen = new Map();
let pointerIsDown = false;
addEventListener("pointerdown", () => (pointerIsDown = true));
for (const name of ["pointerup", "pointercancel"]) {
  addEventListener(name, () => setTimeout(() => (pointerIsDown = false), 50));
}

document.addEventListener("htmx:beforeRequest", (event) => {
  if (document.hidden && event.target.matches("[data-live], #banner")) event.preventDefault();
});

document.addEventListener("htmx:beforeSwap", (event) => {
  const region = event.detail.target;
  if (!region.matches("[data-live]")) return;
  if ([403, 404].includes(event.detail.xhr.status)) return location.reload();
  const page = new DOMParser().parseFromString(event.detail.serverResponse, "text/html");
  const fresh = page.getElementById(region.id)?.outerHTML.replace(/name="csrf_token" value="[^"]*"/g, "");
  const inUse = pointerIsDown || document.getElementById("confirm")?.open || region.querySelector(".dropdown-menu.show, [data-sending]") || listIsOpen(region);
  if (!fresh || inUse || lastSeen.get(region.id) === fresh) event.detail.shouldSwap = false;
  else lastSeen.set(region.id, fresh);
});

function listIsOpen(region) {
  return region.querySelector(CSS.supports("selector(:open)") ? "select:open" : "select:focus");
}

// data-share: add a search result to a share list.
document.addEventListener("click", (event) => {
  const match = event.target.closest("[data-share]");
  if (!match) return;
  const picker = match.closest("[data-share-picker]");
  let box = [...picker.querySelectorAll("input[type=checkbox]")].find((b) => b.value === match.dataset.share);
  if (!box) {
    const chip = picker.querySelector("template").content.cloneNode(true);
    box = chip.querySelector("input");
    box.value = match.dataset.share;
    chip.querySelector("[type=datetime-local]").name += match.dataset.share;
    chip.querySelector("span").textContent = match.dataset.label;
    picker.querySelector("[data-chosen]").append(chip);
  }
  box.checked = true;
  picker.querySelector("[data-matches]").replaceChildren();
  const search = picker.querySelector("input[type=search]");
  search.value = "";
  search.focus();
});

// Enter in a picker's search takes the first result, and does not save the form.
document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("[data-share-picker] [type=search]")) return;
  event.preventDefault();
  event.target.closest("[data-share-picker]").querySelector("[data-share]")?.click();
});

// data-copy: copy the text of the element with that id.
document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const source = document.getElementById(button.dataset.copy);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    // A site on plain HTTP gets no clipboard.
    getSelection().selectAllChildren(source);
    button.textContent = "Press Ctrl+C";
  }
});

// data-start and data-end: try an offered time.
document.addEventListener("click", (event) => {
  const offer = event.target.closest("[data-start][data-end]");
  if (!offer) return;
  offer.form.elements.start.value = offer.dataset.start;
  offer.form.elements.end.value = offer.dataset.end;
  offer.form.requestSubmit();
});

// The calendar library claims a table's roles without a table's structure, which misleads screen
// readers, and its grid cannot be scrolled by keyboard.
const grid = document.getElementById("calendar");
if (grid) {
  const correct = () => {
    grid.querySelector(".ec-main")?.setAttribute("tabindex", "0");
    for (const part of grid.querySelectorAll("[role]:not([role=button]), [aria-colindex], [aria-colspan]")) {
      for (const name of ["role", "aria-colindex", "aria-colspan"]) part.removeAttribute(name);
    }
  };
  correct();
  new MutationObserver(correct).observe(grid, { childList: true, subtree: true });
}
