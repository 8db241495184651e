// On the page that starts a desktop on a chosen card, shows which profile a VRAM quota is rounded up to,
// and checks the cards again when the length changes.
import { _, formatNumber } from "./i18n.js";

function explanation(input, profile, mib) {
  const size = formatNumber(profile ? mib / 1024 : Number(input.max), 3);
  if (!profile) return _("At most %(size)s GiB is available.", { size });
  if (mib === input.valueAsNumber * 1024) return _("Gives %(profile)s, %(size)s GiB, for the whole session.", { profile, size });
  return _("Rounded up to %(profile)s, %(size)s GiB, for the whole session.", { profile, size });
}

function explainQuotas() {
  for (const input of document.querySelectorAll("[data-profiles]")) {
    const [profiles, sizes] = [input.dataset.profiles, input.dataset.sizes].map((list) => JSON.parse(list));
    const index = sizes.findIndex((mib) => mib >= input.valueAsNumber * 1024);
    input.nextElementSibling.textContent = explanation(input, profiles[index], sizes[index]);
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
