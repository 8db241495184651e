// Connects a page that works over SSH whenever its desktop is on, and shows why it cannot.
//
// The data-link attribute of #console is "connected", or names a part of remote/ssh_frame.html's cover.
import { _ } from "./i18n.js";

const page = document.getElementById("console");
const BOOT_SECONDS = 45;
const RETRY_MS = 1500;
// An SSH server may lock out an address whose logins fail often, so a lasting failure is tried less often.
const SLOW_RETRY_MS = 8000;

export const SITE_LOST = { code: "site_lost", detail: _("The connection to the site was lost.") };
export const isPowered = () => document.getElementById("status").dataset.powered === "yes";

let waitingSince = null;
let shown = null;

function draw() {
  if (!shown) return;
  const seconds = Math.round((Date.now() - waitingSince) / 1000);
  const silent = seconds < BOOT_SECONDS ? "booting" : "silent";
  page.dataset.link = { silent, key_refused: "key_refused" }[shown.code] ?? "failed";
  const time = seconds < 120 ? `${seconds} s` : `${Math.floor(seconds / 60)} min`;
  const texts = { "[data-detail]": shown.detail, "[data-waited]": _("Waited %(time)s.", { time }) };
  for (const [selector, text] of Object.entries(texts)) {
    for (const part of page.querySelectorAll(selector)) if (part.textContent !== text) part.textContent = text;
  }
}

function showLink(link) {
  shown = waitingSince = null;
  page.dataset.link = link;
}

export const showConnected = () => showLink("connected");

// Calls `connect` again and again. It resolves when its connection has failed or ended, with the problem if any.
export async function stayConnected(connect) {
  showLink("connecting");
  setInterval(draw, 1000);
  document.addEventListener("refreshed", () => isPowered() || showLink("connecting"));
  for (;;) {
    while (!isPowered()) await new Promise((resolve) => document.addEventListener("refreshed", resolve, { once: true }));
    const problem = await connect();
    if (!problem) continue;
    shown = problem;
    waitingSince ??= Date.now();
    draw();
    const lasting = problem.code === "key_refused" || (problem.code === "bad_answer" && Date.now() - waitingSince > SLOW_RETRY_MS);
    await new Promise((resolve) => setTimeout(resolve, lasting ? SLOW_RETRY_MS : RETRY_MS));
  }
}
