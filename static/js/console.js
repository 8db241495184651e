// Shows the desktop's screen whenever it is powered on.
import RFB from "../vendor/novnc/core/rfb.js";

const page = document.getElementById("console");
const address = new URL(page.dataset.socket, location.href);
address.protocol = location.protocol === "https:" ? "wss:" : "ws:";
const RETRY_MS = 1000;
const PATIENCE = 5;

let screen = null;
let failures = 0;

function connectIfPowered() {
  if (screen || document.getElementById("status").dataset.powered !== "yes") return;
  screen = new RFB(document.getElementById("screen"), address.href);
  screen.scaleViewport = true;
  screen.background = "#000";
  screen.addEventListener("connect", () => {
    failures = 0;
    page.dataset.link = "connected";
    screen.focus();
  });
  screen.addEventListener("disconnect", () => {
    failures += 1;
    page.dataset.link = failures > PATIENCE ? "stuck" : "none";
    setTimeout(() => {
      screen = null;
      connectIfPowered();
    }, RETRY_MS * Math.min(failures, PATIENCE));
  });
}

document.addEventListener("htmx:afterSettle", connectIfPowered);
document.addEventListener("click", (event) => {
  const wish = event.target.closest("[data-console]")?.dataset.console;
  if (wish === "keys") screen?.sendCtrlAltDel();
  if (wish === "full") document.fullscreenElement ? document.exitFullscreen() : page.requestFullscreen();
  if (wish) screen?.focus();
});
connectIfPowered();
