// In the preview of a series, shows the number of ticked dates on the button that confirms them.

const form = document.querySelector("[data-series]");
const confirm = form?.querySelector("[data-verb]");

function countDates() {
  if (!confirm) return;
  const count = form.querySelectorAll("[name=take]:checked").length;
  confirm.textContent = `${confirm.dataset.verb} ${count} date${count === 1 ? "" : "s"}`;
  confirm.disabled = count === 0;
}

form?.addEventListener("change", countDates);
// The browser's Back button can restore different ticks, so they are counted again.
addEventListener("pageshow", countDates);
if (form?.querySelector("[name=take]") && !form.querySelector(".alert-danger")) document.getElementById("preview-title").focus();
