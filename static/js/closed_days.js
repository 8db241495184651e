// In the preview of a calendar, ticks all events or none, and counts the days that the ticked ones close.
import { ngettext } from "./i18n.js";

const form = document.querySelector("[data-closed-days]");
const boxes = [...form.querySelectorAll("[name=event]:enabled")];
const close = form.querySelector("[data-close]");

function countDays() {
  if (!close) return;
  const { size } = new Set(boxes.filter((box) => box.checked).flatMap((box) => box.dataset.days.split(" ")));
  close.textContent = ngettext("Close %(num)s day", "Close %(num)s days", size);
  close.disabled = size === 0;
}

for (const button of form.querySelectorAll("[data-tick]")) {
  button.addEventListener("click", () => {
    for (const box of boxes) box.checked = button.dataset.tick === "all";
    countDays();
  });
}
form.addEventListener("change", countDays);
// The browser's Back button can restore different ticks, so they are counted again.
addEventListener("pageshow", countDays);
