// Shows a desktop's web app whenever the desktop is on and the app answers.
import { _ } from "./i18n.js";

// Its data-link attribute holds the state of the connection: "connected", "none", "stuck"
// or "elsewhere".
const page = document.getElementById("console");
const screen = document.getElementById("screen");
const RETRY_MS = 1000;
const SECONDS_BEFORE_HINT = 30;

let waitingSince = null;

const isPowered = () => document.getElementById("status").dataset.powered === "yes";
const focusApp = () => screen.querySelector("iframe")?.focus();

// Gives the address by which to enter the app, or as `detail` the reason why there is none yet.
async function askForTicket() {
  try {
    return await (await fetch(screen.dataset.ticket, { method: "POST" })).json();
  } catch {
    return { detail: _("The site does not answer.") };
  }
}

function showProgress(reason) {
  const seconds = Math.round((Date.now() - waitingSince) / 1000);
  const progress = document.getElementById("app-progress");
  const patience = _("It can take a minute to start (%(waited)s so far).", { waited: `${seconds}\u00a0s` });
  if (progress) progress.textContent = `${reason}\n${patience}`;
  page.dataset.link = seconds >= SECONDS_BEFORE_HINT ? "stuck" : "none";
}

function show(url) {
  const frame = document.createElement("iframe");
  const { title, sandbox, allow } = screen.dataset;
  Object.assign(frame, { title, sandbox, allow, src: url });
  frame.addEventListener("load", () => {
    page.dataset.link = "connected";
    if (!document.querySelector("dialog[open]")) focusApp();
  });
  screen.replaceChildren(frame);
}

async function followPower() {
  if (!isPowered()) {
    page.dataset.link = "none";
    return screen.replaceChildren();
  }
  if (waitingSince || screen.firstElementChild || page.dataset.link === "elsewhere") return;
  waitingSince = Date.now();
  while (isPowered()) {
    const { url, detail } = await askForTicket();
    if (url && "ownTab" in screen.dataset) return location.replace(url);
    if (url) {
      show(url);
      break;
    }
    showProgress(detail);
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
  waitingSince = null;
}

document.addEventListener("refreshed", followPower);
document.addEventListener("click", (event) => {
  const action = event.target.closest("[data-console]")?.dataset.console;
  if (action === "full") {
    document.fullscreenElement ? document.exitFullscreen() : page.requestFullscreen();
    focusApp();
  }
  // A streamed desktop has one size, which a frame that stayed open would go on deciding.
  if (action === "tab" && screen.dataset.kind === "selkies" && page.dataset.link === "connected") {
    screen.replaceChildren();
    page.dataset.link = "elsewhere";
  }
  if (action === "here") {
    page.dataset.link = "none";
    followPower();
  }
});
followPower();
