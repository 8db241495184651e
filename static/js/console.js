// Shows the desktop's screen whenever it is powered on.
import RFB from "../vendor/novnc/core/rfb.js";
import keysyms from "../vendor/novnc/core/input/keysymdef.js";

// Its data-link attribute holds the state of the connection: "connected", "none" or "stuck".
const page = document.getElementById("console");
const address = new URL(page.dataset.socket, location.href);
address.protocol = location.protocol === "https:" ? "wss:" : "ws:";
const clipboard = document.getElementById("clipboard");
const signIn = document.getElementById("vnc-sign-in");
const RETRY_MS = 1000;
const FAILURES_BEFORE_HINT = 5;
const KEY_MS = 25;
const SHIFT = 0xffe1;
const NAMED_KEYS = { "\n": 0xff0d, "\t": 0xff09 };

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
    screen.focus();
  });
  screen.addEventListener("clipboard", (event) => (clipboard.querySelector("textarea").value = event.detail.text));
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
    failures += 1;
    page.dataset.link = failures > FAILURES_BEFORE_HINT ? "stuck" : "none";
    setTimeout(() => {
      screen = null;
      connectIfPowered();
    }, RETRY_MS * Math.min(failures, FAILURES_BEFORE_HINT));
  });
}

// Types text key by key, since the emulated display has no clipboard. Shift is sent as a US keyboard needs it.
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

document.addEventListener("refreshed", connectIfPowered);
document.addEventListener("click", (event) => {
  const action = event.target.closest("[data-console]")?.dataset.console;
  if (action === "clipboard") return clipboard.showModal();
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
