// In the preview of a series, shows the number of ticked dates on the button that confirms them.
import { ngettext } from "./i18n.js";

const form = document.querySelector("[data-series]");
const confirm = form?.querySelector("[data-action]");
const LABELS = {
  book: (count) => ngettext("Book %(num)s date", "Book %(num)s dates", count),
  change: (count) => ngettext("Change %(num)s date", "Change %(num)s dates", count),
  add_seats: (count) => ngettext("Add seats on %(num)s date", "Add seats on %(num)s dates", count),
};

function countDates() {
  if (!confirm) return;
  const count = form.querySelectorAll("[name=take]:checked").length;
  confirm.textContent = LABELS[confirm.dataset.action](count);
  confirm.disabled = count === 0;
}

form?.addEventListener("change", countDates);
// The browser's Back button can restore different ticks, so they are counted again.
addEventListener("pageshow", countDates);
if (form?.querySelector("[name=take]") && !form.querySelector(".alert-danger")) document.getElementById("preview-title").focus();
