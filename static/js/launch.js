// On the page that starts a desktop on a chosen card, shows which profile a VRAM quota is rounded up to,
// and checks the cards again when the length changes.

function explainQuotas() {
  for (const input of document.querySelectorAll("[data-profiles]")) {
    const [profiles, sizes] = [input.dataset.profiles, input.dataset.sizes].map((list) => JSON.parse(list));
    const index = sizes.findIndex((mib) => mib >= input.valueAsNumber * 1024);
    const verb = sizes[index] === input.valueAsNumber * 1024 ? "Gives" : "Rounded up to";
    input.nextElementSibling.textContent =
      index < 0 ? `At most ${input.max} GiB is available.` : `${verb} ${profiles[index]}, ${sizes[index] / 1024} GiB, for the whole session.`;
  }
}

document.addEventListener("input", ({ target }) => {
  if (!target.matches("[data-profiles]")) return;
  target.closest(".list-group-item").querySelector("[type=radio]").checked = true;
  explainQuotas();
});
document.addEventListener("change", ({ target }) => {
  if (target.id !== "length") return;
  const card = document.querySelector("[name=card]:checked")?.value ?? "";
  location.replace(`?${new URLSearchParams({ minutes: target.value, card })}`);
});
document.addEventListener("refreshed", explainQuotas);
explainQuotas();
