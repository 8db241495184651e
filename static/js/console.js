// Shows the desktop's screen whenever it is powered on.
import RFB from "../vendor/novnc/core/rfb.js";
import keysyms from "../vendor/novnc/core/input/keysymdef.js";

const page = document.getElementById("console");
const address = new URL(page.dataset.socket, location.href);
address.protocol = location.protocol === "https:" ? "wss:" : "ws:";
const clipboard = document.getElementById("clipboard");
const signIn = document.getElementById("vnc-sign-in");
const RETRY_MS = 1000;
const PATIENCE = 5;
const KEY_MS = 25;
const SHIFT = 0xffe1;
const NAMED_KEYS = { "\n": 0xff0d, "\t": 0xff09 };

let screen = null;
let failures = 0;
// Kept only in this page, so that reconnecting does not ask again.
let credentials;
page.dataset.scaled = localStorage.getItem("console-scaled") ?? "yes";

function scale() {
  if (!screen) return;
  screen.scaleViewport = page.dataset.scaled !== "no";
  // A guest's own server can change its resolution to fit, which is sharper than scaling.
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
    screen.focus();
  });
  screen.addEventListener("clipboard", (event) => (clipboard.querySelector("textarea").value = event.detail.text));
  screen.addEventListener("credentialsrequired", (event) => {
    document.getElementById("vnc-user").hidden = !event.detail.types.includes("username");
    if (!signIn.open) signIn.showModal();
  });
  // The site relays only to this guest's address, over its own encrypted connection.
  screen.addEventListener("serververification", () => screen.approveServer());
  screen.addEventListener("securityfailure", () => {
    document.getElementById("vnc-refused").hidden = !credentials;
    credentials = undefined;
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

// The emulated display has no clipboard, but takes keys. It expects Shift as on a US keyboard.
async function type(text) {
  for (const letter of text) {
    if (page.dataset.link !== "connected") return;
    const shifted = /[A-Z~!@#$%^&*()_+{}|:"<>?]/.test(letter);
    if (shifted) screen.sendKey(SHIFT, null, true);
    screen.sendKey(NAMED_KEYS[letter] ?? keysyms.lookup(letter.codePointAt(0)));
    if (shifted) screen.sendKey(SHIFT, null, false);
    await new Promise((resolve) => setTimeout(resolve, KEY_MS));
  }
}

signIn.querySelector("form").addEventListener("submit", (event) => {
  if (event.submitter?.value !== "yes") return;
  credentials = Object.fromEntries(new FormData(event.target));
  screen?.sendCredentials(credentials);
});

clipboard.addEventListener("close", () => {
  const text = clipboard.querySelector("textarea").value;
  if (clipboard.returnValue === "send") screen?.clipboardPasteFrom(text);
  if (clipboard.returnValue === "type") type(text);
  clipboard.returnValue = "";
  screen?.focus();
});

document.addEventListener("htmx:afterSettle", connectIfPowered);
document.addEventListener("click", (event) => {
  const wish = event.target.closest("[data-console]")?.dataset.console;
  if (wish === "clipboard") return clipboard.showModal();
  if (wish === "keys") screen?.sendCtrlAltDel();
  if (wish === "full") document.fullscreenElement ? document.exitFullscreen() : page.requestFullscreen();
  if (wish === "scale") {
    page.dataset.scaled = page.dataset.scaled === "no" ? "yes" : "no";
    localStorage.setItem("console-scaled", page.dataset.scaled);
    scale();
  }
  if (wish) screen?.focus();
});
connectIfPowered();
