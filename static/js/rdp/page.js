// Signs in to the desktop over RDP, keeps the connection up, and says why whenever there is none.
import { _ } from "../i18n.js";
import * as clipboard from "./clipboard.js";
import * as files from "./files.js";
import * as input from "./input.js";

const page = document.getElementById("console");
const screen = document.getElementById("screen");
const canvas = screen.querySelector("canvas");
const form = document.getElementById("rdp-sign-in");
const reasons = document.getElementById("rdp-reasons");
const address = new URL(page.dataset.socket, location.href);
address.protocol = location.protocol === "https:" ? "wss:" : "ws:";
const userKey = `rdp-user:${location.pathname}`;

const RETRY_MS = 2000;
const RESIZE_MS = 400;
const FOLLOW_MS = 5000;
// This allows for the site's own limits on reaching the guest, and then for the sign-in.
const CONNECT_MS = 60000;
// A session that breaks this soon, this many times in a row, will only break again.
const SHORT_SESSION_MS = 15000;
const MOST_SHORT_SESSIONS = 3;
// The site accepts WebSocket messages of up to 1 MiB.
const MESSAGE_BYTES = 256 * 1024;
// These are the values of IronRDP's IronErrorKind, which its script does not export.
const [WRONG_PASSWORD, LOGON_FAILURE, ACCESS_DENIED, PROXY_CONNECT] = [1, 2, 3, 5];

// IronRDP is 6 MB, so it loads while the person types their password.
const loading = import("../../vendor/ironrdp/rdp.js").then(async (iron) => (await iron.init("ERROR"), iron));

// The password is kept only here, while the page is open, so that reconnecting does not ask for it again.
let account = null;
let session = null;
// Each run of `stayConnected` has a number, and ends once it is no longer the latest.
let latestRun = 0;
// These say whether the server took the size that it was given, and whether it is being given another.
let takesSize = false;
let reconnectingToResize = false;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const isPowered = () => document.getElementById("status").dataset.powered === "yes";
const hasSize = (picture, [width, height]) => picture.width === width && picture.height === height;
const describe = (error) => error.backtrace?.() ?? error.message;

function show(part) {
  form.hidden = part !== form;
  reasons.hidden = part !== reasons;
  screen.toggleAttribute("data-connected", part === canvas);
  page.dataset.link = part === canvas ? "connected" : "none";
}

// Shows the reason with this name, and tells whether it is one that may pass.
function explain(name, detail = "") {
  const reason = reasons.querySelector(`[data-reason="${name}"]`) ?? reasons.querySelector('[data-reason="failed"]');
  for (const each of reasons.querySelectorAll("[data-reason]")) each.hidden = each !== reason;
  document.getElementById("rdp-detail").textContent = detail;
  show(reasons);
  return reason.hasAttribute("data-passing");
}

function askForAccount(refusal = "") {
  latestRun += 1;
  account = null;
  document.getElementById("rdp-refused").textContent = refusal;
  show(form);
  form.elements.password.focus();
}

// RDP allows sizes from 200 to 8192. Servers pad their rows of pixels unless the width is a multiple of 4.
function wantedSize() {
  const bounded = (length) => Math.min(Math.max(length, 200), 8192);
  return [bounded(screen.clientWidth) & ~3, bounded(screen.clientHeight) & ~1];
}

function setCursor(kind, image, x, y) {
  canvas.style.cursor = { url: `url(${image}) ${Math.round(x)} ${Math.round(y)}, default`, default: "default" }[kind] ?? "none";
}

function connect(iron, transfers, size) {
  let builder = new iron.Backend.SessionBuilder()
    .proxyAddress(address.href)
    // IronRDP insists on these two, but the site goes by its own cookie and the page's desktop.
    .destination("desktop:3389")
    .authToken("none")
    .username(account.user)
    .password(account.password)
    .desktopSize(new iron.Backend.DesktopSize(...size))
    .renderCanvas(canvas)
    .setCursorStyleCallback(setCursor)
    .setCursorStyleCallbackContext(canvas)
    .remoteClipboardChangedCallback(clipboard.receive)
    .forceClipboardUpdateCallback(clipboard.announce);
  const extensions = [iron.enableCredssp(true), iron.displayControl(true), iron.outboundMessageSizeLimit(MESSAGE_BYTES)];
  for (const extension of [...extensions, ...transfers.getBuilderExtensions()]) builder = builder.extension(extension);
  const late = sleep(CONNECT_MS).then(() => Promise.reject(new Error(_("The desktop did not finish the sign-in within a minute."))));
  return Promise.race([builder.connect(), late]);
}

