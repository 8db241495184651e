// Every page loads this script, and turns on each of its behaviours with a data- attribute.
import { confirmed } from "./confirm_dialog.js";
import { _ } from "./i18n.js";

// While a form is being sent, its button shows a spinner and the form cannot be sent again.
// data-busy gives the button's label for that time.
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

// The spinner is cleared when the browser's Back button restores the page, or Stop cancels the request.
addEventListener("pageshow", (event) => event.persisted && stopSending());
window.navigation?.addEventListener("navigateerror", stopSending);

// A form with data-confirm asks that question before it is posted.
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

// A click on a search result with data-share adds it to the share list.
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

// A button with data-copy copies the text of the element with that id.
document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const source = document.getElementById(button.dataset.copy);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = _("Copied");
  } catch {
    // Browsers deny the clipboard to a site on plain HTTP, so the text is selected instead.
    getSelection().selectAllChildren(source);
    button.textContent = _("Press Ctrl+C");
  }
});

// The calendar library sets a table's ARIA roles without a table's structure, which misleads screen
// readers, so they are removed. Its grid is also made focusable, so that the keyboard can scroll it.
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
