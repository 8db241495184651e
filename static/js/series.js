// The preview of a series: counts the ticked dates, and shows that a slow request is under way.

const form = document.querySelector("[data-series]");
const confirm = form?.querySelector("[data-verb]");

function countDates() {
  if (!confirm) return;
  const count = form.querySelectorAll("[name=take]:checked").length;
  confirm.textContent = `${confirm.dataset.verb} ${count} date${count === 1 ? "" : "s"}`;
  confirm.disabled = count === 0;
}

let restore = null;
form?.addEventListener("change", countDates);
form?.addEventListener("submit", (event) => {
  if (restore) return event.preventDefault();
  const button = event.submitter;
  if (!button?.dataset.busy) return;
  const label = [...button.childNodes];
  restore = () => button.replaceChildren(...label);
  const spinner = Object.assign(document.createElement("span"), { className: "spinner-border spinner-border-sm me-2" });
  button.replaceChildren(spinner, button.dataset.busy);
});
// The Back button can bring the page back as it was left.
addEventListener("pageshow", () => {
  restore?.();
  restore = null;
  countDates();
});
if (form?.querySelector("[name=take]") && !form.querySelector(".alert-danger")) document.getElementById("preview-title").focus();
