// Shows the desktop's screen whenever it is powered on.
import RFB from "../vendor/novnc/core/rfb.js";
import * as clipboard from "./console_clipboard.js";

// Its data-link attribute holds the state of the connection: "connected", "none" or "stuck".
const page = document.getElementById("console");
const address = new URL(page.dataset.socket, location.href);
address.protocol = location.protocol === "https:" ? "wss:" : "ws:";
const signIn = document.getElementById("vnc-sign-in");
const RETRY_MS = 1000;
const FAILURES_BEFORE_HINT = 5;

let screen = null;
let failures = 0;
// The VNC password is kept while the page is open, so that reconnecting does not ask for it again.
let credentials;
page.dataset.scaled = localStorage.getItem("console-scaled") ?? "yes";

function scale() {
  if (!screen) return;
  screen.scaleViewport = page.dataset.scaled !== "no";
  // A VNC server inside the guest can change its resolution to fit, which is sharper than scaling.
  screen.resizeSession = screen.scaleViewport && address.searchParams.has("guest");
}

function connectIfPowered() {
  if (screen || document.getElementById("status").dataset.powered !== "yes") return;
  screen = new RFB(document.getElementById("screen"), address.href, { credentials });
  screen.background = "#000";
  scale();
  screen.addEventListener("connect", () => {
    failures = 0;
    page.dataset.link = "connected";
    document.getElementById("vnc-refused").hidden = true;
    clipboard.setScreen(screen);
    screen.focus();
  });
  screen.addEventListener("clipboard", (event) => clipboard.showCopied(event.detail.text));
  screen.addEventListener("credentialsrequired", (event) => {
    document.getElementById("vnc-user").hidden = !event.detail.types.includes("username");
    if (!signIn.open) signIn.showModal();
  });
  // The VNC server's key is accepted unchecked, since the site relays only to this guest, over its own encrypted connection.
  screen.addEventListener("serververification", () => screen.approveServer());
  screen.addEventListener("securityfailure", () => {
    document.getElementById("vnc-refused").hidden = !credentials;
    credentials = undefined;
  });
  screen.addEventListener("disconnect", () => {
    clipboard.setScreen(null);
    failures += 1;
    page.dataset.link = failures > FAILURES_BEFORE_HINT ? "stuck" : "none";
    setTimeout(() => {
      screen = null;
      connectIfPowered();
    }, RETRY_MS * Math.min(failures, FAILURES_BEFORE_HINT));
  });
}

signIn.querySelector("form").addEventListener("submit", (event) => {
  if (event.submitter?.value !== "yes") return;
  credentials = Object.fromEntries(new FormData(event.target));
  screen?.sendCredentials(credentials);
});

document.addEventListener("refreshed", connectIfPowered);
document.addEventListener("click", (event) => {
  const action = event.target.closest("[data-console]")?.dataset.console;
  if (action === "clipboard") return clipboard.open();
  if (action === "keys") screen?.sendCtrlAltDel();
  if (action === "full") document.fullscreenElement ? document.exitFullscreen() : page.requestFullscreen();
  if (action === "scale") {
    page.dataset.scaled = page.dataset.scaled === "no" ? "yes" : "no";
    localStorage.setItem("console-scaled", page.dataset.scaled);
    scale();
  }
  if (action) screen?.focus();
});
connectIfPowered();
