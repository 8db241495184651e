// Keeps forms safe across page loads: none takes effect twice, and none loses its edits to another.

// The Back button fetches a page anew, with a new form id. A form with data-once gets back the id
// with which it was sent, so that the site recognises it if it is sent again unchanged.
document.addEventListener("submit", (event) => {
  const id = event.target.querySelector("[data-once]");
  if (id && !event.defaultPrevented) history.replaceState({ ...history.state, formId: id.value }, "");
});

if (performance.getEntriesByType("navigation")[0]?.type === "back_forward" && history.state?.formId) {
  for (const id of document.querySelectorAll("[data-once]")) id.value = history.state.formId;
}

// A form with data-keep-edits keeps its unsaved edits while any form on its page is posted. The
// attribute's value names the form. Its element with data-unsaved is shown while it has such edits.
const storageKey = `edits:${location.pathname}`;
const editable = (form) => [...form.querySelectorAll("input[type=checkbox], input[type=text]")];
const isBox = (field) => field.type === "checkbox";
const isEdited = (field) => (isBox(field) ? field.checked !== field.defaultChecked : field.value !== field.defaultValue);
const keyOf = (field) => JSON.stringify([field.form.dataset.keepEdits, field.name, isBox(field) && field.value]);
const keptForms = () => [...document.querySelectorAll("form[data-keep-edits]")];

function showUnsaved(form) {
  form?.querySelector("[data-unsaved]")?.toggleAttribute("hidden", !editable(form).some(isEdited));
}

document.addEventListener("input", (event) => showUnsaved(event.target.form));

document.addEventListener("submit", (event) => {
  if (!event.target.closest("main")) return;
  // The site answers the posted form's own text fields, with their saved value or an error.
  const fields = keptForms().flatMap(editable).filter((field) => isBox(field) || field.form !== event.target);
  const edits = fields.filter(isEdited).map((field) => [keyOf(field), isBox(field) ? field.checked : field.value]);
  if (edits.length) sessionStorage.setItem(storageKey, JSON.stringify(edits));
});

if (keptForms().length) {
  const edits = new Map(JSON.parse(sessionStorage.getItem(storageKey) ?? "[]"));
  sessionStorage.removeItem(storageKey);
  for (const field of keptForms().flatMap(editable)) {
    if (edits.has(keyOf(field))) field[isBox(field) ? "checked" : "value"] = edits.get(keyOf(field));
  }
  keptForms().forEach(showUnsaved);
}