// Shows the session until it ends. Returns the server's reason, or the error that broke the connection.
async function use(iron, opened, transfers) {
  session = opened;
  input.attach(iron, session);
  clipboard.attach(iron, session);
  files.attach(transfers, session);
  show(canvas);
  canvas.focus();
  resizeSoon();
  try {
    return { reason: (await session.run()).reason() };
  } catch (error) {
    return { error };
  } finally {
    session = null;
    for (const part of [input, clipboard, files]) part.detach();
  }
}

// A failed sign-in is never repeated, since Windows locks an account after a few of them.
function explainFailure(error, waitingSince) {
  const kind = error.kind?.();
  if (kind === WRONG_PASSWORD || kind === LOGON_FAILURE) return askForAccount(_("The user or password is wrong."));
  if (kind === ACCESS_DENIED) return askForAccount(_("This account may not use Remote Desktop. It must be in the group Remote Desktop Users."));
  // Windows has other reasons to refuse, which IronRDP does not name. FreeRDP's server just hangs up.
  if (/CredSSP|read frame/.test(describe(error))) return askForAccount(_("The desktop refused the sign-in. Check the user and password, and that the account is not locked or expired."));
  const name = kind === PROXY_CONNECT ? "lost" : error.rdcleanpathDetails?.()?.httpStatusCode;
  if (!name) return explain("failed", describe(error));
  const passing = explain(name);
  if (passing) explain(name, _("Trying for %(seconds)s s", { seconds: Math.round((Date.now() - waitingSince) / 1000) }));
  return passing;
}

async function stayConnected() {
  const run = (latestRun += 1);
  explain("connecting");
  const iron = await loading.catch(() => void explain("failed", _("The RDP client could not be loaded. Reload the page.")));
  let [waitingSince, shortSessions] = [Date.now(), 0];
  for (; iron && run === latestRun; await sleep(RETRY_MS)) {
    if (!isPowered()) continue;
    const transfers = new iron.RdpFileTransferProvider();
    const size = wantedSize();
    let opened;
    try {
      opened = await connect(iron, transfers, size);
    } catch (error) {
      if (run === latestRun && explainFailure(error, waitingSince)) continue;
      return;
    }
    if (run !== latestRun) return opened.free();
    [takesSize, reconnectingToResize] = [hasSize(opened.desktopSize(), size), false];
    const began = Date.now();
    const { reason, error } = await use(iron, opened, transfers);
    waitingSince = Date.now();
    if (reconnectingToResize) {
      explain("connecting");
      continue;
    }
    // Reconnecting after an orderly end would take the session back from wherever it has gone.
    if (!error) return explain("ended", reason);
    shortSessions = waitingSince - began < SHORT_SESSION_MS ? shortSessions + 1 : 0;
    if (shortSessions === MOST_SHORT_SESSIONS) return explain("failed", describe(error));
    explain("lost");
  }
}

form.addEventListener("submit", () => {
  account = Object.fromEntries(new FormData(form));
  if (account.password === form.dataset.password) localStorage.removeItem(userKey);
  else localStorage.setItem(userKey, account.user);
  form.elements.user.defaultValue = account.user;
  form.reset();
  stayConnected();
});

let resizing;
function resizeSoon() {
  clearTimeout(resizing);
  resizing = setTimeout(() => {
    if (!session || hasSize(canvas, wantedSize())) return;
    session.resize(...wantedSize());
    if (takesSize) resizing = setTimeout(resizeByReconnecting, FOLLOW_MS);
  }, RESIZE_MS);
}
new ResizeObserver(resizeSoon).observe(screen);

// Some servers, such as xrdp, give IronRDP a new size only when it connects.
function resizeByReconnecting() {
  if (!session || hasSize(canvas, wantedSize())) return;
  if (files.areMoving()) return resizeSoon();
  reconnectingToResize = true;
  session.shutdown();
}

// In full screen, a browser that can lock the keyboard passes on Alt+Tab, Esc and the Windows key.
async function toggleFullScreen() {
  if (document.fullscreenElement) return document.exitFullscreen();
  await page.requestFullscreen();
  await navigator.keyboard?.lock();
}

const actions = {
  again: stayConnected,
  account: () => askForAccount(),
  keys: input.sendCtrlAltDel,
  clipboard: clipboard.openDialog,
  upload: files.choose,
  full: toggleFullScreen,
};
document.addEventListener("click", (event) => {
  const action = actions[event.target.closest("[data-console]")?.dataset.console];
  if (!action) return;
  canvas.focus();
  action();
});

// The site knows the password that it gave the owner. Someone who has had to type another is asked
// from then on, since each failed try counts toward locking the account.
const typedUser = localStorage.getItem(userKey);
if (form.dataset.password && typedUser === null) {
  account = { user: form.elements.user.value, password: form.dataset.password };
  stayConnected();
} else {
  form.elements.user.defaultValue = typedUser ?? form.elements.user.defaultValue;
  form.elements.password.focus();
}
